"""Rows that are split among several devices, for the unchanged drivers of k-means and mixtures.

Each device holds a `Shard`. A `ShardTransport`, which the caller supplies, carries calls to all of them.
A `ShardedMatrix` then stands where a `Matrix` would, with steppers that merge the shards' statistics.
"""

from gpu_kernels.sharded.matrix import ShardedMatrix
from gpu_kernels.sharded.shard import Shard
from gpu_kernels.sharded.transport import ShardTransport, split_rows

__all__ = ["Shard", "ShardTransport", "ShardedMatrix", "split_rows"]
