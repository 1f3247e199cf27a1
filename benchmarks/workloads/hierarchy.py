"""Whole trees. Every contender returns its heights, whose sum shows that it built the same tree."""

import importlib
from functools import partial

from benchmarks.contenders import on_cpu, on_gpu, on_host, to_numpy
from benchmarks.data import overlapping_clusters
from benchmarks.harness import OURS, OURS_COLD, Workload
from gpu_kernels import Metric
from gpu_kernels.algorithms.diana import diana
from gpu_kernels.algorithms.linkage import linkage

K = 20
_MAX_MATRIX_ROWS = 20_000


def ours(data, method):
    return (diana(data, Metric()).linkage if method == "diana" else linkage(data, Metric(), method))[:, 2]


def peer_linkage(rows, module, call, method):
    return to_numpy(getattr(importlib.import_module(module), call)(rows, method=method))[:, 2]


def quitefastmst(rows):
    return importlib.import_module("quitefastmst").mst_euclid(rows)[0]


def quality(rows, heights):
    return {"heights": float(heights.sum(dtype="float64"))}


def workload(method, n, d, dtype, contenders):
    data = partial(overlapping_clusters, n, d, K, dtype)
    title = f"{n:,} x {d} {dtype}"
    return Workload(f"tree-{method}", title, data, contenders, quality)


def on_the_cpu(method, n=10_000, d=10):
    peer, contenders = partial(on_host, peer_linkage, method=method), {OURS: on_cpu(ours, method=method)}
    if n <= _MAX_MATRIX_ROWS and method != "diana":
        contenders["SciPy"] = peer(module="scipy.cluster.hierarchy", call="linkage")
        contenders["fastcluster"] = peer(module="fastcluster", call="linkage")
    if method in ("ward", "centroid", "median"):
        contenders["fastcluster, no matrix"] = peer(module="fastcluster", call="linkage_vector")
    if method == "single":
        contenders["quitefastmst"] = on_host(quitefastmst)
    return workload(method, n, d, "float64", contenders)


def on_the_gpu(method, n):
    contenders = {
        OURS: on_gpu(ours, method=method),
        OURS_COLD: on_gpu(ours, resident=False, method=method),
        "cuhc": on_host(peer_linkage, module="cuhc", call="linkage", method=method),
    }
    return workload(method, n, 32, "float32", contenders)


CPU = [
    *map(on_the_cpu, ["ward", "average", "complete", "weighted", "centroid", "median", "diana"]),
    on_the_cpu("single", 100_000, 3),
]
GPU = [on_the_gpu("ward", 100_000), on_the_gpu("average", 20_000)]
