"""Training. Start reading at `loop.py`."""
