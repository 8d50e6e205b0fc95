"""The same as `atari-dqn benchmark`."""

from _launch import launch

if __name__ == "__main__":
    launch("benchmark", extra="benchmark")
