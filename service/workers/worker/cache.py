"""Prepared rows that stay on a worker, and on its device, between jobs."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from gpu_kernels import Matrix
from service.preparation.pipeline import Prepared

# Each entry may hold a file open.
_MAX_ENTRIES = 32


@dataclass
class CacheEntry:
    prepared: Prepared
    data: Matrix
    nbytes: int = 0  # as of the last job that used it

    def measure(self) -> None:
        selection = self.prepared.selection
        own_rows = 0 if selection.is_the_stored_file else self.prepared.values.nbytes
        self.nbytes = own_rows + self.data.nbytes + (0 if selection.rows is None else selection.rows.nbytes)


class ResidentCache:
    """Least recently used goes first. The job's thread and the worker's event loop both call in."""

    def __init__(self, capacity: int, on_eviction: Callable[[], None] = lambda: None) -> None:
        self._capacity = capacity
        self._on_eviction = on_eviction
        self._entries: dict[str, CacheEntry] = {}
        self._lock = threading.RLock()

    def take(self, key: str) -> CacheEntry | None:
        """Remove an entry while a job uses it. A job that breaks may leave it in any state."""
        with self._lock:
            return self._entries.pop(key, None)

    def put(self, key: str, entry: CacheEntry) -> None:
        """Unless the capacity is 0, the newest entry stays whatever its size, for the next job."""
        if not self._capacity:
            return
        entry.measure()
        with self._lock:
            self.make_room(entry.nbytes)
            self._entries[key] = entry
        self.evict_deleted()

    def make_room(self, nbytes: int) -> None:
        with self._lock:
            while self._entries and (
                sum(self.sizes().values()) + nbytes > self._capacity or len(self._entries) >= _MAX_ENTRIES
            ):
                self._evict([next(iter(self._entries))])

    def evict_deleted(self) -> None:
        """A deleted file's disk space comes back only when nothing maps it."""
        with self._lock:
            folders = {key: entry.prepared.selection.dataset.folder for key, entry in self._entries.items()}
            self._evict([key for key, folder in folders.items() if not folder.exists()])

    def evict_all_but(self, keep: str | None) -> None:
        with self._lock:
            self._evict([key for key in self._entries if key != keep])

    def sizes(self) -> dict[str, int]:
        with self._lock:
            return {key: entry.nbytes for key, entry in self._entries.items()}

    def _evict(self, keys: list[str]) -> None:
        for key in keys:
            del self._entries[key]
        if keys:
            self._on_eviction()
