"""Lets the scripts run from a fresh clone: if this Python lacks the package, they make and use `.venv`."""

import hashlib
import os
import shutil
import signal
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
EXTRAS = {"": [], "benchmark": ["stable_baselines3"], "onnx": ["onnxscript"], "test": ["xdist", "ruff", "mypy"]}


def set_up(extra: str = "") -> None:
    """Return if this Python is ready. Otherwise install what is missing in `.venv`, and run the script again there."""
    in_venv = Path(sys.prefix).resolve() == VENV.resolve()
    if all(map(find_spec, ["atari_dqn", "ale_py", *EXTRAS[extra]])):
        return
    requirements = (ROOT / "pyproject.toml").read_bytes() + (ROOT / "constraints.txt").read_bytes()
    requirements += bytes(ROOT)  # a copied clone's .venv still points at the original's code
    stamp = VENV / f"installed-{extra}-{hashlib.sha256(requirements).hexdigest()[:12]}"
    if in_venv or not (stamp.exists() and PYTHON.exists()):
        try:
            _install(extra)
        except KeyboardInterrupt:
            sys.exit("The set-up was stopped. The same command finishes it.")
        stamp.touch()
    command = [str(PYTHON), *sys.argv]
    if os.name == "nt":  # exec would return to the prompt at once
        signal.signal(signal.SIGINT, lambda *_: None)
        sys.exit(subprocess.call(command))
    os.execv(PYTHON, command)


def _install(extra: str) -> None:
    # An earlier set-up may have been cut short before pip, or the Python behind it may be gone.
    steps: list[list[str | Path]] = [
        [PYTHON, "-m", "ensurepip"] if PYTHON.exists() else [*_supported_python(), "-m", "venv", "--clear", VENV]
    ]
    print(f"Installing atari-dqn and its libraries in {VENV}. This happens once.", file=sys.stderr)
    target = f".[{extra}]" if extra else "."
    steps.append([PYTHON, "-m", "pip", "install", "--quiet", "--constraint", "constraints.txt", "--editable", target])
    for step in steps:
        done = subprocess.run(step, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        if done.returncode:
            sys.exit(f"{done.stdout}\nerror: the set-up failed, as shown above. Mend that, delete {VENV} and retry.")


def _supported_python() -> list[str]:
    """The command for this Python if every library has a wheel for it, or else for the one in `.python-version`."""
    if (3, 12) <= sys.version_info < (3, 15):  # ale-py has none for 3.15
        return [sys.executable]
    wanted = (ROOT / ".python-version").read_text(encoding="utf-8").strip()
    command = ["py", f"-{wanted}"] if os.name == "nt" else [f"python{wanted}"]
    if not shutil.which(command[0]) or subprocess.run([*command, "-V"], cwd=ROOT, capture_output=True).returncode:
        sys.exit(
            f"error: the libraries need Python 3.12 to 3.14, and this is {sys.version.split()[0]}. "
            f"Install Python {wanted}, so that `{' '.join(command)}` runs, and retry."
        )
    return command


def launch(command: str, extra: str = "") -> None:
    set_up(extra)
    from atari_dqn.commands import main

    sys.exit(main([command, *sys.argv[1:]]))
