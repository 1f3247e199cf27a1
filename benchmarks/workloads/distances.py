"""Distance matrices. A contender returns the condensed triangle or the whole square, as it prefers."""

import importlib
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist, pdist
from scipy.stats import rankdata

from benchmarks.contenders import on_cpu, on_gpu, on_host, on_torch, to_numpy
from benchmarks.data import Table, digits, sentences
from benchmarks.harness import OURS, OURS_COLD, Workload
from gpu_kernels import DistancesOptions, Metric, distances

_POWERS = {"euclidean": 2, "cityblock": 1}
_SCIPY_NAMES = {"chebychev": "chebyshev"}
_MINKOWSKI_P = 3


def scipy(rows, metric, **options):
    if metric == "spearman":
        return pdist(rankdata(rows, axis=1), "correlation")
    return pdist(rows, metric, **options)


def scikit_learn(rows, package="sklearn", **options):
    return importlib.import_module(f"{package}.metrics").pairwise_distances(rows, **options)


def numkong(rows, metric):
    import numkong

    return np.asarray(numkong.cdist(rows, rows, metric={"cosine": "angular"}.get(metric, metric)))


def ours_on_device(data, metric):
    """The result stays on the device, as the peers' does."""
    from gpu_kernels.backends.cuda.distances.pairwise import pairwise_on_device

    points = data.points_for_pairs(metric)
    result = pairwise_on_device(points, metric.distance_kernel(data.n_features), None, np.float32)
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
    rows, options = rows.astype(np.float64), {}
    if metric == "spearman":
        rows, metric = rankdata(rows, axis=1), "correlation"
    elif metric == "minkowski":
        options = {"p": _MINKOWSKI_P}
    elif metric == "seuclidean":
        options = {"V": rows.var(axis=0, ddof=1)}
    elif metric == "mahalanobis":
        options = {"VI": np.linalg.inv(np.cov(rows.T))}
    expected = cdist(rows[:1], rows[1:], _SCIPY_NAMES.get(metric, metric), **options)[0]
    if callable(result):
        found = result(len(expected))
    else:
        found = to_numpy(result[0, 1:] if result.ndim == 2 else result[: len(expected)])
    return {"error": float(np.abs(found[expected > 0] / expected[expected > 0] - 1).max())}


def workload(name, table, metric, contenders):
    return Workload(name, f"{table}, {metric}", table.rows, contenders, partial(quality, metric=metric))


def cpu_workload(table, metric, name=None):
    options = {"metric": _SCIPY_NAMES.get(metric, metric)} | (
        {"p": _MINKOWSKI_P} if metric == "minkowski" else {}
    )
    contenders = {
        OURS: on_cpu(distances, options=DistancesOptions(Metric(metric, _MINKOWSKI_P))),
        "SciPy": on_host(scipy, **options),
    }
    if metric != "spearman":
        contenders["scikit-learn"] = on_host(scikit_learn, **options)
    if metric == "cityblock":
        contenders["scikit-learn, all cores"] = on_host(scikit_learn, n_jobs=-1, **options)
    if metric in ("cosine", "correlation"):
        contenders["sklearnex"] = on_host(scikit_learn, package="sklearnex", **options)
    if metric in ("euclidean", "sqeuclidean", "cosine"):
        contenders["NumKong"] = on_host(numkong, metric=metric)
    return workload(name or f"distances/{metric}-{table.tag}", table, metric, contenders)


def gpu_workload(metric):
    contenders = {
        OURS: on_gpu(ours_on_device, metric=Metric(metric)),
        OURS_COLD: on_gpu(distances, options=DistancesOptions(Metric(metric)), resident=False),
        "torch.cdist": on_torch(torch_cdist, metric=metric),
        "torch.pdist": on_torch(torch_pdist, metric=metric),
    }
    if metric == "euclidean":
        contenders["FlashLib"] = on_torch(flashlib)
    return workload(f"distances-{metric}", Table(50_000, 128, "float32"), metric, contenders)


_OTHER_METRICS = [
    "sqeuclidean",
    "seuclidean",
    "mahalanobis",
    "minkowski",
    "chebychev",
    "correlation",
    "spearman",
]
CPU = [
    *(cpu_workload(Table(10_000, 64), name, f"distances-{name}") for name in (*_POWERS, "cosine")),
    cpu_workload(Table(7_013, 211, "float32"), "euclidean", "distances-ragged"),
    *(cpu_workload(Table(200, 4), metric) for metric in ("euclidean", "cityblock", "cosine")),
    *(cpu_workload(Table(2_003, 23), metric) for metric in _OTHER_METRICS),
    *(cpu_workload(Table(2_003, 101, source="binary"), metric) for metric in ("hamming", "jaccard")),
    cpu_workload(Table(10_007, 2), "euclidean"),
    cpu_workload(Table(301, 1024), "euclidean"),
    cpu_workload(Table(50, 20_000), "correlation"),
    cpu_workload(Table(3_001, 1024, "float32"), "euclidean"),
    cpu_workload(digits(), "euclidean"),
    cpu_workload(sentences(5_000), "cosine"),
]
GPU = [gpu_workload(metric) for metric in _POWERS]
