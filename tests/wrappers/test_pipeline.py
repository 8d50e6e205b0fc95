import cv2
import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation

from atari_dqn import configure, wrappers
from atari_dqn.environments import make_env, play_step
from atari_dqn.reports.published import game_sets


def frame_number(env):
    return env.unwrapped.ale.getEpisodeFrameNumber()


def shrink(screen):
    return cv2.resize(screen, (84, 84), interpolation=cv2.INTER_AREA)


@pytest.mark.parametrize("game", ["Breakout", "Pong", "SpaceInvaders", "Seaquest", "MsPacman"])
def test_observations_equal_gymnasiums(game):
    ours = make_env(configure(game, fire_on_reset=False, fire_after_life=False, clip_rewards=False, max_frames=1200))
    observation, _ = ours.reset(seed=3)
    bare = gym.make(f"{game}NoFrameskip-v4", max_num_frames_per_episode=1200)

    class SameNoops(gym.Wrapper):
        def reset(self, **arguments):
            self.env.reset(**arguments)
            return [self.env.step(0) for _ in range(frame_number(ours))][-1][::4]

    theirs = FrameStackObservation(AtariPreprocessing(SameNoops(bare), noop_max=0), 4)
    expected, _ = theirs.reset(seed=0)
    random = np.random.default_rng(0)
    over = False
    while not over:
        assert observation.dtype == np.uint8
        np.testing.assert_array_equal(observation, expected)
        action = int(random.integers(ours.action_space.n))
        observation, *result, _ = ours.step(action)
        expected, *their_result, _ = theirs.step(action)
        assert result == their_result
        over = any(result[1:])


