"""The limits of this process's control groups, v1 and v2. A group is also bound by every group above it."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

# Past `memory.high` a group is throttled. `memory.low` and v1's soft limit only steer reclaim.
_MEMORY_FILES = ("memory.max", "memory.high", "memory.limit_in_bytes")
_CPU_FILES = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")


class MemoryLimit(NamedTuple):
    n_bytes: int
    folder: Path  # of the group that sets it


def memory_limit(root: Path = Path("/")) -> MemoryLimit | None:
    limits = (
        MemoryLimit(int(word), folder)
        for folder in _folders("memory", root)
        for word in _words(folder, _MEMORY_FILES)
        if word.isdecimal()
    )
    return min(limits, default=None)


def cpu_quota(root: Path = Path("/")) -> float | None:
    """In cores."""
    quotas = []
    for folder in _folders("cpu", root):
        match _words(folder, _CPU_FILES):
            case [quota, period] if quota.isdecimal():  # No limit is "max" in v2, and -1 in v1.
                quotas.append(int(quota) / int(period))
    return min(quotas, default=None)


def _folders(controller: str, root: Path) -> Iterator[Path]:
    """This process's group and its ancestors, as far up as they are mounted."""
    groups: dict[str, PurePosixPath] = {}  # by controller, which is empty for v2
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        groups |= dict.fromkeys(controllers.split(","), PurePosixPath(path))
    for line in _read(root / "proc/self/mountinfo").splitlines():
        mount, _, filesystem = line.partition(" - ")
        kind, *_, options = filesystem.split()
        is_v1 = kind == "cgroup" and controller in options.split(",")
        if (is_v1 or kind == "cgroup2") and (group := groups.get(controller if is_v1 else "")):
            # A container's mount shows only its own part of the hierarchy.
            top, mount_point = mount.split()[3:5]
            if group.is_relative_to(top) and ".." not in (below := group.relative_to(top)).parts:
                yield from (root / mount_point.lstrip("/") / path for path in (below, *below.parents))


def _words(folder: Path, names: tuple[str, ...]) -> list[str]:
    return [word for name in names for word in _read(folder / name).split()]


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""
