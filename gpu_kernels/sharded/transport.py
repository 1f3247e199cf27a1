"""Calling the shards, and the arrays that stay with them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike

from gpu_kernels.common import Array, InputError
from gpu_kernels.interface.kmeans import seeding_block_rows
from gpu_kernels.sharded.shard import Shard

T = TypeVar("T")

_LEAST_BLOCKS_PER_SHARD = 4


class ShardTransport(ABC):
    """The shards, in the order of their rows. Methods, arguments and results can all be pickled."""

    def __init__(self, size: int) -> None:
        self.size = size

    @abstractmethod
    def ask_each(self, question: Callable[..., T], arguments: Sequence[tuple[Any, ...]]) -> list[T]:
        """Call `question(shard, *its arguments)` on every shard at once."""

    def ask(self, question: Callable[..., T], *arguments: Any) -> list[T]:
        return self.ask_each(question, [arguments] * self.size)


def split_rows(n_rows: int, n_shards: int) -> Array:
    """Shard i takes the rows from `bounds[i]` up to `bounds[i + 1]`."""
    if n_rows < n_shards:
        raise InputError("too_many_shards", f"{n_shards} shards cannot share {n_rows} rows. Ask for fewer.")
    block = seeding_block_rows(n_rows)
    if n_rows < _LEAST_BLOCKS_PER_SHARD * block * n_shards:  # Among so few rows, rounding moves no draw.
        block = 1
    starts = np.rint(np.arange(n_shards) * (n_rows / n_shards / block)).astype(np.int64) * block
    return np.append(starts, n_rows)


class _ShardedArray:
    def __init__(
        self, transport: ShardTransport, bounds: Array, name: Hashable, width: int, dtype: DTypeLike
    ) -> None:
        self._transport, self._bounds, self._name = transport, bounds, name
        self.shape, self.dtype = (int(bounds[-1]), width), np.dtype(dtype)
        self.itemsize = self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, *args: object, **options: object) -> Array:
        raise TypeError("These rows stay with their shards. Index them to fetch some.")

    def __getitem__(self, index: slice | Array) -> Array:
        rows = np.arange(*index.indices(len(self))) if isinstance(index, slice) else np.asarray(index)
        owners = np.searchsorted(self._bounds, rows, side="right") - 1
        masks = [owners == shard for shard in range(self._transport.size)]
        wanted = [(self._name, rows[mask] - start) for mask, start in zip(masks, self._bounds, strict=False)]
        fetched = np.empty((*rows.shape, self.shape[1]), self.dtype)
        for mask, part in zip(masks, self._transport.ask_each(Shard.take, wanted), strict=True):
            fetched[mask] = part
        return fetched

    def take(self, rows: Array, axis: int) -> Array:
        assert axis == 0
        return self[rows]


def sharded_array(
    transport: ShardTransport, bounds: Array, name: Hashable, width: int, dtype: DTypeLike
) -> Array:
    """What the shards hold under `name`. It has an array's shape and dtype, and indexing fetches rows."""
    return cast(Array, _ShardedArray(transport, bounds, name, width, dtype))
