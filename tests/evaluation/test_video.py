from dataclasses import replace
from pathlib import Path

import av
import gymnasium as gym
import numpy as np
import pytest
import torch
from PIL import Image, ImageSequence

from atari_dqn import UserError, evaluate
from atari_dqn.emulator import Emulator
from atari_dqn.evaluation.inspection import DIM, Inspector, values_and_saliency
from atari_dqn.evaluation.video import record_run
from support import Corridor


def pictures(path):
    with av.open(str(path)) as video:
        return [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]


class Drawn(Corridor):
    """Has a picture of odd size, and pays only at first."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 2}  # noqa: RUF012

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, float(observation[0] <= 3), *rest

    def render(self):
        return np.full((421, 5, 3), self.position[0] % 256, np.uint8)


def test_an_mp4_has_every_frame_at_real_speed_and_changes_no_score(breakout):
    protocol = {"episodes": 1, "max_frames": 60, "sticky_actions": 0.25}
    assert evaluate(breakout, video="a:b.mp4", **protocol).games == evaluate(breakout, **protocol).games
    with av.open("./a:b.mp4") as video:
        stream = video.streams.video[0]
        assert (stream.codec_context.name, stream.codec_context.pix_fmt) == ("h264", "yuv420p")
        assert (stream.frames, stream.average_rate) == (61, 60)
        first = next(video.decode(stream)).to_ndarray(format="rgb24")
    screen = Emulator("breakout").reset()[0].repeat(4, 0).repeat(4, 1)
    assert np.abs(first.astype(int) - screen).mean() < 2
    content = Path("a:b.mp4").read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")


def test_a_gif_has_exact_colours_and_real_speed(breakout):
    evaluate(breakout, 1, max_frames=59, video="a.GIF")
    with Image.open("a.GIF") as gif:
        assert np.array_equal(gif.convert("RGB"), Emulator("breakout").reset()[0].repeat(2, 0).repeat(2, 1))
        assert sum(frame.info["duration"] for frame in ImageSequence.Iterator(gif)) == 1000


@pytest.mark.parametrize("game", ["Breakout", "CartPole", "LunarLander", "FrozenLake"])
def test_every_kind_of_model_can_be_inspected(untrained, game):
    evaluate(untrained(game), 1, noop_max=0, max_frames=8, video="a.mp4", inspect=True)
    first, *_, last = pictures("a.mp4")
    assert first[:, -700:].std() < 5 < last[:, -700:].std()


def test_the_inspector_sees_what_the_agent_saw(breakout, monkeypatch):
    seen = []
    monkeypatch.setattr(Inspector, "look", lambda _, stack, action, points: seen.append((breakout.act(stack), action)))
    (game,) = evaluate(breakout, 1, epsilon=0, max_frames=80, video="a.mp4", inspect=True).games
    assert [chosen for chosen, _ in seen] == game.actions
    assert [played for _, played in seen] == [1, *game.actions[1:]]


def test_saliency_is_the_size_of_the_best_values_gradient(cartpole):
    line = torch.nn.Linear(2, 2, bias=False)
    line.weight.data = torch.tensor([[1.0, 1.0], [-3.0, 5.0]])
    values, saliency = values_and_saliency(replace(cartpole.model, network=line), np.float32([1, 2]))
    assert (values.tolist(), saliency.tolist()) == ([3, 7], [3, 5])


def test_bars_of_inputs_and_saliency_start_at_zero(cartpole):
    line = torch.nn.Linear(4, 2, bias=False)
    line.weight.data = torch.tensor([[4.0, 2.0, 2.0, -3.0]] * 2)
    inspector = Inspector(replace(cartpole.model, network=line))
    inspector.look(np.float32([2, 1, -1, -2]), 0, 0)
    filled = (inspector.beside(np.zeros((630, 1, 3), np.uint8))[[80, 108, 136, 164], 1:] == DIM).all(2)
    left, right, saliency = (filled[:, a:b].sum(1).tolist() for a, b in [(204, 274), (274, 360), (564, 720)])
    assert (left, right, saliency) == ([0, 0, 35, 70], [70, 35, 0, 0], [140, 70, 70, 105])


def test_a_runs_video_stops_when_the_agent_idles(untrained, saved):
    def idler():
        return Drawn(500, game_over=False)

    policy = untrained(idler)
    record_run(saved(policy), policy.config)
    assert len(pictures("run/video.mp4")) == 1 + 3 + 41  # the reset, the points, and just over 20 seconds


def test_a_function_that_takes_no_render_mode_is_drawn(untrained):
    def make():
        return gym.make("CartPole-v1")

    result = evaluate(untrained(make), 1, max_frames=5, video="a.mp4")
    assert len(pictures("a.mp4")) == 1 + result.mean


def test_an_environment_without_pictures_is_refused(untrained):
    with pytest.raises(UserError, match="cannot be drawn"):
        evaluate(untrained(Corridor), video="a.mp4")
    assert not list(Path().iterdir())
