"""A file that only takes up space. On a full disk it shrinks, so that a delete can still be recorded."""

import os
import shutil
import threading
from contextlib import suppress
from functools import cached_property
from pathlib import Path

_BYTES = 32 << 20
_LARGEST_SHARE = 1 / 4  # of a very small disk
_STEPS = 32


class Reserve:
    _lock = threading.Lock()

    def __init__(self, path: Path) -> None:
        self._path = path

    def missing_bytes(self) -> int:
        return max(0, self._size - self._held())

    def shrink(self) -> bool:
        """A little at a time, since whatever filled the disk may take that too. False when none is left."""
        with self._lock:
            if held := self._held():
                os.truncate(self._path, max(0, held - self._step))
            return held > 0

    def shrink_if_full(self) -> None:
        if shutil.disk_usage(self._path.parent).free < self._step:
            self.shrink()

    def refill(self) -> None:
        """Grow back, but leave a little of the disk free."""
        spare = shutil.disk_usage(self._path.parent).free - 2 * self._step
        if spare > 0 and self.missing_bytes():
            with self._lock, suppress(OSError), self._path.open("ab") as file:
                os.posix_fallocate(file.fileno(), 0, min(self._size, self._held() + spare))

    @cached_property
    def _size(self) -> int:
        return min(_BYTES, int(_LARGEST_SHARE * shutil.disk_usage(self._path.parent).total))

    @property
    def _step(self) -> int:
        return max(1, self._size // _STEPS)

    def _held(self) -> int:
        try:
            return self._path.stat().st_size
        except FileNotFoundError:
            return 0
