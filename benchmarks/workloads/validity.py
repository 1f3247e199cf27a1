"""Validity indices of a partition by each row's largest leading column, against classes made alike."""

from functools import partial

import numpy as np
from scipy.spatial.distance import pdist
from sklearn import metrics

from benchmarks.contenders import on_cpu, on_gpu, on_host, on_torch
from benchmarks.data import Table, overlapping_clusters
from benchmarks.harness import OURS, Workload
from gpu_kernels import Matrix, open_cpu
from gpu_kernels.algorithms.validity import EvaluateOptions, evaluate

K = 20
_TILE_ROWS = 2048
_OF_MEANS = {
    "davies_bouldin": metrics.davies_bouldin_score,
    "calinski_harabasz": metrics.calinski_harabasz_score,
}
_EXTERNAL = {
    "adjusted_rand": metrics.adjusted_rand_score,
    "fowlkes_mallows": metrics.fowlkes_mallows_score,
    "nmi": metrics.normalized_mutual_info_score,
}


def labels_of(rows):
    return rows[:, :K].argmax(1)


def classes_of(rows):
    return rows[:, 1:K].argmax(1)


def ours(indices):
    """Making up the labels and classes is not timed."""

    def set_up(rows):
        backend, labels = open_cpu(), labels_of(rows)
        options = {"classes": classes_of(rows) if indices is _EXTERNAL else None, "indices": list(indices)}
        return lambda: evaluate(Matrix(rows, backend), EvaluateOptions(labels, **options)).scores

    return set_up


def scikit_learn(indices):
    def set_up(rows):
        arguments = classes_of(rows) if indices is _EXTERNAL else rows, labels_of(rows)
        return lambda: {name: score(*arguments) for name, score in indices.items()}

    return set_up


def our_dunn(data):
    return evaluate(data, EvaluateOptions(labels_of(data.rows), indices=["dunn"])).scores


def dunn_from_scikit_learn(rows):
    """It has no Dunn index, so this takes its distances, each pair of clusters once."""
    labels = labels_of(rows)
    clusters = [rows[labels == label] for label in np.unique(labels)]
    diameter = max(pdist(cluster).max(initial=0) for cluster in clusters)
    gap = min(
        metrics.pairwise_distances_argmin_min(cluster, np.concatenate(clusters[:place]))[1].min()
        for place, cluster in enumerate(clusters[1:], 1)
    )
    return {"dunn": gap / diameter}


def dunn_from_torch(tensor):
    import torch

    labels, gaps, diameters = labels_of(tensor), [], []
    for start in range(0, len(tensor), _TILE_ROWS):
        tile = slice(start, start + _TILE_ROWS)
        between, are_mates = torch.cdist(tensor[tile], tensor[start:]), labels[tile, None] == labels[start:]
        gaps.append(between.masked_fill(are_mates, torch.inf).min())
        diameters.append(between.masked_fill(~are_mates, 0).max())
    return {"dunn": torch.stack(gaps).min() / torch.stack(diameters).max()}


def workload(name, n, dtype, contenders):
    data = partial(overlapping_clusters, n, 32, K, dtype)
    title = f"{Table(n, 32, dtype)}, {K} clusters"
    return Workload(
        name,
        title,
        data,
        contenders,
        lambda rows, scores: {index: float(score) for index, score in scores.items()},
    )


def beside_scikit_learn(name, indices, n=1_000_000):
    contenders = {OURS: ours(indices), "scikit-learn": scikit_learn(indices)}
    return workload(name, n, "float64", contenders)


CPU = [
    beside_scikit_learn("validity-means", _OF_MEANS),
    beside_scikit_learn("validity-external", _EXTERNAL),
    beside_scikit_learn("validity/means-200", _OF_MEANS, 200),
    beside_scikit_learn("validity/external-200", _EXTERNAL, 200),
    workload(
        "dunn",
        20_000,
        "float64",
        {OURS: on_cpu(our_dunn), "scikit-learn": on_host(dunn_from_scikit_learn)},
    ),
]
GPU = [
    workload(
        "dunn",
        200_000,
        "float32",
        {OURS: on_gpu(our_dunn), "tiled PyTorch": on_torch(dunn_from_torch)},
    )
]
