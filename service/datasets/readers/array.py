"""NumPy's `.npy` and `.npz`. The file itself becomes the stored one, unless its layout has to change."""

import shutil
from collections.abc import Iterable
from typing import IO
from zipfile import ZipFile

import numpy as np

from gpu_kernels import InputError
from gpu_kernels.common import Array, row_blocks
from service.core.problems import listed, quoted
from service.datasets.readers.common import NpyFile, ReadContext, parsing
from service.datasets.readers.na_values import dtype_with_nan
from service.datasets.readers.packed import require_inflatable
from service.storage import npy

Shape = tuple[int, ...]
BLOCK_CELLS = 1 << 21


def read_npy(context: ReadContext) -> NpyFile:
    with parsing("a whole .npy file of numbers", "Write it with numpy.save."):
        array = np.lib.format.open_memmap(context.path, mode="r")  # Refuses pickled objects.
    rows = array.reshape(table_shape(context, array.shape, array.dtype), order="A")
    is_aligned = array.offset % array.itemsize == 0
    if array.ndim == 2 and array.flags.c_contiguous and array.dtype.isnative and is_aligned:
        return NpyFile()
    return write_rows(context, rows.shape, rows.dtype, [rows])


def read_npz(context: ReadContext) -> NpyFile:
    with parsing("an .npz archive"), context.rewritten() as path, ZipFile(context.path) as archive:
        members = {info.filename[:-4]: info for info in archive.infolist() if info.filename.endswith(".npy")}
        if {"data", "format", "shape"} <= members.keys():
            raise InputError("unsupported_shape", "This is a sparse matrix. Save its .toarray() instead.")
        shapes = {}
        for name, info in members.items():
            with archive.open(info) as member:
                shapes[name] = _numeric_shape(member)
        chosen = members[choose_variable(context, shapes)]
        require_inflatable(context, [chosen])
        context.limits.require_disk(chosen.file_size)
        with archive.open(chosen) as member, path.open("wb") as file:
            shutil.copyfileobj(member, file, 1 << 22)
    return read_npy(context)


def choose_variable(context: ReadContext, shapes: dict[str, Shape | None]) -> str:
    """Which of a file's arrays is the data. One that does not hold numbers has no shape."""
    numeric = {name: shape for name, shape in shapes.items() if shape is not None}
    described = ", ".join(
        f"{quoted(name)} ({'×'.join(map(str, shape)) or 'one number'})"
        for name, shape in list(numeric.items())[:20]
    )
    if (chosen := context.options.variable) is None:
        if not numeric:
            raise InputError(
                "unsupported_dtype",
                f"The file has no array of numbers among {listed(list(shapes)) or 'its contents'}. "
                "Objects, text, cell arrays, structs and tables are not read: save a plain matrix.",
            )
        # A matrix beside its labels, or a vector beside some settings, is plainly the data.
        ranks = {name: min(2, sum(length > 1 for length in shape)) for name, shape in numeric.items()}
        chosen, *rivals = (name for name in ranks if ranks[name] == max(ranks.values()))
        if rivals:
            raise InputError("ambiguous_variable", f"The file holds {described}. Choose one with `variable`.")
        if others := [name for name in shapes if name != chosen]:
            message = f"{quoted(chosen)} was read, and not {listed(others)}. `variable` overrides this."
            context.note("chosen_variable", message)
    elif chosen not in numeric:
        message = f"The file has no array of numbers called {quoted(chosen)}. It has {described or 'none'}."
        raise InputError("unknown_variable", message)
    context.choices["variable"] = chosen
    return chosen


def table_shape(context: ReadContext, shape: Shape, dtype: np.dtype) -> tuple[int, int]:
    """Check an array before its values are read. A vector is one column."""
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        message = f"The array holds {dtype}. Send booleans, integers or real floats of up to 64 bits."
        raise InputError("unsupported_dtype", message)
    if len(shape) not in (1, 2):
        raise InputError("unsupported_shape", f"The array has shape {shape}. Reshape it to (rows, columns).")
    n_rows, n_columns = (*shape, 1)[:2]
    if context.wants_distances:  # MATLAB's `pdist` gives one very long row.
        context.limits.require_cells(n_rows * n_columns)
    else:
        context.limits.require_shape(n_rows, n_columns)
    return n_rows, n_columns


def write_rows(context: ReadContext, shape: Shape, dtype: np.dtype, bands: Iterable[Array]) -> NpyFile:
    """Store bands of rows that come in any layout, without a second copy of them in memory."""
    dtype = dtype.newbyteorder("=")
    context.limits.require_disk(shape[0] * shape[1] * dtype.itemsize)
    with context.rewritten() as path, path.open("wb") as file:
        file.write(npy.header(shape, dtype))
        for band in bands:
            for rows in row_blocks(band, BLOCK_CELLS):
                file.write(np.ascontiguousarray(band[rows], dtype).data)
    return NpyFile()


def mask_array(context: ReadContext) -> None:
    """Put NaN for `na_values` in the `.npy` file being read. Integers become floats only if any matches."""
    na_values, array = context.na_values, npy.mapped(context.path)
    blocks = row_blocks(array) if na_values.texts else []
    if any(na_values.matches(array[rows]).any() for rows in blocks):
        masked = (na_values.masked_numbers(array[rows]) for rows in blocks)
        write_rows(context, array.shape, dtype_with_nan(array.dtype), masked)


def _numeric_shape(member: IO[bytes]) -> Shape | None:
    is_first_version = np.lib.format.read_magic(member) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
    shape, _, dtype = read(member)
    return shape if dtype.kind in "biufc" else None
