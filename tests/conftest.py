import signal

import pytest

from atari_dqn.speed.hardware import tuned_threads

# A shell's background job ignores Ctrl-C, and so would the commands that tests start and then interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    """Each test runs in an empty folder, on one thread, as training does."""
    monkeypatch.chdir(tmp_path)
    with tuned_threads(1):
        yield
