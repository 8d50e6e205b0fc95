import re
import shlex
import statistics

import av
import pytest

from atari_dqn import evaluate
from atari_dqn.commands import main
from support import ROOT


# The games are cut short, for speed. Another processor's rounding plays other games, so the bars leave room for bad
# luck. Random play scores 1.7 and -20.7.
@pytest.mark.parametrize(("game", "bar"), [("Breakout", 60), ("Pong", 12)])
def test_a_shipped_agent_still_scores(game, bar):
    result = evaluate(ROOT / f"pretrained/{game}.safetensors", 4, cores=1, max_frames=6000)
    assert statistics.median(result.scores) >= bar


def test_the_shipped_agents_stay_small():
    assert 0 < sum(path.stat().st_size for path in ROOT.glob("pretrained/*")) < 15e6


def test_the_readme_command_records_a_shipped_agent():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    model, *flags = shlex.split(re.findall(r"scripts/evaluate\.py (pretrained/.*)", readme)[0], comments=True)
    assert main(["evaluate", str(ROOT / model), *flags, "--max-frames", "120"]) == 0
    with av.open(flags[flags.index("--video") + 1]) as video:
        assert sum(1 for _ in video.decode()) > 60
