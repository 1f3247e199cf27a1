"""Two ways to send what is too large for memory: block by block, or through a scratch file."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Annotated, Any, BinaryIO, TypeVar

from fastapi import Depends, Request, Response
from fastapi.responses import StreamingResponse
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from service.api.dependencies import Services
from service.exports.scratch import fill
from service.lifespan import AppState
from service.storage.directory import remove

CHUNK_BYTES = 1 << 20
MEDIA_TYPES = {
    "csv": "text/csv",
    "json": "application/json",
    "mat": "application/x-matlab-data",
    "newick": "text/x-nh",
    "npy": "application/octet-stream",
    "parquet": "application/vnd.apache.parquet",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}

_BLOCK_BYTES = 64 << 20
_BYTES_PER_ROW = 200

T = TypeVar("T")
Keep = Callable[[Path], Awaitable[Path]]


async def _keeping(services: Services) -> AsyncIterator[Keep]:
    """Hard-links a folder's files until the response ends, so that a delete cannot cut it short."""
    copies = []

    async def keep(folder: Path) -> Path:
        copies.append(copy := services.directory.new_staging_path())
        try:
            return await asyncio.to_thread(shutil.copytree, folder, copy, copy_function=os.link)
        except OSError:  # It is gone already, or the file system has no hard links.
            return folder

    try:
        yield keep
    finally:
        for copy in copies:
            await asyncio.to_thread(remove, copy)


Keeping = Annotated[Keep, Depends(_keeping)]


async def run_reserved(
    services: AppState, n_rows: int, function: Callable[..., T], *args: Any, extra_bytes: int = 0
) -> T:
    """In a helper, with memory set aside for a block of cells and for indices over `n_rows` rows."""
    async with services.dispatcher.memory.reserved(_BLOCK_BYTES + _BYTES_PER_ROW * n_rows + extra_bytes):
        return await services.pool.run(function, *args)


async def in_blocks(
    services: AppState, render: Callable[[int, int], bytes], count: int, height: int, filename: str
) -> Response:
    """For a format whose blocks stand alone: `render(start, stop)` gives some of `count` rows."""
    first = await run_reserved(services, 0, render, 0, min(height, count))  # Errors still get a status.

    async def blocks() -> AsyncIterator[bytes]:
        yield first
        for start in range(height, count, height):
            yield await run_reserved(services, 0, render, start, min(start + height, count))

    if height >= count:
        return Response(first, headers=_headers(filename))
    return StreamingResponse(blocks(), headers=_headers(filename))


async def through_file(
    services: AppState, request: Request, write: Callable[[BinaryIO], None], filename: str, n_rows: int
) -> Response:
    """For a format that is written in one go. The helper is stopped if the client leaves meanwhile."""
    folder = services.directory.new_staging_path()
    folder.mkdir()
    try:
        file = (folder / filename).open("x+b")
        writing = asyncio.create_task(run_reserved(services, n_rows, fill, folder / filename, write))
        leaving = asyncio.create_task(_until_disconnected(request))
        try:
            await asyncio.wait((writing, leaving), return_when=asyncio.FIRST_COMPLETED)
            if not writing.done():
                raise ClientDisconnect
            writing.result()
        except BaseException:
            file.close()
            raise
        finally:
            writing.cancel()
            leaving.cancel()
    finally:
        remove(folder)  # From here on the file has no name, and ends when it is closed.
    return _OpenFileResponse(file, filename)


class _OpenFileResponse(StreamingResponse):
    """Closes the file however the response ends. A background task would not run after a disconnect."""

    def __init__(self, file: BinaryIO, filename: str) -> None:
        headers = _headers(filename) | {"Content-Length": str(os.fstat(file.fileno()).st_size)}
        super().__init__(iter(lambda: file.read(CHUNK_BYTES), b""), headers=headers)
        self._file = file

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._file:
            await super().__call__(scope, receive, send)


async def _until_disconnected(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


def _headers(filename: str) -> dict[str, str]:
    media_type = MEDIA_TYPES[filename.rpartition(".")[2]]
    return {
        "Content-Type": f"{media_type}; charset=utf-8" if media_type.startswith("text/") else media_type,
        "Content-Disposition": f'attachment; filename="{filename}"',
    }
