"""The exact silhouette of a partition by each row's largest leading column."""

from functools import partial

from sklearn.metrics import silhouette_score

from benchmarks.contenders import on_cpu, on_gpu, on_host, on_torch
from benchmarks.data import overlapping_clusters
from benchmarks.harness import OURS, Workload
from gpu_kernels import Metric, silhouette

K = 20
_TORCH_TILE_ROWS = 8192


def ours(data):
    return silhouette(data, data.rows[:, :K].argmax(axis=1), Metric()).mean()


def scikit_learn(rows):
    return silhouette_score(rows, rows[:, :K].argmax(axis=1))


def tiled_torch(tensor):
    import torch

    membership = torch.nn.functional.one_hot(tensor[:, :K].argmax(dim=1), K).to(tensor.dtype)
    sizes = membership.sum(dim=0)
    sums = torch.cat([torch.cdist(tile, tensor) @ membership for tile in tensor.split(_TORCH_TILE_ROWS)])
    own = (sums * membership).sum(dim=1) / (membership @ sizes - 1)
    other = (sums / sizes).masked_fill(membership > 0, torch.inf).amin(dim=1)
    return ((other - own) / torch.maximum(own, other)).mean()


def workload(n, dtype, contenders):
    data = partial(overlapping_clusters, n, 32, K, dtype)
    title = f"{n:,} x 32 {dtype}, {K} clusters"
    return Workload("silhouette", title, data, contenders, lambda rows, score: {"score": float(score)})


CPU = [workload(20_000, "float64", {OURS: on_cpu(ours), "scikit-learn": on_host(scikit_learn)})]
GPU = [workload(200_000, "float32", {OURS: on_gpu(ours), "tiled PyTorch": on_torch(tiled_torch)})]
