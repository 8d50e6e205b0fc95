"""Decides where a run's work goes and in what precision."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import cv2
import torch

from atari_dqn.environments import Spaces
from atari_dqn.errors import UserError
from atari_dqn.machine import processor_name, usable_cores
from atari_dqn.settings import Config

MOST_LEARNER_THREADS = 4  # a batch of 32 has too little work for more


@dataclass(frozen=True)
class Placement:
    device: torch.device
    dtype: torch.dtype
    cores: int
    actor_process: bool
    learner_threads: int

    @classmethod
    def choose(cls, config: Config, spaces: Spaces) -> "Placement":
        images = spaces.is_image
        device = _device(config.device, images)
        cores = usable_cores(config.cores)
        bf16 = config.precision == "bf16"
        if bf16 and (not images or config.network != "auto"):
            raise UserError("--precision bf16 is for the built-in convolutional networks only. Leave it out.")
        if config.precision == "auto":
            bf16 = images and config.network == "auto" and device.type == "cpu" and has_native_bf16()
        # Only plain torch has work for threads. They slow down badly on a busy machine, so one core is left spare.
        kernel = config.network == "auto" and spaces.shape[1:] == (84, 84)
        threads = max(1, min(cores - 2, MOST_LEARNER_THREADS)) if images and not kernel else 1
        overlap = images and config.actor_lag > 0 and cores > 1
        return cls(device, torch.bfloat16 if bf16 else torch.float32, cores, overlap, threads)

    @property
    def streams_are_alike(self) -> bool:
        """Whether the actor has its own process and computes the learner's bits: threads change a product's."""
        return self.actor_process and self.device.type == "cpu" and self.learner_threads == 1

    def describe(self) -> dict[str, str | int]:
        return {
            "processor": processor_name(),
            "device": torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else self.device.type,
            "cores": self.cores,
            "precision": "bf16" if self.dtype == torch.bfloat16 else "fp32",
        }


def _device(name: str, convolutional: bool) -> torch.device:
    if name == "auto":
        name = "cuda" if convolutional and torch.cuda.is_available() else "cpu"
    kind, _, index = name.partition(":")
    if (kind == "cuda" and int(index or 0) >= torch.cuda.device_count()) or (
        kind == "mps" and not torch.backends.mps.is_available()
    ):
        raise UserError(f"torch {torch.__version__} finds no device {name} here. Use --device cpu.")
    return torch.device(f"{kind}:{int(index)}" if index else kind)


def has_native_bf16() -> bool:
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))


@contextmanager
def tuned_threads(threads: int) -> Iterator[None]:
    """Fix the thread count, on which gradients' rounding depends, and flush denormals, which are very slow."""
    torch_threads, opencv_threads = torch.get_num_threads(), cv2.getNumThreads()
    was_flushing = not torch.tensor(1e-38).div(10).item()
    torch.set_num_threads(threads)
    cv2.setNumThreads(0)
    torch.set_flush_denormal(True)
    try:
        with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
            yield
    finally:
        torch.set_num_threads(torch_threads)
        cv2.setNumThreads(opencv_threads)
        torch.set_flush_denormal(was_flushing)
