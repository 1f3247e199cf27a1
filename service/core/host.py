"""What this machine offers, within the limits of the container or cgroup that the server runs in."""

import math
import os
import resource
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import psutil

from service.core import cgroups
from service.core.settings import Settings

# OpenBLAS builds fail past their compiled limit, and the kernels are bound by memory well before it.
MAX_THREADS = 64
# The rest is for the server's own processes, the page cache and other users.
_MEMORY_SHARE = 0.8


def cpu_count() -> int:
    cores = len(os.sched_getaffinity(0))
    return min(cores, math.ceil(cgroups.cpu_quota() or cores))


def threads_per_worker(settings: Settings) -> int:
    return settings.threads or max(1, min(cpu_count() // max(settings.workers, 1), MAX_THREADS))


def memory_budget(settings: Settings) -> int:
    """The bytes that running jobs and the workers' caches may hold together."""
    return int(settings.memory_budget or _MEMORY_SHARE * _memory_limit()[0])


def memory_id(settings: Settings) -> str:
    """Equal for processes that draw on one machine's or one cgroup's memory, from separate containers too."""
    if not settings.memory_budget and (holder := _memory_limit()[1]):
        with suppress(OSError):
            return Path("/proc/sys/kernel/random/boot_id").read_text() + holder
    return uuid4().hex


def _memory_limit() -> tuple[int, str | None]:
    """The least limit, and what it applies to: None for this process alone."""
    limits: list[tuple[int, str | None]] = [(psutil.virtual_memory().total, "machine")]
    if group := cgroups.memory_limit():
        # A group's path differs between containers, and its inode does not.
        limits.append((group.n_bytes, f"cgroup {group.folder.stat().st_ino}"))
    # Linux does not enforce this one, but a batch system may state a job's memory with it.
    if (resident := resource.getrlimit(resource.RLIMIT_RSS)[1]) > 0:
        limits.append((resident, None))
    return min(limits, key=lambda limit: limit[0])
