"""Redraws the figures of docs/algorithms.md, all or those named. Each is a sweep of 5 seeds, then a report."""

import sys

from _launch import ROOT, set_up

# What to sweep, and how to draw it.
FIGURES = {
    "tabular": ("--games FrozenLake Taxi --vary double=false,true", "--plot evaluation"),
    "linear": ("--games CartPole --presets linear --steps 60k", "--plot evaluation"),
    "naive": (
        "--games CartPole --presets cartpole-tutorial --steps 50k "
        "--vary replay=true,false --vary target_network=true,false",
        "",
    ),
    "cartpole-tutorial": ("--games CartPole --presets cartpole-tutorial", "--x episodes"),
    "lunarlander-tutorial": ("--games LunarLander --presets lunarlander-tutorial", "--x episodes"),
    "gamma": ("--games LunarLander --steps 120k --eval-every 0 --vary gamma=0.1,0.5,0.9,0.99", ""),
    "double": (
        "--games CartPole LunarLander --presets vector --n-step 1 --steps 150k --vary double=false,true",
        "--plot values",
    ),
}


def redraw(name: str) -> int:
    from atari_dqn.commands import main

    sweep, report = FIGURES[name]
    runs, figure = f"runs/figures/{name}", ROOT / "docs" / "figures" / f"{name}.png"
    failed = main(["sweep", *sweep.split(), "--seeds", "0-4", "--no-video", "--runs-dir", runs])
    return failed or main(["report", runs, *report.split(), "--output", str(figure)])


if __name__ == "__main__":
    if not set(sys.argv[1:]) <= FIGURES.keys():
        sys.exit(f"{__doc__}\nChoose from: {', '.join(FIGURES)}")
    set_up()
    for name in sys.argv[1:] or FIGURES:
        if status := redraw(name):
            sys.exit(status)
