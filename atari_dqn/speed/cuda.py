"""For speed only: CUDA graphs, and a stream on which the actor overtakes the learner's queue."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Any]
    result: Any


class Graph:
    """A function whose kernels are recorded once and then launched as one. Python takes longer to launch them singly
    than the GPU takes to run them.

    Only the arguments that are arrays or tensors may matter to it, and each call overwrites the last one's result.
    """

    def __init__(self, function: Callable[..., Any], device: torch.device, urgent: bool = False) -> None:
        self._function, self._device = function, device
        # Graphs that were recorded on one stream share cuBLAS's workspace, and could not run side by side.
        self._stream = torch.cuda.Stream(device, priority=-urgent)
        self._recordings: dict[tuple[Any, ...], _Recording] = {}

    def __call__(self, *arguments: Any) -> Any:
        given = [torch.from_numpy(each) if isinstance(each, np.ndarray) else each for each in arguments]
        kinds = tuple((each.shape, each.dtype) if isinstance(each, Tensor) else None for each in given)
        if kinds not in self._recordings:
            return self._record(kinds, given)
        graph, inputs, result = self._recordings[kinds]
        for recorded, new, kind in zip(inputs, given, kinds, strict=True):
            if kind:
                recorded.copy_(new, non_blocking=True)
        graph.replay()
        return result

    def _record(self, kinds: tuple[Any, ...], given: list[Any]) -> Any:
        inputs = [
            each.to(self._device, copy=True, memory_format=torch.contiguous_format) if kind else each
            for each, kind in zip(given, kinds, strict=True)
        ]
        gc.collect()  # freeing an earlier run's graph would spoil the recording
        torch.cuda.synchronize(self._device)
        with torch.cuda.stream(self._stream):
            result = self._function(*inputs)  # recording runs nothing, and needs the libraries to be set up
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, stream=self._stream):  # which first waits for that result
                self._recordings[kinds] = _Recording(graph, inputs, self._function(*inputs))
        return result


class Overtaking:
    """Work within `with overtaking():` waits for nothing that is queued outside it, and is done when the block ends."""

    def __init__(self, device: torch.device) -> None:
        self._stream = torch.cuda.Stream(device, priority=-1) if device.type == "cuda" else None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        if self._stream is None:
            yield
            return
        with torch.cuda.stream(self._stream):
            yield
        self._stream.synchronize()


def upload(array: np.ndarray | Tensor, device: torch.device) -> Tensor:
    if isinstance(array, Tensor):
        return array
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor if device.type == "cpu" else tensor.to(device)


def free_memory(device: torch.device) -> int:
    gc.collect()  # an earlier run in this process may still hold some
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info(device)[0]
