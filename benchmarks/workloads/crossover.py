"""Where the GPU, with its copies, overtakes the CPU. These rows set the threshold of `device: auto`."""

from functools import partial

from benchmarks.contenders import on_cpu, on_gpu
from benchmarks.data import Table
from benchmarks.harness import OURS, Workload
from gpu_kernels import (
    GmmOptions,
    HdbscanOptions,
    KMeansOptions,
    LinkageOptions,
    gmm,
    hdbscan,
    kmeans,
    linkage,
)

K = 16
_FITS = {
    "kmeans": (lambda data: kmeans(data, KMeansOptions(K)).objective, [3_000, 30_000, 300_000]),
    "gmm": (lambda data: gmm(data, GmmOptions(K)).log_likelihood, [3_000, 30_000, 300_000]),
    "ward": (lambda data: linkage(data, LinkageOptions("ward"))[:, 2].sum(), [1_000, 5_000, 25_000]),
    "average": (lambda data: linkage(data, LinkageOptions("average"))[:, 2].sum(), [1_000, 3_000, 10_000]),
    "hdbscan": (lambda data: hdbscan(data, HdbscanOptions(50, 10)).labels.max(), [1_000, 5_000, 25_000]),
}


def workload(name, fit, table):
    contenders = {OURS: on_gpu(fit, resident=False), "the CPU backend": on_cpu(fit)}
    return Workload(
        f"crossover/{name}-{table.tag}",
        f"{table}, {name}",
        partial(table.rows, K),
        contenders,
        lambda rows, answer: {"answer": float(answer)},
    )


CPU = []
GPU = [workload(name, fit, Table(n, 16, "float32")) for name, (fit, sizes) in _FITS.items() for n in sizes]
