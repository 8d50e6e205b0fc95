"""Playing, recording and exporting a trained policy."""