@pytest.mark.parametrize("max_frames", [201, 202, 203, 204, 108_000])
def test_the_last_observation_is_the_emulators_screen(max_frames):
    env = make_env(configure("Breakout", noop_max=0, max_frames=max_frames))
    env.reset(seed=0)
    actions, over = [], False
    while not over:
        actions.append(env.get_wrapper_attr("action_played")(2 + len(actions) // 5 % 2))
        observation, _, terminated, truncated, _ = env.step(actions[-1])
        over = terminated or truncated
    assert (terminated, truncated) == (max_frames > 1000, max_frames < 1000)

    bare = gym.make("BreakoutNoFrameskip-v4", obs_type="grayscale")
    bare.reset(seed=0)
    screens = [bare.step(action)[0] for action in np.repeat(actions, 4)[: frame_number(env)]]
    pooled = screens[-2:] if len(screens) % 4 == 0 else screens[-1:]  # a step that is cut short shows its last frame
    np.testing.assert_array_equal(observation[-1], shrink(np.max(pooled, axis=0)))


@pytest.mark.parametrize(("game", "sticky"), [("Breakout", 0), ("ALE/Breakout-v5", 0.25), ("PongNoFrameskip-v4", 0)])
def test_a_step_is_four_frames_and_an_id_keeps_its_protocol(game, sticky):
    config = configure(game)
    assert config.sticky_actions == sticky
    env = make_env(config)
    env.reset(seed=0)
    start = frame_number(env)
    for step in range(1, 60):
        env.step(0)
        assert frame_number(env) == start + 4 * step


def test_noops_cover_one_to_thirty():
    env = make_env(configure("Pong"))
    counts = {(env.reset(seed=seed), frame_number(env))[1] for seed in range(200)}
    assert counts == set(range(1, 31))


def test_a_quarter_of_frames_stick():
    emulator = make_env(configure("Pong", sticky_actions=0.25)).unwrapped
    emulator.reset(seed=0)
    stuck = 0
    for _ in range(2000):
        before = emulator._held
        emulator.step(3 if before.name == "RIGHT" else 2)
        stuck += emulator._held == before
    assert stuck == pytest.approx(500, abs=60)


def test_an_agent_that_never_fires_plays_all_five_lives():
    config = configure("Breakout")
    env = make_env(config)
    for seed in range(5):
        env.reset(seed=seed)
        outcomes = [play_step(env, 0, config)]
        while not outcomes[-1].over:
            outcomes.append(play_step(env, 0, config))
        assert sum(outcome.terminal for outcome in outcomes) == 5
        assert not outcomes[-1].truncated
        assert len(outcomes) < 1000


def test_lost_lives_are_not_terminal_under_dopamines_protocol():
    config = configure("Breakout", preset="dopamine")
    env = make_env(config)
    env.reset(seed=0)
    while not (outcome := play_step(env, 1, config)).terminal:
        pass
    assert outcome.over
    assert env.unwrapped.ale.lives() == 0


def test_rewards_are_clipped_and_points_are_not():
    config = configure("MsPacman")
    env = make_env(config)
    env.reset(seed=0)
    outcomes = [play_step(env, 3, config) for _ in range(120)]
    assert {(outcome.reward, outcome.points) for outcome in outcomes} == {(0, 0), (1, 10)}


def test_fire_leaves_games_without_it_alone():
    env = make_env(configure("Freeway"))
    env.reset(seed=0)
    assert env.get_wrapper_attr("action_played")(2) == 2


def test_all_57_games_run():
    games = game_sets()["atari57"]
    assert len(games) == 57
    for game in games:
        config = configure(game, sticky_actions=0.25)
        env = make_env(config)
        env.reset(seed=0)
        outcomes = [play_step(env, step % env.action_space.n, config) for step in range(20)]
        assert outcomes[-1].observation.shape == (4, 84, 84), game
        assert outcomes[-1].observation.any(), game
        assert not any(outcome.over for outcome in outcomes), game


def test_mode_and_difficulty_change_every_game():
    def screens(**settings):
        env = make_env(configure("Breakout", **settings))
        return [(env.reset(seed=0), np.array([env.step(2)[0] for _ in range(10)]))[1] for _ in range(2)]

    plain = screens()[0]
    for first, second in (screens(mode=12), screens(difficulty=1)):
        np.testing.assert_array_equal(first, second)
        assert (first != plain).any()


@pytest.mark.parametrize("game", ["Qbert", "Breakout", "Seaquest"])
def test_a_game_depends_on_its_seed_and_not_on_the_games_before(game):
    def play(env, seed):
        env.reset(seed=seed)
        return np.array([env.step(step % 4)[0] for step in range(150)])

    config = configure(game, sticky_actions=0.25)
    used = make_env(config)
    play(used, 1)
    np.testing.assert_array_equal(play(used, 2), play(make_env(config), 2))


class Flicker(gym.Env):
    """Any RGB environment: red on even frames and black on odd ones, over after five."""

    observation_space = gym.spaces.Box(0, 255, (50, 70, 3), np.uint8)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.frame = 0
        return self._screen(), {}

    def _screen(self):
        return np.full((50, 70, 3), (255 * (self.frame % 2 == 0), 0, 0), np.uint8)

    def step(self, action):
        assert self.frame < 5
        self.frame += 1
        return self._screen(), 2.0, self.frame == 5, False, {}


def test_the_wrappers_take_any_rgb_environment():
    env = wrappers.FrameStack(wrappers.Resize(wrappers.FrameSkip(wrappers.Grey(Flicker()), 3)))
    env = wrappers.ClipReward(wrappers.Fire(wrappers.LifeLoss(env)))
    env.reset(seed=0)
    observation, reward, _, _, info = env.step(0)
    assert env.observation_space.contains(observation)
    assert (observation == 76).all()  # 0.299 x 255, pooled over a black frame
    assert (reward, info) == (1, {"life_lost": False, "raw_reward": 6})


def test_a_game_that_ends_during_its_noops_starts_again():
    env = wrappers.NoopStart(Flicker(), 30)
    for seed in range(30):
        env.reset(seed=seed)
        assert env.unwrapped.frame < 5
