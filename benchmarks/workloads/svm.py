"""Support vector machines at our defaults, which the peers are given too. The last column is the class."""

import importlib
from functools import partial

import numpy as np

from benchmarks.contenders import on_host, to_numpy
from benchmarks.data import Table, overlapping_clusters
from benchmarks.harness import OURS, Workload
from gpu_kernels import Matrix, open_cpu
from gpu_kernels.algorithms.svm import SvmOptions, svm

_CLUSTERS_PER_CLASS = 20
_CPU_PEERS = {"scikit-learn": "sklearn.svm", "sklearnex": "sklearnex.svm"}


def labelled_clusters(n, d, n_classes, dtype):
    classes = [
        overlapping_clusters(n // n_classes, d, _CLUSTERS_PER_CLASS, dtype, seed) for seed in range(n_classes)
    ]
    table = np.vstack([np.c_[rows, np.full(len(rows), code, dtype)] for code, rows in enumerate(classes)])
    return np.random.default_rng(0).permutation(table)


def open_gpu():
    from gpu_kernels.backends.cuda import open_cuda

    return open_cuda()


def ours(open_backend, kernel):
    """From host memory each time. It also predicts every row, which the peers' `fit` does not."""

    def set_up(table):
        backend, rows, classes = open_backend(), table[:, :-1], table[:, -1].astype(int)
        return lambda: svm(Matrix(rows, backend), SvmOptions(classes, kernel)).model.weights

    return set_up


def peer(table, module, kernel):
    rows = table[:, :-1] - table[:, :-1].mean(axis=0)  # Their default gamma is ours on centred columns.
    return importlib.import_module(module).SVC(kernel=kernel, coef0=1).fit(rows, table[:, -1]).dual_coef_.T


def quality(table, weights):
    weights = to_numpy(weights)
    return {"support rows": len(weights), "sum of alphas": float(np.abs(weights).sum(dtype=np.float64))}


def workload(name, n, d, open_backend, peers, kernel="rbf", n_classes=2, dtype="float64"):
    contenders = {label: on_host(peer, module=module, kernel=kernel) for label, module in peers.items()}
    title = f"{Table(n, d, dtype)}, {kernel} kernel, {n_classes} classes"
    data = partial(labelled_clusters, n, d, n_classes, dtype)
    return Workload(name, title, data, {OURS: ours(open_backend, kernel), **contenders}, quality)


CPU = [
    workload("svm", 15_000, 20, open_cpu, _CPU_PEERS),
    workload("svm-wide-f32", 6_002, 301, open_cpu, _CPU_PEERS, dtype="float32"),
    workload("svm-classes", 10_003, 13, open_cpu, _CPU_PEERS, n_classes=7),
    workload("svm-linear", 10_006, 11, open_cpu, _CPU_PEERS, kernel="linear"),
    workload("svm/200x4", 200, 4, open_cpu, _CPU_PEERS),
    workload("svm/1510x64-classes", 1_510, 64, open_cpu, _CPU_PEERS, n_classes=10),
    workload("svm/20002x2", 20_002, 2, open_cpu, _CPU_PEERS),
    workload("svm/2002x1024", 2_002, 1024, open_cpu, _CPU_PEERS),
    workload("svm/5002x23-poly", 5_002, 23, open_cpu, _CPU_PEERS, kernel="poly"),
]
GPU = [workload("svm", 100_000, 20, open_gpu, {"cuML": "cuml.svm"}, dtype="float32")]
