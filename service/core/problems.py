"""What the server tells users: errors, and notes on what it decided for them.

Input that admits no answer is a `gpu_kernels.InputError`, here as in the numerics, and becomes a 422.
"""

import errno
import logging
from collections.abc import Sequence
from http import HTTPStatus

from pydantic import ByteSize
from typing_extensions import TypedDict

from gpu_kernels import InputError
from gpu_kernels.common import Array

log = logging.getLogger(__name__)

LISTED = 10  # items, in a message
_LOST_MOUNT = (errno.ESTALE, errno.ENOTCONN, errno.EIO)


class Note(TypedDict):
    code: str
    message: str


class Problem(TypedDict):
    """An error, after RFC 9457. `code` is stable; `detail` names the cause and the way out."""

    type: str
    title: str
    status: int
    code: str
    detail: str


class ServiceError(Exception):
    def __init__(self, status: int, code: str, detail: str) -> None:
        super().__init__(status, code, detail)  # Passing all three lets it cross between processes.
        self.problem = problem(status, code, detail)


class StartError(Exception):
    """The server cannot start. The message is written for its admin."""


def problem(status: int, code: str, detail: str) -> Problem:
    title = HTTPStatus(status).phrase
    return Problem(type="about:blank", title=title, status=status, code=code, detail=detail)


def problem_from(error: BaseException) -> Problem:
    """Describe any exception to the user. An unexpected one goes to the log instead."""
    if isinstance(error, ServiceError):
        return error.problem
    if isinstance(error, InputError):
        return problem(422, error.code, error.message)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return problem(507, "disk_full", "The server's disk is full. Delete datasets or jobs, then retry.")
    if isinstance(error, FileNotFoundError) or (isinstance(error, OSError) and error.errno in _LOST_MOUNT):
        log.error("A file is unavailable", exc_info=error)
        detail = "A file that this needs is missing or out of reach. Tell an admin: the log names it."
        return problem(500, "file_unavailable", detail)
    if isinstance(error, MemoryError):
        return problem(507, "out_of_memory", "The server ran out of memory. Retry, or use less data.")
    log.error("Unexpected error", exc_info=error)
    return problem(500, "internal_error", f"Unexpected {type(error).__name__}. The server's log says more.")


def quoted(text: str, limit: int = 60) -> str:
    """A user's text, short enough for a message."""
    return repr(text if len(text) <= limit else text[:limit] + "…")


def listed(items: Sequence[str] | Sequence[int] | Array, limit: int = LISTED) -> str:
    """The first few of some names or row numbers."""
    shown = ", ".join(quoted(item) if isinstance(item, str) else str(item) for item in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def in_bytes(size: int) -> str:
    return ByteSize(size).human_readable(decimal=True, separator=" ")
