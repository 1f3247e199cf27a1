"""The option `na_values`: the cells that the user says are missing."""

import math
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_kernels.common import Array


class NaValues:
    """Text matches as it was typed, less outer spaces. A number also matches its other spellings."""

    def __init__(self, option: str | None) -> None:
        self.texts = frozenset(filter(None, map(str.strip, (option or "").split(","))))
        self._numbers: list[float] = []
        for text in self.texts:
            with suppress(ValueError):
                self._numbers.append(float(text))

    def masked_line(self, cells: list[str]) -> list[str]:
        """With the usual marker in their place, for the rules that tell rows from headers and footnotes."""
        return ["NA" if cell in self.texts else cell for cell in cells] if self.texts else cells

    def masked_text(self, text: pa.ChunkedArray) -> pa.ChunkedArray:
        is_missing = pc.is_in(pc.utf8_trim_whitespace(text), pa.array(self.texts, pa.string()))
        return pc.if_else(is_missing, None, text)

    def masked_numbers(self, numbers: Array) -> Array:
        """The same array if none matches, and otherwise a copy with NaN."""
        if not self._numbers or not (is_missing := self.matches(numbers)).any():
            return numbers
        return np.where(is_missing, np.nan, numbers.astype(dtype_with_nan(numbers.dtype), copy=False))

    def matches(self, numbers: Array) -> Array:
        is_missing = np.zeros(numbers.shape, bool)
        for number in self._numbers:
            with np.errstate(over="ignore"):  # A float32 file holds -999.9 as its nearest float32.
                stored = numbers.dtype.type(number) if numbers.dtype.kind == "f" else np.float64(number)
            if math.isinf(stored) == math.isinf(number):
                is_missing |= numbers == stored
        return is_missing


def dtype_with_nan(dtype: np.dtype) -> np.dtype:
    return dtype if dtype.kind == "f" else np.promote_types(dtype, np.float32)
