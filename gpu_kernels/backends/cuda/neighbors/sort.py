"""Sort runs of keys on the device."""

from gpu_kernels.backends.cuda.arrays import DeviceArray, ceil_div, round_up
from gpu_kernels.backends.cuda.gpu import Gpu
from gpu_kernels.backends.cuda.kernel import Source

_SOURCE = Source(__file__, "sort.cu")
_STEP, _TILES = _SOURCE.kernel("sort_step"), _SOURCE.kernel("sort_tiles")
_THREADS, _TILE_KEYS = _SOURCE.constant("THREADS"), _SOURCE.constant("TILE_KEYS")


def sort_runs(gpu: Gpu, keys: DeviceArray, size: int) -> None:
    """Sort each run of `size` uint64 keys in place. `size` is a power of two; the last run may be short."""
    n_keys, n_tiles = len(keys), ceil_div(len(keys), _TILE_KEYS)
    span = min(size, _TILE_KEYS)
    gpu.launch(_TILES, n_tiles, _THREADS, keys, n_keys, 2, span)
    while span < size:
        stride, span = span, 2 * span
        while stride >= _TILE_KEYS:
            n_pairs = round_up(n_keys, 2 * stride) // 2
            gpu.launch(_STEP, n_pairs // _THREADS, _THREADS, keys, n_keys, span, stride)
            stride //= 2
        gpu.launch(_TILES, n_tiles, _THREADS, keys, n_keys, span, span)
