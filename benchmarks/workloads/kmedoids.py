"""k-medoids from the same start until no swap helps, distances included."""

from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks.contenders import on_cpu, on_gpu, on_host, on_torch, to_numpy
from benchmarks.data import overlapping_clusters
from benchmarks.harness import OURS, OURS_COLD, Workload
from gpu_kernels import Metric
from gpu_kernels.algorithms.kmedoids import KMedoidsOptions, kmedoids

_TORCH_BATCH = 2048


def ours(data, k):
    return kmedoids(data, Metric(), KMedoidsOptions(k, init=np.arange(k))).medoid_rows


def fasterpam(rows, k, dtype, n_cpu):
    import kmedoids
    from sklearn.metrics import pairwise_distances

    return kmedoids.fasterpam(pairwise_distances(rows.astype(dtype)), np.arange(k), n_cpu=n_cpu).medoids


def tiled_torch(tensor, k):
    """Takes the best swap of each batch of candidates, until a whole sweep finds none."""
    import torch

    medoids = torch.arange(k, device=tensor.device)
    batches = torch.arange(len(tensor), device=tensor.device).split(_TORCH_BATCH)
    turn = n_idle = 0
    while n_idle < len(batches):
        candidates, turn = batches[turn % len(batches)], turn + 1
        two, labels = torch.cdist(tensor, tensor[medoids]).topk(2, largest=False)
        first, margin = two[:, :1], two[:, 1:] - two[:, :1]
        excess = torch.cdist(tensor, tensor[candidates]) - first
        changes = excess.clamp(max=0).sum(dim=0).repeat(k, 1)
        changes.index_add_(0, labels[:, 0], torch.minimum(excess.clamp(min=0), margin))
        n_idle += 1
        if changes.min() < -1e-6 * first.sum():
            leaver, candidate = divmod(int(changes.argmin()), len(candidates))
            medoids[leaver], n_idle = candidates[candidate], 0
    return medoids


def quality(rows, medoids):
    return {"objective": float(cdist(rows, rows[to_numpy(medoids)]).min(axis=1).sum())}


def workload(name, n, d, k, dtype, contenders):
    data = partial(overlapping_clusters, n, d, k, dtype)
    return Workload(name, f"{n:,} x {d} {dtype}, k={k}", data, contenders, quality)


def on_the_cpu(name, n, d, k):
    peers = {
        f"FasterPAM, {dtype}, {threads}": on_host(fasterpam, k=k, dtype=dtype, n_cpu=n_cpu)
        for dtype in ("float64", "float32")
        for threads, n_cpu in (("one thread", 1), ("all threads", -1))
    }
    return workload(name, n, d, k, "float64", {OURS: on_cpu(ours, k=k), **peers})


def on_the_gpu(name, n, d, k):
    contenders = {
        OURS: on_gpu(ours, k=k),
        OURS_COLD: on_gpu(ours, resident=False, k=k),
        "tiled PyTorch": on_torch(tiled_torch, k=k),
    }
    return workload(name, n, d, k, "float32", contenders)


CPU = [on_the_cpu("kmedoids", 10_000, 10, 20), on_the_cpu("kmedoids-wide", 6_007, 131, 53)]
GPU = [on_the_gpu("kmedoids", 100_000, 32, 20)]
