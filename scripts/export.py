"""The same as `atari-dqn export`."""

import sys

from _launch import launch

if __name__ == "__main__":
    launch("export", extra="onnx" if "--onnx" in sys.argv else "")
