"""The same as `atari-dqn evaluate`."""

from _launch import launch

if __name__ == "__main__":
    launch("evaluate")
