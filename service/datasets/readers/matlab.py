"""MATLAB's `.mat`. Version 7.3 is HDF5; SciPy reads the older ones."""

import math
from typing import Any

import numpy as np

from service.datasets.readers.array import BLOCK_CELLS, choose_variable, table_shape, write_rows
from service.datasets.readers.common import NpyFile, ReadContext, parsing

_DTYPES = {
    "double": "float64",
    "single": "float32",
    "logical": "bool",
    "sparse": "float64",
    **{name: name for bits in (8, 16, 32, 64) for name in (f"int{bits}", f"uint{bits}")},
}


def read_mat(context: ReadContext) -> NpyFile:
    import h5py  # Slow to import, like the other libraries that few uploads need.

    with parsing("a MATLAB file", "Write it with save('data.mat', 'X')."):
        if not h5py.is_hdf5(context.path):
            return _read_classic(context)
        with h5py.File(context.path, "r") as file:
            # Other kinds of link are never followed: they can lead to any file on the server.
            names = [name for name in file if isinstance(file.get(name, getlink=True), h5py.HardLink)]
            shapes = dict.fromkeys(name for name in file if not name.startswith("#"))
            for name in shapes.keys() & names:
                if isinstance(item := file[name], h5py.Dataset) and _is_own_matrix(item):
                    shapes[name] = item.shape[::-1]
            return _read_hdf5(context, file[choose_variable(context, shapes)])


def _read_classic(context: ReadContext) -> NpyFile:
    from scipy import io, sparse

    with context.path.open("rb") as file:
        found = {name: (shape, kind) for name, shape, kind in io.whosmat(file)}
        name = choose_variable(
            context, {name: shape if kind in _DTYPES else None for name, (shape, kind) in found.items()}
        )
        # MATLAB stores whole doubles in a narrower type, so the class says what they are.
        dtype = np.dtype(_DTYPES[found[name][1]])
        shape = table_shape(context, found[name][0], dtype)
        context.limits.require_inflatable(context.path.stat().st_size, math.prod(shape) * dtype.itemsize)
        context.limits.require_memory(math.prod(shape) * dtype.itemsize)
        matrix = io.loadmat(file, variable_names=[name])[name]
    table_shape(context, shape, matrix.dtype)  # Complex numbers show only now.
    return write_rows(context, shape, dtype, [matrix.toarray() if sparse.issparse(matrix) else matrix])


def _is_own_matrix(item: Any) -> bool:
    """Whether an HDF5 dataset holds numbers, and holds them inside this file."""
    if item.external or item.is_virtual or item.shape is None or item.attrs.get("MATLAB_empty"):
        return False
    kind = item.attrs.get("MATLAB_class", "double")
    return (kind.decode() if isinstance(kind, bytes) else kind) in _DTYPES


def _read_hdf5(context: ReadContext, item: Any) -> NpyFile:
    """HDF5 holds MATLAB's matrices transposed."""
    n_rows, n_columns = shape = table_shape(context, item.shape[::-1], item.dtype)
    context.limits.require_inflatable(context.path.stat().st_size, item.nbytes)
    chunk = item.chunks[-1] if item.chunks else 1  # Bands of whole chunks inflate each one once.
    height = chunk * max(1, BLOCK_CELLS // (n_columns * chunk))
    bands = (item[..., top : top + height].T.reshape(-1, n_columns) for top in range(0, n_rows, height))
    return write_rows(context, shape, item.dtype, bands)
