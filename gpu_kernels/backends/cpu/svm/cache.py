"""Rows of the kernel matrix, kept because the solver moves the same weights again and again.

Nothing is evicted: the rows that move first are mostly the ones that end as support vectors.
"""

import numpy as np

from gpu_kernels.backends.cpu.jit import kernel, round_up
from gpu_kernels.backends.cpu.simd import item
from gpu_kernels.backends.cpu.threads import Threads
from gpu_kernels.common import Array
from gpu_kernels.interface.svm import CACHE_BYTES

_LONGEST_SPAN = 2048  # Sums that stay in the first-level cache while the kept rows stream past.
_VALUE_NS, _SCATTERED_VALUE_NS = 0.3, 1.0


class KernelCache:
    def __init__(self, n_rows: int) -> None:
        self._values = np.empty((min(n_rows, CACHE_BYTES // (8 * n_rows)), n_rows))
        self._slots = np.full(n_rows, -1)
        self._n_used = 0

    def holds(self, numbers: Array) -> Array:
        return np.asarray(self._slots[numbers] >= 0)

    def admit(self, numbers: Array) -> tuple[Array, Array]:
        """Those of the distinct `numbers` that are new and fit, and the space that the caller must fill."""
        admitted = numbers[~self.holds(numbers)][: len(self._values) - self._n_used]
        start, self._n_used = self._n_used, self._n_used + len(admitted)
        self._slots[admitted] = np.arange(start, self._n_used)
        return admitted, self._values[start : self._n_used]

    def gram(self, block: Array, among_new: Array, threads: Threads) -> Array:
        """The values between the rows `block`, given those between the ones that are not held."""
        gram, slots = np.empty((len(block), len(block))), self._slots[block]
        threads.run(
            lambda start, stop: _recall_rows(start, stop, self._values, slots, block, gram),
            len(block),
            len(block) * _SCATTERED_VALUE_NS,
        )
        _fill_new_rows(slots, among_new, gram)
        return gram

    def weighted_sum(self, numbers: Array, weights: Array, threads: Threads) -> Array:
        slots, sums = self._slots[numbers], np.zeros(len(self._slots))
        span = -(-len(sums) // round_up(-(-len(sums) // _LONGEST_SPAN), threads.count))
        threads.run(
            lambda start, stop: _add_rows(start, stop, span, self._values, slots, weights, sums),
            -(-len(sums) // span),
            span * (1 + len(slots)) * _VALUE_NS,
        )
        return sums


@kernel
def _recall_rows(start: int, stop: int, values: Array, slots: Array, block: Array, gram: Array) -> None:
    for row in range(start, stop):
        for column in range(len(block) if slots[row] >= 0 else 0):
            gram[row, column] = item(values, (slots[row], block[column]))


@kernel
def _fill_new_rows(slots: Array, among_new: Array, gram: Array) -> None:
    new_row = 0
    for row in range(len(slots)):
        if slots[row] < 0:
            new_column = 0
            for column in range(len(slots)):
                is_new = slots[column] < 0
                gram[row, column] = among_new[new_row, new_column] if is_new else gram[column, row]
                new_column += is_new
            new_row += 1


@kernel
def _add_rows(
    start: int, stop: int, span: int, values: Array, slots: Array, weights: Array, sums: Array
) -> None:
    """Four rows at once, so that their fetches overlap."""
    n_whole = len(slots) // 4 * 4
    for first in range(start * span, stop * span, span):
        columns = slice(first, first + span)
        part = sums[columns]
        for place in range(0, n_whole, 4):
            a, b = values[slots[place], columns], values[slots[place + 1], columns]
            c, d = values[slots[place + 2], columns], values[slots[place + 3], columns]
            w, x, y, z = weights[place], weights[place + 1], weights[place + 2], weights[place + 3]
            for column in range(len(part)):
                part[column] = part[column] + w * a[column] + x * b[column] + y * c[column] + z * d[column]
        for place in range(n_whole, len(slots)):
            row, weight = values[slots[place], columns], weights[place]
            for column in range(len(part)):
                part[column] += weight * row[column]
