"""Speed beside Stable-Baselines3, measured in one run."""
