"""The same as `atari-dqn sweep`."""

from _launch import launch

if __name__ == "__main__":
    launch("sweep")
