"""NumPy's `.npy`. The upload itself becomes the stored file, unless its layout has to change."""

import tokenize
from pathlib import Path

import numpy as np

from gpu_kernels import InputError
from gpu_kernels.common import row_blocks
from service import npy
from service.datasets.readers.common import Limits, Reading, default_name
from service.datasets.schemas import Column, ReadOptions
from service.datasets.stored import FEATURES


def read_array(upload: Path, options: ReadOptions, limits: Limits) -> Reading:
    try:
        array = np.lib.format.open_memmap(upload, mode="r")  # Refuses pickled objects.
    except (ValueError, OverflowError, SyntaxError, TypeError, tokenize.TokenError) as error:
        message = f"This is not a whole .npy file of numbers, as numpy.save writes ({error})."
        raise InputError("unreadable_file", message) from error
    if array.dtype.kind not in "biuf" or array.itemsize > 8:
        message = f"The array holds {array.dtype}. Send booleans, integers or floats of up to 64 bits."
        raise InputError("unsupported_dtype", message)
    if array.ndim not in (1, 2):
        message = f"The array has shape {array.shape}. Reshape it to (rows, columns)."
        raise InputError("unsupported_shape", message)
    rows = array if array.ndim == 2 else array[:, None]
    limits.require_shape(*rows.shape)

    is_aligned = array.offset % array.itemsize == 0
    if array.ndim == 2 and array.flags.c_contiguous and array.dtype.isnative and is_aligned:
        upload.rename(upload.with_name(FEATURES))
    else:
        dtype = rows.dtype.newbyteorder("=")
        with upload.with_name(FEATURES).open("wb") as file:
            file.write(npy.header(rows.shape, dtype))
            for block in row_blocks(rows, cells=1 << 21):
                file.write(np.ascontiguousarray(rows[block], dtype).data)
    names = map(default_name, range(rows.shape[1]))
    columns = [Column(name=name, type="interval", role="feature", missing=0) for name in names]
    return Reading(columns, has_header=False)
