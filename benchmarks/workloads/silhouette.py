"""The exact silhouette of a partition by each row's largest leading column."""

from functools import partial

from sklearn.metrics import silhouette_score

from benchmarks.contenders import on_cpu, on_gpu, on_host, on_torch
from benchmarks.data import Table, digits, distance_matrix, sentences
from benchmarks.harness import OURS, Workload
from gpu_kernels import Matrix, Metric, SilhouetteOptions, open_cpu, silhouette
from gpu_kernels.precomputed import precomputed

K = 20
_TORCH_TILE_ROWS = 8192


def ours(data, metric="euclidean"):
    return silhouette(data, SilhouetteOptions(data.rows[:, :K].argmax(axis=1), Metric(metric))).mean()


def ours_on_matrix(matrix, backend):
    rows, metric = precomputed(matrix)
    return silhouette(Matrix(rows, backend), SilhouetteOptions(matrix[:, :K].argmax(axis=1), metric)).mean()


def scikit_learn(rows, metric):
    return silhouette_score(rows, rows[:, :K].argmax(axis=1), metric=metric)


def tiled_torch(tensor):
    import torch

    membership = torch.nn.functional.one_hot(tensor[:, :K].argmax(dim=1), K).to(tensor.dtype)
    sizes = membership.sum(dim=0)
    sums = torch.cat([torch.cdist(tile, tensor) @ membership for tile in tensor.split(_TORCH_TILE_ROWS)])
    own = (sums * membership).sum(dim=1) / (membership @ sizes - 1)
    other = (sums / sizes).masked_fill(membership > 0, torch.inf).amin(dim=1)
    return ((other - own) / torch.maximum(own, other)).mean()


def quality(rows, score):
    return {"score": float(score)}


def on_the_cpu(table, metric="euclidean", name=None):
    contenders = {OURS: on_cpu(ours, metric=metric), "scikit-learn": on_host(scikit_learn, metric=metric)}
    return Workload(
        name or f"silhouette/{metric}-{table.tag}", f"{table}, {metric}", table.rows, contenders, quality
    )


_ON_MATRIX = {
    OURS: lambda matrix: partial(ours_on_matrix, matrix, open_cpu()),
    "scikit-learn": on_host(scikit_learn, metric="precomputed"),
}
CPU = [
    on_the_cpu(Table(20_000, 32), name="silhouette"),
    *map(on_the_cpu, [Table(200, 4), Table(20_011, 2), Table(3_001, 1024, "float32"), digits()]),
    on_the_cpu(Table(5_003, 23), "cityblock"),
    on_the_cpu(sentences(), "cosine"),
    Workload(
        "silhouette/matrix-5003",
        "a given 5,003 × 5,003 matrix",
        partial(distance_matrix, 5_003),
        _ON_MATRIX,
        quality,
    ),
]
_LARGE = Table(200_000, 32, "float32")
GPU = [
    Workload(
        "silhouette",
        str(_LARGE),
        _LARGE.rows,
        {OURS: on_gpu(ours), "tiled PyTorch": on_torch(tiled_torch)},
        quality,
    )
]
