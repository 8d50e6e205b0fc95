import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT


@pytest.mark.parametrize("minor", [10, 15])
def test_a_python_without_wheels_is_refused_before_any_set_up(minor):
    shutil.copytree(ROOT / "scripts", "scripts")
    for name in ("pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, name)
    program = f"import sys; sys.path[0] = 'scripts'; import _launch; sys.version_info = 3, {minor}; _launch.set_up()"
    result = subprocess.run([sys.executable, "-S", "-c", program], capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.startswith("error: the set-up needs Python 3.11 to 3.14")
    assert not Path(".venv").exists()
