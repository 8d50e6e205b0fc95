from functools import partial
from pathlib import Path

import pytest
from torch.nn import HuberLoss

from atari_dqn import UserError, configure
from atari_dqn.runs.folder import run_path
from atari_dqn.settings.config import SETTINGS
from atari_dqn.settings.presets import preset_names, read_preset
from atari_dqn.settings.resolve import variant_name
from atari_dqn.settings.values import parse_count
from support import ROOT, Corridor


@pytest.mark.parametrize(
    ("typed", "game", "preset"),
    [
        ("breakout", "Breakout", "dqn"),
        ("space_invaders", "SpaceInvaders", "dqn"),
        ("Space Invaders", "SpaceInvaders", "dqn"),
        ("Ms. Pac-Man", "MsPacman", "dqn"),
        ("Q*bert", "Qbert", "dqn"),
        ("Montezuma's Revenge", "MontezumaRevenge", "dqn"),
        ("cartpole", "CartPole-v1", "cartpole"),
        ("LunarLander-v2", "LunarLander-v3", "lunarlander"),
        ("Acrobot", "Acrobot-v1", "vector"),
        ("FrozenLake", "FrozenLake-v1", "tabular"),
        ("Blackjack", "Blackjack-v1", "vector"),
    ],
)
def test_games_as_people_type_them(typed, game, preset):
    config = configure(typed)
    assert (config.game, config.preset) == (game, preset)
    assert any("retired" in note for note in config.notes) == typed.endswith("v2")


def test_counts():
    assert [parse_count(text) for text in ("10M", "250k", "1e6", "1_000_000", "2.5m", 1e3, 7)] == [
        10**7, 250_000, 10**6, 10**6, 2_500_000, 1000, 7,
    ]  # fmt: skip
    for bad in ("1.5", "1,000", "ten", "", "nan", "1e999999999", True):
        with pytest.raises(ValueError, match="whole number"):
            parse_count(bad)


def test_flags_beat_the_file_which_beats_the_preset():
    Path("mine.toml").write_bytes(
        b'\xef\xbb\xbfgame = "Pong"\r\npreset = "nature"\r\ngamma = 0.9\r\nbatch-size = 64\r\n'
    )
    config = configure(file="mine.toml", gamma=0.5)
    assert (config.gamma, config.batch_size, config.optimizer) == (0.5, 64, "rmsprop")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"learning_rat = 1", "Did you mean learning_rate"),
        (b"gamma = nan", "finite"),
        (b"double = 3", "true or false"),
        (b"steps = 10M", "not valid TOML.*'steps = 10M'"),
        ("seed = 1\ngamma =\xa00.9\n".encode(), r"line 2.*'gamma =\\xa00.9'"),
        (b"[train]\ngamma = 0.9", r"Remove the \[train\] heading"),
        ("gamma = 0.9".encode("utf-16"), "Save it again as UTF-8"),
        (b"#" * 2_000_000, "over 1 MB"),
    ],
    ids=range(8),
)
def test_a_bad_file_is_named_with_its_fault(content, message):
    Path("mine.toml").write_bytes(content)
    with pytest.raises(UserError, match=f"mine.toml.*{message}"):
        configure("Pong", file="mine.toml")


def test_a_total_replaces_the_presets_whole_budget():
    assert configure("CartPole").stop_score is not None
    assert configure("CartPole", steps=5).stop_score is None
    by_episodes = configure("Pong", episodes=5)
    assert (by_episodes.steps, by_episodes.episodes) == (0, 5)
    assert configure("Pong", stop_score=18).steps == 10**7


def test_only_what_identifies_a_run_names_its_folder():
    def folder(game, **settings):
        config = configure(game, **settings)
        return run_path("runs", variant_name(config), config).as_posix()

    assert folder("pong", steps=5, cores=1, device="cpu", eval_every=0, video=False) == "runs/dqn/Pong/seed0"
    assert folder("Pong", double=True, seed=2) == "runs/dqn-double/Pong/seed2"
    assert folder("ALE/Pong-v5") == "runs/dqn-sticky_actions0.25/Pong/seed0"
    assert folder(partial(Corridor, 3)) != folder(partial(Corridor, 4))
    with pytest.raises(UserError, match="lambda"):
        configure(lambda: Corridor())


def test_code_that_carries_other_values_is_another_run():
    def corridor_of(length):
        def corridor():
            return Corridor(length)

        return corridor

    assert configure(corridor_of(4)).game == "custom:corridor(length=4)"
    assert configure("CartPole", loss=HuberLoss(delta=1)) != configure("CartPole", loss=HuberLoss(delta=9))
    with pytest.raises(UserError, match="no lasting name"):
        configure(corridor_of(object()))


PUBLISHED = """
setting                dqn      nature        double-tuned  dopamine
steps                  1e7      5e7           5e7           5e7
optimizer              adam     rmsprop       rmsprop       adam
learning_rate          1e-4     2.5e-4        2.5e-4        6.25e-5
optimizer_eps          1e-8     9.765625e-6   9.765625e-6   1.5e-4
loss                   huber    huber         huber         squared
double                 0        0             1             0
shared_bias            0        0             1             0
gamma                  0.99     0.99          0.99          0.99
batch_size             32       32            32            32
train_every            4        4             4             4
target_every           1000     10000         30000         8000
buffer_size            1e6      1e6           1e6           1e6
learning_starts        80000    50000         50000         20000
random_steps           0        50000         50000         20000
epsilon_end            0.01     0.1           0.01          0.01
epsilon_steps          1e6      1e6           1e6           250000
eval_epsilon           0.01     0.05          0.001         0.001
max_frames             108000   0             108000        108000
eval_max_frames        108000   18000         108000        108000
sticky_actions         0        0             0             0.25
noop_max               30       30            30            0
terminal_on_life_loss  1        1             1             0
fire_on_reset          1        0             0             0
fire_after_life        1        0             0             0
clip_rewards           1        1             1             1
"""


def test_the_atari_presets_have_the_published_values():
    (_, *presets), *table = map(str.split, PUBLISHED.strip().splitlines())
    for name, *values in table:
        for preset, value in zip(presets, values, strict=True):
            assert getattr(configure("Pong", preset=preset), name) == (value if value.isalpha() else float(value)), name


def test_atari100k_is_the_quick_recipe_with_more_updates_under_another_protocol():
    quick, benchmark = (configure("Pong", preset=name) for name in ("quick", "atari100k"))
    differences = {"preset", "train_every", "n_step_later", "fire_on_reset", "fire_after_life"}
    assert set(quick.differences(benchmark)) == differences
    assert benchmark.steps == 100_000 <= quick.n_step_until


@pytest.mark.parametrize("preset", preset_names())
def test_every_preset_resolves(preset):
    games = {"atari": "Pong", "vector": "CartPole", "discrete": "Taxi"}
    for kind in set(read_preset(preset).suits) & games.keys():
        assert variant_name(configure(games[kind], preset=preset)) == preset
    assert f"`{preset}`" in (ROOT / "docs/presets.md").read_text()


def test_the_reference_page_lists_every_setting():
    page = (ROOT / "docs/settings.md").read_text()
    assert [name for name, each in SETTINGS.items() if f"| `{name}` | {each.metadata['meaning']} |" not in page] == []
