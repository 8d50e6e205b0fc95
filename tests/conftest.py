import signal

import pytest
import torch

from atari_dqn.speed.hardware import tuned_threads

# A shell's background job ignores Ctrl-C, and so would the commands that tests start and then interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch, request):
    """Each test runs in an empty folder, on one thread, as training does. Only those marked `cuda` see a GPU."""
    monkeypatch.chdir(tmp_path)
    has_gpu = torch.cuda.is_available()  # asked first: CUDA reads the variable once
    if not request.node.get_closest_marker("cuda"):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    elif not has_gpu:
        pytest.skip("needs a GPU")
    with tuned_threads(1):
        yield
