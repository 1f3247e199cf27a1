"""Rows and centres in half precision, with the error bounds of fp16.cuh."""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cuda.arrays import DeviceArray, ceil_div
from gpu_kernels.backends.cuda.gpu import Gpu
from gpu_kernels.backends.cuda.kernel import Source
from gpu_kernels.backends.cuda.kmeans.screen import Frame, ScreenCopy
from gpu_kernels.backends.cuda.rows import as_rows

_SOURCE = Source(__file__, "fp16.cu")
_TO_FP16 = _SOURCE.kernel("to_fp16")
_THREADS = _SOURCE.constant("THREADS")
_WARPS = _THREADS // _SOURCE.constant("WARP")


class Fp16Rows(NamedTuple):
    values: DeviceArray
    norm_bounds: DeviceArray
    pitch: int
    rounding: float


def as_fp16(values: DeviceArray, norm_bounds: DeviceArray) -> Fp16Rows:
    pitch = values.shape[-1]
    # In float32 ulps: one for each term that an mma truncates, its running sum and result included; then
    # 16 for the place that a score carries, and as many again for the roundings around the sum.
    return Fp16Rows(values, norm_bounds, pitch, rounding=(1.25 * pitch + 32) * 2.0**-23)


def fp16_copy(gpu: Gpu, frame: Frame, pitch: int, tile_rows: int) -> ScreenCopy:
    """How to make the rows' copy, whose arrays `as_fp16` takes."""
    layouts = (((tile_rows, pitch), np.float16), ((tile_rows, 2), np.float32))
    return ScreenCopy(("k-means fp16", pitch), tile_rows, layouts, partial(_convert_rows, gpu, frame))


def empty_centers(gpu: Gpu, count: int, pitch: int) -> Fp16Rows:
    return as_fp16(gpu.empty((count, pitch), np.float16), gpu.empty((count, 2), np.float32))


def convert_centers(gpu: Gpu, frame: Frame, centers: DeviceArray, out: Fp16Rows) -> None:
    """Fill all of `out`. Centres are negated, so that the products add up to a score."""
    _convert(gpu, frame, centers, -1, len(out.values), out)


def _convert_rows(gpu: Gpu, frame: Frame, rows: DeviceArray, out: tuple[DeviceArray, ...]) -> None:
    _convert(gpu, frame, rows, 1, len(rows), as_fp16(*out))


def _convert(gpu: Gpu, frame: Frame, vectors: DeviceArray, sign: int, count: int, out: Fp16Rows) -> None:
    gpu.launch(_TO_FP16, ceil_div(count, _WARPS), _THREADS, as_rows(vectors), frame, sign, count, out)
