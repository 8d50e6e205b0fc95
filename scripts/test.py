"""Runs the tests. Arguments go to pytest."""

import subprocess
import sys

from _launch import ROOT, set_up

if __name__ == "__main__":
    set_up("test")
    sys.exit(
        subprocess.call([sys.executable, "-m", "pytest", "-n", "2", "--dist", "worksteal", *sys.argv[1:]], cwd=ROOT)
    )
