"""Copies between ordinary host memory and the device, through two pinned buffers.

The device reads and writes only pinned memory at the bus's full speed. With two buffers, the host copies
one piece while the device moves the other.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from gpu_kernels.common import Array

_PIECE_BYTES = 32 << 20
# One core copies more slowly than the bus does.
_COPY_THREADS = 4
_MIN_THREADED_BYTES = 4 << 20


class _PinnedBuffer:
    def __init__(self, cupy: Any) -> None:
        pointer = cupy.cuda.PinnedMemoryPointer(cupy.cuda.PinnedMemory(_PIECE_BYTES), 0)
        self.bytes = np.frombuffer(pointer, np.uint8, _PIECE_BYTES)
        self.address: int = pointer.ptr
        self.transferred = cupy.cuda.Event(disable_timing=True)


class Staging:
    """Both copies queue behind the work already on `stream`."""

    def __init__(self, cupy: Any, stream: Any) -> None:
        self._runtime, self._stream = cupy.cuda.runtime, stream
        self._buffers = [_PinnedBuffer(cupy), _PinnedBuffer(cupy)]
        self._threads = ThreadPoolExecutor(_COPY_THREADS, thread_name_prefix="cuda-staging")

    def upload(self, host: Array, address: int) -> None:
        """Returns when `host` has been read, which may be before it reaches the device."""
        for start, piece in _pieces(host):
            buffer = self._next_buffer()
            buffer.transferred.synchronize()
            self._copy_on_host(buffer.bytes[: len(piece)], piece)
            self._queue(buffer, address + start, buffer.address, len(piece), self._runtime.memcpyHostToDevice)

    def download(self, address: int, host: Array) -> None:
        if host.nbytes < _MIN_THREADED_BYTES:  # Most are a few numbers that a loop waits for.
            buffer = self._buffers[0]
            kind = self._runtime.memcpyDeviceToHost
            self._runtime.memcpyAsync(buffer.address, address, host.nbytes, kind, self._stream.ptr)
            self._stream.synchronize()
            host.reshape(-1).view(np.uint8)[:] = buffer.bytes[: host.nbytes]
            return
        in_flight: tuple[_PinnedBuffer, Array] | None = None
        for start, piece in _pieces(host):
            buffer = self._next_buffer()
            self._queue(buffer, buffer.address, address + start, len(piece), self._runtime.memcpyDeviceToHost)
            if in_flight:
                self._collect(*in_flight)
            in_flight = buffer, piece
        if in_flight:
            self._collect(*in_flight)

    def _next_buffer(self) -> _PinnedBuffer:
        self._buffers.reverse()
        return self._buffers[0]

    def _queue(self, buffer: _PinnedBuffer, target: int, source: int, nbytes: int, direction: int) -> None:
        self._runtime.memcpyAsync(target, source, nbytes, direction, self._stream.ptr)
        buffer.transferred.record(self._stream)

    def _collect(self, buffer: _PinnedBuffer, piece: Array) -> None:
        buffer.transferred.synchronize()
        self._copy_on_host(piece, buffer.bytes[: len(piece)])

    def _copy_on_host(self, target: Array, source: Array) -> None:
        if len(source) < _MIN_THREADED_BYTES:
            np.copyto(target, source)
        else:
            parts = np.array_split(target, _COPY_THREADS), np.array_split(source, _COPY_THREADS)
            list(self._threads.map(np.copyto, *parts))


def _pieces(host: Array) -> list[tuple[int, Array]]:
    flat = host.reshape(-1).view(np.uint8)
    return [(start, flat[start : start + _PIECE_BYTES]) for start in range(0, len(flat), _PIECE_BYTES)]
