"""Finds equal rows through a hash table."""

import numpy as np

from gpu_kernels.common import Array
from gpu_kernels.jit import compiled, inner

_HALF, _MIXER = np.uint64(32), np.uint64(0x9E3779B97F4A7C15)


@compiled
def first_equals(words: Array) -> Array:
    """For each row of uint32, the lowest row with the same words."""
    hashes, originals = np.empty(len(words), np.uint64), np.empty(len(words), np.int64)
    for row in range(len(words)):
        hashes[row] = _hash(words, row)
    size = 4
    while size < 3 * len(words):
        size *= 2
    table = np.full(size, -1, np.int32)
    for row in range(len(words)):
        place = np.int64(hashes[row]) & size - 1
        while table[place] >= 0:
            if hashes[table[place]] == hashes[row] and _are_equal(words, row, table[place]):
                break
            place = place + 1 & size - 1
        if table[place] < 0:
            table[place] = row
        originals[row] = table[place]
    return originals


@inner
def _hash(words: Array, row: int) -> np.uint64:
    total = np.uint64(0)
    for column in range(words.shape[1]):
        mixed = (np.uint64(column) << _HALF | np.uint64(words[row, column])) * _MIXER
        mixed = (mixed ^ mixed >> _HALF) * _MIXER
        total += mixed ^ mixed >> _HALF
    return total


@inner
def _are_equal(words: Array, row: int, other: int) -> bool:
    differences = 0
    for column in range(words.shape[1]):
        differences |= words[row, column] ^ words[other, column]
    return differences == 0
