"""Distances between all pairs of rows: stored, or summed by cluster."""

from gpu_kernels.backends.cuda.distances.cluster_sums import cluster_distances
from gpu_kernels.backends.cuda.distances.pairwise import pairwise, pairwise_on_device

__all__ = ["cluster_distances", "pairwise", "pairwise_on_device"]
