"""Whole trees. Every contender returns its heights, whose sum shows that it built the same tree."""

import importlib
from functools import partial

from benchmarks.contenders import on_cpu, on_gpu, on_host, to_numpy
from benchmarks.data import Table, digits, pixels, sentences
from benchmarks.harness import OURS, OURS_COLD, Workload
from gpu_kernels.algorithms.diana import DianaOptions, diana
from gpu_kernels.algorithms.linkage import LinkageOptions, linkage

_MAX_MATRIX_ROWS = 20_000


def ours(data, method):
    return (
        diana(data, DianaOptions()).linkage if method == "diana" else linkage(data, LinkageOptions(method))
    )[:, 2]


def peer_linkage(rows, module, call, method):
    return to_numpy(getattr(importlib.import_module(module), call)(rows, method=method))[:, 2]


def quitefastmst(rows):
    return importlib.import_module("quitefastmst").mst_euclid(rows)[0]


def quality(rows, heights):
    return {"heights": float(heights.sum(dtype="float64"))}


def workload(name, table, contenders):
    return Workload(name, str(table), table.rows, contenders, quality)


def on_the_cpu(method, table, name=None):
    peer, contenders = partial(on_host, peer_linkage, method=method), {OURS: on_cpu(ours, method=method)}
    if table.n <= _MAX_MATRIX_ROWS and method != "diana":
        contenders["SciPy"] = peer(module="scipy.cluster.hierarchy", call="linkage")
        contenders["fastcluster"] = peer(module="fastcluster", call="linkage")
    if method in ("ward", "centroid", "median") or (method == "single" and table.n <= _MAX_MATRIX_ROWS):
        contenders["fastcluster, no matrix"] = peer(module="fastcluster", call="linkage_vector")
    if method == "single":
        contenders["quitefastmst"] = on_host(quitefastmst)
    return workload(name or f"tree/{method}-{table.tag}", table, contenders)


def on_the_gpu(method, n):
    contenders = {
        OURS: on_gpu(ours, method=method),
        OURS_COLD: on_gpu(ours, resident=False, method=method),
        "cuhc": on_host(peer_linkage, module="cuhc", call="linkage", method=method),
    }
    return workload(f"tree-{method}", Table(n, 32, "float32"), contenders)


_METHODS = ["ward", "average", "complete", "weighted", "centroid", "median"]
_SHAPES = [
    Table(200, 4),
    Table(1_009, 1024, "float32"),
    digits(),
    Table(3_001, 2, source="chain"),
    Table(4_001, 2, source="grid"),
]
CPU = [
    *(on_the_cpu(method, Table(10_000, 10), f"tree-{method}") for method in [*_METHODS, "diana"]),
    on_the_cpu("single", Table(100_000, 3), "tree-single"),
    *(on_the_cpu(method, table) for method in ("single", "ward", "average", "centroid") for table in _SHAPES),
    on_the_cpu("complete", Table(503, 13)),
    on_the_cpu("single", Table(1_000_003, 2)),
    on_the_cpu("single", Table(15_013, 17)),
    on_the_cpu("single", pixels()),
    on_the_cpu("ward", Table(40_009, 5)),
    on_the_cpu("ward", sentences(3_000)),
]
GPU = [on_the_gpu("ward", 100_000), on_the_gpu("average", 20_000)]
