"""What this process may use: cores and memory, within its affinity and its container's limits."""

import math
import os
import platform
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import psutil

from atari_dqn.errors import UserError

CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")
LIBRARIES = (
    "atari-dqn",
    "torch",
    "numpy",
    "numba",
    "gymnasium",
    "ale-py",
    "opencv-python-headless",
    "box2d",
    "ufal.pybox2d",
)


def usable_cores(requested: int = 0) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for group in _control_groups("cpu"):
        quota = _words(group / "cpu.max") or _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        if quota and quota[0].isdigit():
            cores = min(cores, math.ceil(int(quota[0]) / int(quota[1])))
    return min(requested or cores, cores)


def available_memory() -> int:
    """Bytes that can still be taken. Cached files do not count as used, since the kernel gives them up."""
    available = psutil.virtual_memory().available
    for group in _control_groups("memory"):
        limit = _words(group / "memory.max") or _words(group / "memory.limit_in_bytes")
        if limit and limit[0].isdigit():
            words = _words(group / "memory.stat")
            usage = dict(zip(words[::2], words[1::2], strict=True))
            names = ("anon", "shmem") if "anon" in usage else ("total_rss", "total_shmem")
            available = min(available, int(limit[0]) - sum(int(usage.get(name, 0)) for name in names))
    return available


def require_memory(needed: float, what: str, cure: str) -> None:
    if needed > (available := available_memory()):
        raise UserError(
            f"{what} needs about {show_bytes(needed)} of memory, and {show_bytes(available)} is free. {cure}"
        )


def show_bytes(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{math.ceil(count / 1e6)} MB"


def _control_groups(controller: str) -> list[Path]:
    """This process's group and those above it, in cgroup version 1 or 2."""
    groups = []
    for entry in _words(OWN_CGROUPS):
        controllers, _, path = entry.partition(":")[2].partition(":")
        if path.startswith("/") and (not controllers or controller in controllers.split(",")):
            groups += [CGROUPS / controllers / part.relative_to("/") for part in (Path(path), *Path(path).parents)]
    return groups


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def processor_name() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for library in LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[library] = version(library)
    return versions
