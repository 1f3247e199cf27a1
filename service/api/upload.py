"""Receiving a request's file straight into the data directory, in flat memory."""

import asyncio
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import BinaryIO

from fastapi import Request
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from gpu_kernels import InputError
from service.core.problems import quoted
from service.jobs.quota import UploadReservation

_BATCH_BYTES = 1 << 21


async def receive_file(request: Request, path: Path, reservation: UploadReservation) -> str | None:
    """Write the raw body, or the multipart field `file`, to `path`. Returns that field's file name."""
    media_type, parameters = parse_options_header(request.headers.get("content-type"))
    with await asyncio.to_thread(path.open, "wb") as file:
        if media_type != b"multipart/form-data":
            await _drain(request.stream(), file.write, reservation)
            return None
        try:
            form = _Form(parameters.get(b"boundary", b""), file)
            await _drain(request.stream(), form.parser.write, reservation)
        except FormParserError as error:
            raise InputError("invalid_form", f"The multipart body is malformed: {error}") from error
    if not form.has_file or not form.is_complete:
        raise InputError(
            "invalid_form", "The form needs one whole field named `file`: curl -F file=@data.csv"
        )
    return form.filename


async def _drain(
    chunks: AsyncIterator[bytes], write: Callable[[bytes], object], reservation: UploadReservation
) -> None:
    def write_all(batch: list[bytes]) -> None:
        for chunk in batch:
            write(chunk)

    batch, size, written = [], 0, 0
    async for chunk in chunks:
        batch.append(chunk)
        if (size := size + len(chunk)) >= _BATCH_BYTES:
            reservation.expect(written + size, written=written)  # A chunked body states no length.
            await asyncio.to_thread(write_all, batch)
            batch, size, written = [], 0, written + size
    reservation.expect(written + size, written=written)
    await asyncio.to_thread(write_all, batch)


class _Form:
    """Starlette's own form parser would spool the file to the system's temporary folder first."""

    def __init__(self, boundary: bytes, file: BinaryIO) -> None:
        self.filename: str | None = None
        self.has_file = self.is_complete = False
        self._headers: list[list[bytes]] = []
        self._file = file
        self.parser = MultipartParser(
            boundary,
            {
                "on_part_begin": self._headers.clear,
                "on_header_begin": lambda: self._headers.append([b"", b""]),
                "on_header_field": lambda data, start, end: self._extend_header(0, data[start:end]),
                "on_header_value": lambda data, start, end: self._extend_header(1, data[start:end]),
                "on_headers_finished": self._begin_field,
                "on_part_data": self._write,
                "on_end": self._end,
            },
        )

    def _extend_header(self, part: int, text: bytes) -> None:
        self._headers[-1][part] += text

    def _begin_field(self) -> None:
        headers = {name.lower(): value for name, value in self._headers}
        _, parameters = parse_options_header(headers.get(b"content-disposition"))
        if (name := parameters.get(b"name", b"").decode(errors="replace")) != "file" or self.has_file:
            message = f"The form takes one field, `file`, and has {quoted(name)}. Options go in the query."
            raise InputError("invalid_form", message)
        self.has_file = True
        self.filename = parameters.get(b"filename", b"").decode(errors="replace")[-255:] or None

    def _write(self, data: bytes, start: int, end: int) -> None:
        self._file.write(data[start:end])

    def _end(self) -> None:
        self.is_complete = True
