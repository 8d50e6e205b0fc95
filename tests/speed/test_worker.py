import os

import numpy as np
import pytest

from atari_dqn import UserError
from atari_dqn.speed import worker


def test_a_worker_carries_local_classes_arrays_and_errors(monkeypatch):
    class Doubler:
        def double(self, arrays):
            print("this must not reach the pipe")
            return os.getpid(), [2 * array for array in arrays]

        def refuse(self):
            raise UserError("no")

    host = worker.Worker(Doubler)
    results = []
    for size in (3, 1000):
        host.start("double", [np.arange(size), np.ones((size, 3), np.uint8).T, np.zeros(0)])
        results.append(host.finish())
    for size, (pid, arrays) in zip((3, 1000), results, strict=True):  # the first is still valid
        assert pid != os.getpid()
        assert [array.tolist() for array in arrays] == [list(range(0, 2 * size, 2)), [[2] * size] * 3, []]

    monkeypatch.setattr(worker, "REGION", 100)  # what does not fit goes through the pipe
    host.start("double", [np.arange(5), np.arange(1000)])
    assert [array.sum() for array in host.finish()[1]] == [20, 999_000]
    host.start("refuse")
    with pytest.raises(UserError, match="no"):
        host.finish()
    host.close()
