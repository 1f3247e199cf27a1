"""Reading a file that is already on the server. Runs in the helper pool.

The file is copied and never linked, so that a dataset does not change or vanish with its source.
"""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from gpu_kernels import InputError
from service.core.problems import ServiceError, in_bytes, listed, quoted
from service.datasets.ingest import require_format
from service.datasets.limits import DatasetLimits
from service.datasets.schemas import ReadOptions

_COPY_BYTES = 1 << 28


def copy_in(path: str, granted: list[str], copy: Path, options: ReadOptions, limits: DatasetLimits) -> None:
    with open_granted(path, granted, limits.disk.directory.root) as source:
        before = os.fstat(source)
        if before.st_size > (limit := limits.settings.max_upload):
            detail = f"The file is larger than this server's limit of {in_bytes(limit)} (JULEI_MAX_UPLOAD)."
            raise ServiceError(413, "too_large", detail)
        limits.require_memory(before.st_size * require_format(options).memory_per_byte)
        limits.require_disk(before.st_size)
        with copy.open("wb") as file:
            _copy(source, file.fileno(), before.st_size)
        after = os.fstat(source)
    if (after.st_size, after.st_mtime_ns) != (before.st_size, before.st_mtime_ns):
        raise InputError(
            "file_changed", "The file changed while it was being copied. Retry once it is written."
        )


@contextmanager
def open_granted(path: str, granted: list[str], data_directory: Path) -> Iterator[int]:
    """Open a regular file beneath a granted folder, for reading.

    Links are resolved once and the result is checked. That result is then walked one name at a time,
    following no link, so that swapping one in after the check only makes the walk fail.
    """
    if not granted:
        detail = "Importing is off until an admin grants you a folder, with POST /v1/grants."
        raise ServiceError(403, "not_granted", detail)
    real = Path(os.path.realpath(path))
    if ".." in Path(path).parts or not any(map(real.is_relative_to, granted)):
        raise _forbidden(path, f"is not beneath {listed(granted)}, has `..`, or leaves through a link")
    with ExitStack() as stack:
        descriptor, own_data = None, data_directory.stat()
        try:
            for name in real.parts:
                # O_PATH opens nothing for real, so a pipe cannot block and a device is not touched.
                descriptor = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=descriptor)
                stack.callback(os.close, descriptor)
                if os.path.samestat(found := os.fstat(descriptor), own_data):
                    raise _forbidden(path, "is in the server's own data directory")
            if not stat.S_ISREG(found.st_mode):
                raise InputError("invalid_path", f"{quoted(path, 200)} is not a regular file.")
            if found.st_nlink > 1:
                raise _forbidden(path, "has other hard links, so it may belong elsewhere. Import a copy")
            file = os.open(f"/proc/self/fd/{descriptor}", os.O_RDONLY)
        except OSError as error:
            raise InputError(
                "invalid_path", f"{quoted(path, 200)} cannot be opened: {error.strerror}."
            ) from None
        stack.callback(os.close, file)
        yield file


def _forbidden(path: str, reason: str) -> ServiceError:
    return ServiceError(403, "not_granted", f"{quoted(path, 200)} {reason}.")


def _copy(source: int, target: int, size: int) -> None:
    """Inside the kernel. On XFS, Btrfs and ZFS the copy shares its blocks, and takes no time."""
    while size:
        try:
            copied = os.copy_file_range(source, target, min(size, _COPY_BYTES))
        except OSError as error:
            if error.errno not in (errno.EXDEV, errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP):
                raise
            copied = os.sendfile(target, source, None, min(size, _COPY_BYTES))
        size = size - copied if copied else 0
