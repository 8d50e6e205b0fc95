"""DQN and Double DQN."""
