"""How `julei worker` finds its server through the data directory, and how they know that they match."""

import asyncio
import hashlib
import logging
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

from pydantic import BaseModel, ValidationError

import gpu_kernels
import service
from service.storage.directory import DataDirectory, write_secret
from service.workers.common.devices import DeviceKind

log = logging.getLogger(__name__)

JOIN = "join-julei"  # the scheduler's handler
# How long jobs wait for a host that has gone, as through a reboot, before they fall back or fail.
_SECONDS_TO_RETURN = 15 * 60

Budgets = dict[DeviceKind, int]  # a host's memory for jobs, under each kind of worker that it has


class ClusterFile(BaseModel):
    """`cluster.json`, which only the server writes."""

    address: str | None = None  # the scheduler's, while it runs
    hostname: str = ""
    budgets: Budgets = {}  # the largest among joined hosts, for the next server to expect

    @classmethod
    def read(cls, directory: DataDirectory) -> "ClusterFile":
        try:
            return cls.model_validate_json(_path(directory).read_bytes())
        except (OSError, ValidationError):
            return cls()

    def write(self, directory: DataDirectory) -> None:
        try:
            write_secret(_path(directory), self.model_dump_json().encode())
        except OSError as error:  # A full disk must not stop the server.
            log.error("Workers may not find this server: cannot write %s: %s.", _path(directory), error)


class ClusterFileWriter:
    """Keeps `cluster.json` current, and tracks the hosts that have left and may rejoin."""

    def __init__(self, directory: DataDirectory, hostname: str, on_change: Callable[[], None]) -> None:
        self.absent: list[Budgets] = []
        self._directory, self._on_change = directory, on_change
        self._contents = ClusterFile(hostname=hostname, budgets=ClusterFile.read(directory).budgets)
        self._writer = ThreadPoolExecutor(1)  # One thread keeps the writes in order.

    async def open(self, address: str) -> None:
        self.expect(self._contents.budgets)
        await self._write(address=address)

    async def close(self) -> None:
        await self._write(address=None)

    def expect(self, budgets: Budgets) -> None:
        def forget() -> None:
            self.absent.remove(budgets)
            self._on_change()

        self.absent.append(budgets)
        asyncio.get_running_loop().call_later(_SECONDS_TO_RETURN, forget)

    def update(self, joined: list[Budgets]) -> None:
        # Sorted, so each kind keeps its largest.
        largest = dict(sorted(item for budgets in joined + self.absent for item in budgets.items()))
        if self._contents.address and largest != self._contents.budgets:
            self._write(budgets=largest)

    def _write(self, **changes: object) -> asyncio.Future[None]:
        self._contents = self._contents.model_copy(update=changes)
        return asyncio.wrap_future(self._writer.submit(self._contents.write, self._directory))


def _path(directory: DataDirectory) -> Path:
    return directory.root / "cluster.json"


def describe_build() -> str:
    """Both ends must have the same, as they pass each other objects. Installs from git share a version."""
    digest = hashlib.sha256()
    for package in (service, gpu_kernels):
        for path in sorted(Path(package.__path__[0]).rglob("*")):
            if path.suffix in (".py", ".cu", ".cuh"):
                digest.update(path.read_bytes())
    python = "{}.{}".format(*sys.version_info)
    return (
        f"Julei {version('julei')} (sources {digest.hexdigest()[:8]}, Python {python}, "
        f"distributed {version('distributed')}, NumPy {version('numpy').partition('.')[0]})"
    )
