"""Copies between ordinary host memory and the device, through two pinned buffers.

The device reads and writes only pinned memory at the bus's full speed. With two buffers, the host copies
one piece while the device moves the other.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from gpu_kernels.common import Array

_PIECE_BYTES = 32 << 20
# One core copies more slowly than the bus does, above all into pages that were never touched.
_COPY_THREADS = 8
_MIN_BYTES_PER_THREAD = 3 << 20


class _PinnedBuffer:
    def __init__(self, cupy: Any) -> None:
        pointer = cupy.cuda.PinnedMemoryPointer(cupy.cuda.PinnedMemory(_PIECE_BYTES), 0)
        self._bytes = np.frombuffer(pointer, np.uint8, _PIECE_BYTES)
        self.address: int = pointer.ptr
        self.transferred = cupy.cuda.Event(disable_timing=True)

    def values(self, dtype: np.dtype[Any], count: int) -> Array:
        return self._bytes[: count * dtype.itemsize].view(dtype)


class Staging:
    """Both copies queue behind the work already on `stream`."""

    def __init__(self, cupy: Any, stream: Any) -> None:
        self._runtime, self._stream = cupy.cuda.runtime, stream
        self._buffers = [_PinnedBuffer(cupy), _PinnedBuffer(cupy)]
        self._threads = ThreadPoolExecutor(_COPY_THREADS, thread_name_prefix="cuda-staging")

    def upload(self, host: Array, address: int) -> None:
        """Returns when `host` has been read, which may be before it reaches the device."""
        for start, piece in _pieces(host, host.itemsize):
            buffer = self._next_buffer()
            buffer.transferred.synchronize()
            self._copy_on_host(buffer.values(host.dtype, len(piece)), piece)
            self._queue(
                buffer, address + start, buffer.address, piece.nbytes, self._runtime.memcpyHostToDevice
            )

    def download(self, address: int, dtype: np.dtype[Any], host: Array) -> None:
        """Fill `host` from values of `dtype`, which may be narrower than its own."""
        kind = self._runtime.memcpyDeviceToHost
        if host.nbytes < _MIN_BYTES_PER_THREAD:  # Most are a few numbers that a loop waits for.
            buffer = self._buffers[0]
            staged = buffer.values(dtype, host.size)
            self._runtime.memcpyAsync(buffer.address, address, staged.nbytes, kind, self._stream.ptr)
            self._stream.synchronize()
            host.reshape(-1)[:] = staged
            return
        in_flight: tuple[_PinnedBuffer, Array, Array] | None = None
        for start, piece in _pieces(host, dtype.itemsize):
            buffer = self._next_buffer()
            staged = buffer.values(dtype, len(piece))
            self._queue(buffer, buffer.address, address + start, staged.nbytes, kind)
            if in_flight:
                self._collect(*in_flight)
            in_flight = buffer, staged, piece
        if in_flight:
            self._collect(*in_flight)

    def _next_buffer(self) -> _PinnedBuffer:
        self._buffers.reverse()
        return self._buffers[0]

    def _queue(self, buffer: _PinnedBuffer, target: int, source: int, nbytes: int, direction: int) -> None:
        self._runtime.memcpyAsync(target, source, nbytes, direction, self._stream.ptr)
        buffer.transferred.record(self._stream)

    def _collect(self, buffer: _PinnedBuffer, staged: Array, piece: Array) -> None:
        buffer.transferred.synchronize()
        self._copy_on_host(piece, staged)

    def _copy_on_host(self, target: Array, source: Array) -> None:
        n_parts = min(target.nbytes // _MIN_BYTES_PER_THREAD, _COPY_THREADS)
        if n_parts < 2:
            np.copyto(target, source)
        else:
            list(
                self._threads.map(np.copyto, np.array_split(target, n_parts), np.array_split(source, n_parts))
            )


def _pieces(host: Array, itemsize: int) -> list[tuple[int, Array]]:
    """Each piece with its offset on the device, where a value takes `itemsize` bytes."""
    flat, length = host.reshape(-1), _PIECE_BYTES // itemsize
    return [(start * itemsize, flat[start : start + length]) for start in range(0, len(flat), length)]
