"""k-medoids from the same start until no swap helps, distances included."""

from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks.contenders import on_cpu, on_gpu, on_host, on_torch, to_numpy
from benchmarks.data import Table, digits, distance_matrix, sentences
from benchmarks.harness import OURS, OURS_COLD, Workload
from gpu_kernels import Matrix, open_cpu
from gpu_kernels.algorithms.kmedoids import KMedoidsOptions, kmedoids
from gpu_kernels.precomputed import precomputed

_TORCH_BATCH = 2048
_THREADS = {"one thread": 1, "all threads": -1}


def ours(data, k):
    return kmedoids(data, KMedoidsOptions(k, init=np.arange(k))).medoid_rows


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


def on_matrix(matrix, backend, k):
    rows, metric = precomputed(matrix)
    return kmedoids(Matrix(rows, backend), KMedoidsOptions(k, metric, init=np.arange(k))).medoid_rows


def fasterpam_on_matrix(matrix, k, n_cpu):
    import kmedoids

    return kmedoids.fasterpam(matrix, np.arange(k), n_cpu=n_cpu).medoids


def workload(name, table, k, contenders):
    return Workload(name, f"{table}, k={k}", partial(table.rows, k), contenders, quality)


def on_the_cpu(table, k, name=None):
    peers = {
        f"FasterPAM, {dtype}, {threads}": on_host(fasterpam, k=k, dtype=dtype, n_cpu=n_cpu)
        for dtype in ("float64", "float32")
        for threads, n_cpu in _THREADS.items()
    }
    return workload(name or f"kmedoids/{table.tag}-k{k}", table, k, {OURS: on_cpu(ours, k=k), **peers})


def on_a_given_matrix(n, k):
    peers = {
        f"FasterPAM, {threads}": on_host(fasterpam_on_matrix, k=k, n_cpu=n_cpu)
        for threads, n_cpu in _THREADS.items()
    }
    return Workload(
        f"kmedoids/matrix-{n}-k{k}",
        f"a given {n:,} × {n:,} matrix, k={k}",
        partial(distance_matrix, n),
        {OURS: lambda matrix: partial(on_matrix, matrix, open_cpu(), k), **peers},
        lambda matrix, medoids: {"objective": float(matrix[medoids].min(axis=0).sum())},
    )


def on_the_gpu(name, n, d, k):
    contenders = {
        OURS: on_gpu(ours, k=k),
        OURS_COLD: on_gpu(ours, resident=False, k=k),
        "tiled PyTorch": on_torch(tiled_torch, k=k),
    }
    return workload(name, Table(n, d, "float32"), k, contenders)


CPU = [
    on_the_cpu(Table(10_000, 10), 20, "kmedoids"),
    on_the_cpu(Table(6_007, 131), 53, "kmedoids-wide"),
    on_the_cpu(Table(200, 4), 3),
    on_the_cpu(Table(2_003, 7), 1001),
    on_the_cpu(digits(), 10),
    on_the_cpu(sentences(4_000), 20),
    on_a_given_matrix(5_003, 12),
]
GPU = [on_the_gpu("kmedoids", 100_000, 32, 20)]
