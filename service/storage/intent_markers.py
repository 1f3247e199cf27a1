"""Write a marker before changing a folder and its record, so that start-up can clean up after a crash."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from service.storage.directory import DataDirectory

_SUFFIX = ".doubt"  # as 0.2.0 wrote it


@asynccontextmanager
async def intent_marked(directory: DataDirectory, record_ids: Collection[str]) -> AsyncIterator[None]:
    """If the server dies meanwhile, start-up deletes those of these folders that have no record."""
    markers = [directory.staging / f"{record_id}{_SUFFIX}" for record_id in record_ids]
    await asyncio.to_thread(_make, markers)
    try:
        yield
    except Exception:
        await asyncio.to_thread(clear, markers)
        raise
    await asyncio.to_thread(clear, markers)  # Not if cancelled: the change may still commit.


def markers_left(directory: DataDirectory) -> list[Path]:
    """Each one's stem is a record's id."""
    return list(directory.staging.glob(f"*{_SUFFIX}"))


def clear(markers: list[Path]) -> None:
    for marker in markers:
        marker.unlink(missing_ok=True)


def _make(markers: list[Path]) -> None:
    with suppress(OSError):  # Deleting must work on a full disk. An unmarked folder is merely set aside.
        for marker in markers:
            marker.touch()
