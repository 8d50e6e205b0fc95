import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the stand-in for Python is a shell script")
WANTED = (ROOT / ".python-version").read_text().strip()


def set_up_on(minor, stand_in=None):
    """Runs the set-up as Python 3.`minor` would, with at most the shell script `stand_in` on the PATH."""
    shutil.copytree(ROOT / "scripts", "scripts")
    for name in ("pyproject.toml", "constraints.txt", ".python-version"):
        shutil.copy(ROOT / name, name)
    if stand_in:
        Path(f"python{WANTED}").write_text(f"#!/bin/sh\n{stand_in}\n")
        Path(f"python{WANTED}").chmod(0o755)
    program = f"import sys; sys.path[0] = 'scripts'; import _launch; sys.version_info = 3, {minor}; _launch.set_up()"
    return subprocess.run(
        [sys.executable, "-S", "-c", program], capture_output=True, text=True, env=os.environ | {"PATH": Path.cwd()}
    )


@pytest.mark.parametrize("minor", [11, 15])
def test_a_python_without_wheels_hands_the_set_up_to_the_one_in_python_version(minor):
    result = set_up_on(minor, 'echo "asked for $*"; [ "$1" = -V ]')
    assert f"asked for -m venv --clear {Path.cwd() / '.venv'}" in result.stderr


@pytest.mark.parametrize("stand_in", [None, "exit 127"], ids=["absent", "a shim for a version that is not installed"])
def test_without_that_one_the_set_up_is_refused_before_it_starts(stand_in):
    result = set_up_on(15, stand_in)
    assert result.returncode == 1
    assert result.stderr.startswith("error: the libraries need Python 3.12 to 3.14")
    assert f"Install Python {WANTED}" in result.stderr
    assert not Path(".venv").exists()
