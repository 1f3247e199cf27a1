"""Distance matrices. A contender returns the condensed triangle or the whole square, as it prefers."""

import importlib
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist, pdist

from benchmarks.contenders import on_cpu, on_gpu, on_host, on_torch, to_numpy
from benchmarks.data import overlapping_clusters
from benchmarks.harness import OURS, OURS_COLD, Workload
from gpu_kernels import Metric, distances

_POWERS = {"euclidean": 2, "cityblock": 1}


def scikit_learn(rows, metric, package="sklearn", n_jobs=None):
    return importlib.import_module(f"{package}.metrics").pairwise_distances(
        rows, metric=metric, n_jobs=n_jobs
    )


def numkong(rows, metric):
    import numkong

    return np.asarray(numkong.cdist(rows, rows, metric={"cosine": "angular"}.get(metric, metric)))


def ours_on_device(data, metric):
    """The result stays on the device, as the peers' does."""
    from gpu_kernels.backends.cuda.distances.pairwise import pairwise_on_device

    points = data.points_for_pairs(metric)
    result = pairwise_on_device(points, metric.core(data.n_features), None, np.float32)
    return lambda count: points.gpu.download(result[:count])


def torch_cdist(tensor, metric):
    import torch

    return torch.cdist(tensor, tensor, _POWERS[metric])


def torch_pdist(tensor, metric):
    import torch

    return torch.pdist(tensor, _POWERS[metric])


def flashlib(tensor):
    from flashlib import pairwise_l2

    return pairwise_l2(tensor)


def quality(rows, result, metric):
    """The largest relative error among the first row's distances."""
    expected = cdist(rows[:1], rows[1:], metric)[0]
    if callable(result):
        found = result(len(expected))
    else:
        found = to_numpy(result[0, 1:] if result.ndim == 2 else result[: len(expected)])
    return {"error": float(np.abs(found / expected - 1).max())}


def workload(name, n, d, dtype, metric, contenders):
    data = partial(overlapping_clusters, n, d, 20, dtype)
    return Workload(name, f"{n:,} x {d} {dtype}, {metric}", data, contenders, partial(quality, metric=metric))


def cpu_workload(name, n, d, dtype, metric):
    contenders = {
        OURS: on_cpu(distances, metric=Metric(metric)),
        "SciPy": on_host(pdist, metric=metric),
        "scikit-learn": on_host(scikit_learn, metric=metric),
        "scikit-learn, all cores": on_host(scikit_learn, metric=metric, n_jobs=-1),
        "sklearnex": on_host(scikit_learn, metric=metric, package="sklearnex"),
    }
    if metric != "cityblock":
        contenders["NumKong"] = on_host(numkong, metric=metric)
    return workload(name, n, d, dtype, metric, contenders)


def gpu_workload(metric):
    contenders = {
        OURS: on_gpu(ours_on_device, metric=Metric(metric)),
        OURS_COLD: on_gpu(distances, metric=Metric(metric), resident=False),
        "torch.cdist": on_torch(torch_cdist, metric=metric),
        "torch.pdist": on_torch(torch_pdist, metric=metric),
    }
    if metric == "euclidean":
        contenders["FlashLib"] = on_torch(flashlib)
    return workload(f"distances-{metric}", 50_000, 128, "float32", metric, contenders)


CPU = [
    *(cpu_workload(f"distances-{name}", 10_000, 64, "float64", name) for name in (*_POWERS, "cosine")),
    cpu_workload("distances-ragged", 7_013, 211, "float32", "euclidean"),
]
GPU = [gpu_workload(metric) for metric in _POWERS]
