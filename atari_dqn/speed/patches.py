"""Finds what repeats in a batch of screens. This needs no weights, so any process can do it.

The screen is cut into cells of 4x4 pixels. Seen that way, every layer's output at a place is a sum over its kernel's
*taps* of (the input under the tap) x (the tap's weights). Equal inputs get one number, so each distinct *patch* is
summed once, and each distinct pair of an input and a tap, a *term*, is multiplied once.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from atari_dqn.speed.compiling import compiled

SCREEN = 84
CELL = 4  # the first layer's stride: a cell's row is one 32-bit word
WINDOWS = ((21, 2, 1), (20, 4, 2), (9, 3, 1))  # each convolution's input size, kernel and stride; the first's in cells
WORD, WIDE_WORD = np.dtype(np.int32), np.dtype(np.int64)  # four pixels; four differences from the background
MIXER = 0x9E3779B97F4A7C15  # 2^64 / the golden ratio


class Terms(NamedTuple):
    """One layer's work."""

    inputs: np.ndarray  # (terms,): the distinct input that each term multiplies
    starts: np.ndarray  # (taps + 1,): the terms of tap t are starts[t] to starts[t + 1]
    patches: np.ndarray  # (distinct patches, taps): the terms that add up to each output


class Plan(NamedTuple):
    cells: np.ndarray  # (distinct cells, frames x 4 x 4) pixels, less any background
    layers: tuple[Terms, ...]
    places: np.ndarray  # (batch, 7 x 7): which of the last layer's distinct outputs is at each place


def make_plan(screens: np.ndarray, background: np.ndarray | None = None) -> Plan:
    batch, frames = screens.shape[:2]
    words = np.require(screens, requirements=("C", "A", "W")).reshape(batch, -1).view(np.int32)
    behind = None if background is None else background.reshape(-1).view(np.int32)
    word, pixel = (WORD, np.uint8) if background is None else (WIDE_WORD, np.int16)
    numbers, cells = _number_patches(words, behind, word, *_cell_window(frames), np.uint64(MIXER))
    layers, inputs = [], len(cells)
    for window in WINDOWS:
        numbers, patches = _number_patches(numbers, None, WORD, *_window(*window), np.uint64(MIXER))
        layers.append(Terms(*_number_terms(patches, inputs)))
        inputs = len(patches)
    return Plan(cells.view(pixel), tuple(layers), numbers)


@cache
def _cell_window(frames: int) -> tuple[np.ndarray, np.ndarray]:
    words = np.arange(frames * SCREEN * SCREEN // CELL, dtype=np.uint32).reshape(frames, SCREEN, -1)
    return words[0, ::CELL].flatten(), words[:, :CELL, 0].flatten()


@cache
def _window(size: int, kernel: int, stride: int) -> tuple[np.ndarray, np.ndarray]:
    """In a flattened grid: each patch's first corner, and each tap's distance from it."""
    grid = np.arange(size * size, dtype=np.uint32).reshape(size, size)
    corners = slice(0, size - kernel + 1, stride)
    return grid[corners, corners].flatten(), grid[:kernel, :kernel].flatten()


@compiled()
def _number_patches(
    grids: np.ndarray, behind: np.ndarray | None, dtype: np.dtype,
    corners: np.ndarray, taps: np.ndarray, mixer: np.uint64,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    """Each patch's number, in order of first appearance, and the contents of each number, less what is `behind`."""
    numbers = np.empty((len(grids), len(corners)), np.int32)
    contents = np.empty((numbers.size, len(taps)), dtype)
    table = np.full(1 << int(np.log2(numbers.size) + 2), -1, np.int32)  # open addressing, under half full
    mask = len(table) - 1
    changes = np.ones(corners[-1] + 1, np.int32)
    count = 0
    for sample in range(len(grids)):
        grid = grids[sample]
        if sample:
            _find_changes(grid, grids[sample - 1], taps, changes)
        for place, corner in enumerate(corners):
            if not changes[corner]:  # as most are, which saves hashing them
                numbers[sample, place] = numbers[sample - 1, place]
                continue
            code = np.uint64(0)
            for tap in range(len(taps)):
                at = corner + taps[tap]
                contents[count, tap] = word = grid[at] if behind is None else _differences(grid[at], behind[at])
                code = (code + np.uint64(word)) * mixer
            slot = np.int64(code >> np.uint64(40)) & mask
            while table[slot] >= 0:
                difference = 0
                for tap in range(len(taps)):
                    difference |= contents[table[slot], tap] ^ contents[count, tap]
                if not difference:
                    break
                slot = (slot + 1) & mask
            if table[slot] < 0:
                table[slot] = count
                count += 1
            numbers[sample, place] = table[slot]
    return numbers, contents[:count].copy()


@compiled()
def _differences(pixels: np.int32, background: np.int32) -> np.int64:
    """Four uint8 less four uint8, as four int16."""
    word = np.int64(0)
    for byte in range(4):
        word |= ((pixels >> 8 * byte & 0xFF) - (background >> 8 * byte & 0xFF) & 0xFFFF) << 16 * byte
    return word


@compiled()
def _find_changes(grid: np.ndarray, previous: np.ndarray, taps: np.ndarray, changes: np.ndarray) -> None:
    """Non-zero at the corners of patches that differ. Trying every corner, used or not, lets this vectorise."""
    changes[:] = 0
    for tap in taps:
        now, before = grid[tap:], previous[tap:]
        for corner in range(len(changes)):
            changes[corner] |= now[corner] ^ before[corner]


@compiled()
def _number_terms(patches: np.ndarray, input_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Renumbers `patches` in place, from inputs to terms."""
    inputs = np.empty(patches.size + 1, np.int32)
    starts = np.zeros(patches.shape[1] + 1, np.int32)
    latest_term = np.full(input_count, -1, np.int32)
    count = 0
    for tap in range(patches.shape[1]):
        start = count
        for patch in range(len(patches)):
            inputs[count] = source = np.uint32(patches[patch, tap])
            is_new = latest_term[source] < start
            patches[patch, tap] = latest_term[source] = max(latest_term[source], is_new * count)  # with no branch
            count += is_new
        starts[tap + 1] = count
    return inputs[:count].copy(), starts, patches
