"""Finding fill values: numbers such as -9999 that a file writes in place of a missing cell.

A fill value is a customary one, and lies far outside its column's other values. So only each column's least
and greatest values are suspects, and a table without a suspect is not read again.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np

from gpu_kernels.common import Array
from service.core.problems import LISTED, Note, listed
from service.datasets.schemas import Column

# Anything this large is a suspect, such as netCDF's 9.97e36 or the limits of a float.
_HUGE = 1e20
_HUGE_RATIO = 1e6
_NINES = [10**digits - 1 for digits in range(2, 13)]
_DECIMAL_NINES = [float(f"{whole}.{tail}") for whole in _NINES[:4] for tail in (9, 99)]
# Surveys add these for other reasons to be missing. One alone proves nothing.
_SECOND_CODES = [
    *(int(digit * digits) for digit in "678" for digits in range(3, 7)),
    97,
    98,
    998,
    9998,
    99998,
]
_INTEGER_LIMITS = [2**15 - 1, 2**15, 2**16 - 1, 2**31 - 1, 2**31, 2**32 - 1, 2**63]
_CUSTOMARY = np.array(
    [9, *_NINES, *_DECIMAL_NINES, *_SECOND_CODES, *_INTEGER_LIMITS, 99.999, 999.999, 999.25, 9.99e8],
    np.float64,
)
# Below this, as with 99, a suspect is often a true value and needs more evidence.
_LONG = 100
_CLEAR_GAP = 0.6  # of the value: 999 among directions to 360 has such a gap, and among prices to 499 not
_LEAST_NESTED = 97
_MAX_NESTED = 3  # A column may hold both -999 and -9999.
_VECTOR_CELLS = 1024


def extremes_of(block: Array) -> Array:
    """Each column's least and greatest value, as two rows. A NaN in the column shows in one or both."""
    if block.dtype == np.float16:  # NumPy has no vector loop for it, but its bits sort as integers.
        bits = block.view(np.int16)
        ends = extremes_of(bits ^ ((bits >> 15) & 0x7FFF))
        return np.asarray((ends ^ ((ends >> 15) & 0x7FFF)).view(np.float16))
    return np.array([_by_column(np.minimum, block), _by_column(np.maximum, block)])


def finite_extremes_of(block: Array, is_finite: Array) -> Array:
    values = np.where(is_finite, block, np.nan)
    return np.array([_by_column(np.fmin, values), _by_column(np.fmax, values)])


def find_fill_values(
    read_blocks: Callable[[], Iterable[Array]], extremes: Array, dtype: np.dtype
) -> dict[int, list[str]]:
    """By column, as `na_values` takes them. `extremes` are the least and greatest finite values."""
    ends = extremes.astype(np.float64)
    suspects: defaultdict[int, dict[float, int]] = defaultdict(dict)  # with how often each occurs
    is_suspect = _is_customary(ends, dtype) | (np.abs(ends) >= _HUGE)
    bounds = np.broadcast_to([[-np.inf], [np.inf]], ends.shape)  # the innermost suspects so far
    for _ in range(_MAX_NESTED):
        if not len(places := np.flatnonzero(is_suspect.any(axis=0))):
            break
        bounds = np.where(is_suspect, ends, bounds)
        inner, counts = _look_inside(read_blocks(), places, bounds[:, places], is_suspect[:, places])
        for side, at in np.argwhere(counts).tolist():
            suspects[int(places[at])][float(ends[side, places[at]])] = int(counts[side, at])
        ends[:, places] = np.where(counts.any(axis=0), inner, ends[:, places])
        is_suspect[:, places] = (counts > 0) & _is_nested_code(inner, dtype)
    found = {
        place: [
            _as_text(value, dtype) for value in sorted(held) if _is_fill(value, held[value], *ends[:, place])
        ]
        for place, held in suspects.items()
    }
    return {place: values for place, values in found.items() if values}


def notes_on_fill_values(columns: Iterable[Column]) -> list[Note]:
    names = defaultdict(list)
    for column in columns:
        for value in column.get("fill_values", ()):
            names[value].append(column["name"])
    if not (values := list(names)[:LISTED]):
        return []
    where = "; ".join(f"{value} in column {listed(names[value])}" for value in values)
    message = (
        f"A likely fill value counts as a number, far from the others: {where}. "
        f"If it marks missing cells, upload the file again with {','.join(values)} in `na_values`."
    )
    return [Note(code="fill_value", message=message)]


def _by_column(extreme: np.ufunc, block: Array) -> Array:
    """NumPy is slow along short rows, so several are taken as one."""
    width = block.shape[1]
    group = max(1, _VECTOR_CELLS // width)
    if group > 1 and (whole := len(block) - len(block) % group):
        folded = extreme.reduce(block[:whole].reshape(-1, group * width), axis=0)
        block = np.concatenate([folded.reshape(group, width), block[whole:]])
    return np.asarray(extreme.reduce(block, axis=0))


def _is_customary(values: Array, dtype: np.dtype) -> Array:
    with np.errstate(over="ignore"):
        stored = _CUSTOMARY.astype(dtype) if dtype.kind == "f" else _CUSTOMARY
    return np.asarray(np.isin(np.abs(values), stored) & np.isfinite(values))


def _is_nested_code(values: Array, dtype: np.dtype) -> Array:
    return np.asarray(_is_customary(values, dtype) & (np.abs(values) >= _LEAST_NESTED))


def _look_inside(
    blocks: Iterable[Array], places: Array, bounds: Array, is_suspect: Array
) -> tuple[Array, Array]:
    """The extremes between the `bounds`, and each suspect's count.

    A suspect with an ordinary value near it gets the count 0. That mostly shows in the first block.
    """
    lower, upper = bounds
    inner, counts = np.full(bounds.shape, np.nan), np.zeros(bounds.shape, np.int64)
    is_apart = is_suspect.copy()
    for block in blocks:
        if not len(live := np.flatnonzero(is_apart.any(axis=0))):
            break
        values = block.take(places[live], axis=1).astype(np.float64, copy=False)
        low, high = finite_extremes_of(values, (values > lower[live]) & (values < upper[live]))
        inner[:, live] = np.fmin(inner[0, live], low), np.fmax(inner[1, live], high)
        counts[:, live] += [np.count_nonzero(values == bound, axis=0) for bound in bounds[:, live]]
        if (is_near := is_apart & (np.abs(inner / 2 - bounds / 2) < np.abs(bounds) / 4)).any():
            is_apart[is_near] = _is_nested_code(inner[is_near], block.dtype)
    return inner, counts * is_apart


def _is_fill(value: float, count: int, low: float, high: float) -> bool:
    """`low` and `high` bound the column's other values, and are NaN if there are none."""
    if (size := abs(value)) >= _HUGE:
        return size / _HUGE_RATIO > max(abs(low), abs(high))
    gap, spread = max(low - value, value - high), high - low
    if not gap >= size / 2 or (count == 1 and size in _SECOND_CODES):
        return False
    if value <= -_LONG and (count > 1 or low >= 0):
        return True
    if not spread:  # A column of two values, such as 0 and 999.
        return False
    if size < _LONG and value > 0:
        return count > 2 and gap > 5 * spread
    if count > 2 and (gap > max(spread, _CLEAR_GAP * size) or value < 0 <= low):
        return True
    return gap > (3 if count > 1 or value < 0 else 10) * spread


def _as_text(value: float, dtype: np.dtype) -> str:
    """The shortest that reads back as the value. A plus sign would be a space in a query."""
    is_exact = value.is_integer() and abs(value) < _HUGE
    return str(int(value)) if is_exact else str(dtype.type(value)).replace("+", "")
