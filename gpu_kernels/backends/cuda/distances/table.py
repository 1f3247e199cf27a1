"""Bring a given dissimilarity matrix to the tile loop: whole if it fits, else row by row. See table.cuh."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from gpu_kernels.backends.cuda.arrays import DeviceArray, round_up
from gpu_kernels.backends.cuda.gpu import DeviceCache, Gpu
from gpu_kernels.metrics import Dissimilarities

_CELLS_PER_UPLOAD = 1 << 20

# The copy belongs to the matrix and not to one set of rows, so that every subset of them shares it.
_device_caches: WeakKeyDictionary[Dissimilarities, dict[Gpu, DeviceCache]] = WeakKeyDictionary()


class MatrixView(NamedTuple):
    """The struct of table.cuh."""

    narrow: DeviceArray | None
    wide: DeviceArray | None
    n_rows: int
    condensed: bool


NO_TABLE = MatrixView(None, None, 0, False)


def resident_table(gpu: Gpu, table: Dissimilarities) -> MatrixView | None:
    """The matrix on the device, uploaded now if need be, or None if it does not fit."""
    device_cache = _device_caches.setdefault(table, {}).setdefault(gpu, DeviceCache())
    gpu.touch(device_cache)
    if not device_cache:
        if not table.values.size or not gpu.make_room(table.values.nbytes):
            return None
        device_cache["values"] = (gpu.upload(table.values),)
    [values] = device_cache["values"]
    narrow, wide = (values, None) if values.dtype == np.float32 else (None, values)
    return MatrixView(narrow, wide, table.n_rows, table.condensed)


def record_bytes(table: Dissimilarities) -> int:
    return 8 * (1 + table.n_rows)


def pack_records(gpu: Gpu, table: Dissimilarities, rows: DeviceArray, tile: int) -> DeviceArray:
    """A panel of the addresses of the rows' records. They share its allocation, and so its lifetime."""
    numbers = gpu.download(rows).astype(np.int64)
    n_places, width = round_up(len(numbers), tile), 1 + table.n_rows
    memory = gpu.empty(n_places + len(numbers) * width, np.float64)
    panel, records = memory[:n_places], memory[n_places:].reshape(len(numbers), width)

    addresses = np.zeros(n_places, np.int64)
    addresses[: len(numbers)] = records.address + record_bytes(table) * np.arange(len(numbers))
    gpu.upload(addresses, panel.view(np.int64))
    height = max(1, _CELLS_PER_UPLOAD // width)
    for start in range(0, len(numbers), height):
        block = numbers[start : start + height]
        values = table.between(block, np.arange(table.n_rows))
        gpu.upload(np.hstack([block, values], dtype=np.float64), records[start : start + height])
    return panel.reshape(-1, 1, tile)
