import re
import subprocess
import sys

from support import ROOT


def test_every_example_runs_as_in_a_notebook():
    """In order, in one interpreter that has no file: its classes cannot be imported by a worker."""
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(encoding="utf-8"), re.DOTALL)
    assert len(examples) >= 6
    result = subprocess.run([sys.executable, "-"], input="\n".join(examples), capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "Warning" not in result.stderr
