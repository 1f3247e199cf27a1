"""Compressed files, within the limits on how far they may inflate."""

import gzip
from collections.abc import Iterable
from zipfile import ZipInfo

from service.datasets.readers.common import ReadContext, parsing

_BLOCK_BYTES = 1 << 22


def gunzip(context: ReadContext, memory_per_byte: int) -> None:
    """A gzip does not state its size, so the limits are checked as it grows."""
    limits = context.limits
    with (
        parsing("gzip"),
        context.rewritten() as path,
        context.path.open("rb") as packed,
        gzip.open(packed) as source,
        path.open("wb") as file,
    ):
        while block := source.read(_BLOCK_BYTES):
            size = file.tell() + len(block)
            limits.require_inflatable(packed.tell(), size)
            limits.require_memory(size * memory_per_byte)
            limits.disk.require(size, "The inflated file", written=file.tell())
            file.write(block)


def require_inflatable(context: ReadContext, members: Iterable[ZipInfo]) -> None:
    size = sum(member.file_size for member in members)
    context.limits.require_inflatable(context.path.stat().st_size, size)
