"""The run folder: settings, logs, models and checkpoints."""
