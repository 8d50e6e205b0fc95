import numpy as np
import pytest
import torch

from atari_dqn.replay.observations import FrameStore
from atari_dqn.speed.frame_cache import CachedFrames


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("seed", range(12))
def test_the_cache_reads_what_the_store_does_whatever_its_size(seed, device):
    random = np.random.default_rng(seed)
    lanes, stack, channels = random.integers(1, 5, 3).tolist()
    capacity, shape = int(random.integers(20, 300)), (stack * channels, 3, 2)
    sizes = capacity, lanes, shape, stack
    plain = FrameStore(*sizes)
    cached = CachedFrames(*sizes, torch.device(device), transitions=[0, capacity // 3, capacity][seed % 3])
    stacks = [None] * lanes
    for index in range(1000):
        first = index < lanes or random.random() < 0.1
        before = random.integers(256, size=shape, dtype=np.uint8) if first else stacks[index % lanes]
        newest = random.integers(256, size=(channels, 3, 2), dtype=np.uint8)
        stacks[index % lanes] = after = np.concatenate([before[channels:], newest])
        for store in (plain, cached):
            store.add(index, before, after, first)
        if index == 800:
            cached.restore(plain.state(index + 1), index + 1)
        if index > 2 * lanes and not 200 < index < 600 and random.random() < 0.3:  # it also falls far behind
            indices = random.integers(max(0, index + 1 - capacity), index + 1 - lanes, 8)
            last = indices + lanes * random.integers(2, size=8)
            for expected, found in zip(plain.read(indices, last), cached.read(indices, last), strict=True):
                assert np.array_equal(expected, found.cpu().numpy())
