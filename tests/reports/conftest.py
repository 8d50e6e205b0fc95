"""Run folders written by hand, and the report command run on them."""

import json
from itertools import count

import pytest

from atari_dqn.commands import main
from atari_dqn.runs import folder
from atari_dqn.settings import Config
from atari_dqn.settings.presets import read_preset
from atari_dqn.settings.protocol import evaluation_protocol
from atari_dqn.settings.values import to_toml


class FakeRun:
    """`episodes` and `periodic` hold (step, score), and `values` holds (step, predicted, realised).

    The `final` evaluation of a `promoted` run chose its best weights.
    """

    def __init__(
        self,
        path,
        game="Pong",
        *,
        preset="dqn",
        name=None,
        reached=None,
        status="finished",
        final=None,
        episodes=(),
        periodic=(),
        values=(),
        played=None,
        promoted=False,
        **settings,
    ):
        self.path = path
        recipe = read_preset(preset).settings if preset != "plain" else {"steps": 1000}
        self.config = Config(game=game, preset=preset, **recipe | settings)
        self.steps, skip = self.config.steps if reached is None else reached, self.config.frame_skip
        path.mkdir(parents=True)
        (path / folder.CONFIG).write_text(to_toml(self.config), encoding="utf-8")
        best = max(periodic, key=lambda row: row[1], default=None)
        if promoted:
            best = self.steps, final
        summary = {"format": 1, "name": name or preset, "status": status, "steps": self.steps}
        summary |= {"frames": self.steps * skip, "episodes": played or len(episodes)}
        summary |= {"best": best and {"step": best[0], "mean": best[1]}}
        (path / folder.SUMMARY).write_text(json.dumps(summary))
        for file, header, rows in [
            (folder.EPISODES, "seconds,score,length", [(step, 1.234, score, 100) for step, score in episodes]),
            (folder.EVALUATIONS, "score,length,truncated", [(s, x + d, 100, 0) for s, x in periodic for d in (-1, 1)]),
            (folder.VALUES, "predicted,realised", values),
        ]:
            lines = [",".join(map(str, (step, step * skip, *rest))) for step, *rest in rows]
            (path / file).write_text("\n".join([f"step,frames,{header}", *lines, ""]))
        if final is not None:
            self.evaluated(final, file=folder.FINAL_EVALUATION)

    def evaluated(self, mean, weights="last", step=None, file=None, games=None, **changes):
        config, step = self.config, step or self.steps
        scores, protocol = [mean] * (games or config.eval_episodes), evaluation_protocol(config)
        result = {"weights": weights, "step": step, "frames": step * config.frame_skip, "mean": mean}
        path = self.path / (file or f"evaluated/{mean}.json")
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(result | {"scores": scores, "protocol": protocol | changes}))


@pytest.fixture
def runs(tmp_path):
    return tmp_path / "runs"


@pytest.fixture
def make_run(runs):
    numbers = count()
    return lambda *arguments, **settings: FakeRun(runs / f"run{next(numbers)}", *arguments, **settings)


@pytest.fixture
def report(capsys):
    def run(*arguments):
        assert main(["report", *map(str, arguments)]) == 0
        return capsys.readouterr().out

    return run


@pytest.fixture
def refusal(capsys):
    def run(*arguments):
        assert main(["report", *map(str, arguments)]) == 2
        return capsys.readouterr().err

    return run


@pytest.fixture
def compared(report):
    """The comparisons of the JSON report by protocol, each with its scores by agent and game."""

    def run(*arguments):
        comparisons = json.loads(report(*arguments, "--format", "json"))["comparisons"]
        return {c["protocol"]["name"]: c | {x["agent"]: x["scores"] for x in c["columns"]} for c in comparisons}

    return run
