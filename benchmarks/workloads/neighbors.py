"""DBSCAN, HDBSCAN and the kNN classifier."""

from functools import partial
from importlib import import_module

import numpy as np

from benchmarks.contenders import on_cpu, on_gpu, on_host, on_torch, to_numpy
from benchmarks.data import overlapping_clusters
from benchmarks.harness import OURS, OURS_COLD, Workload
from gpu_kernels import Matrix, Metric
from gpu_kernels.algorithms.dbscan import dbscan
from gpu_kernels.algorithms.hdbscan import hdbscan
from gpu_kernels.algorithms.knn import knn

MIN_SAMPLES, MIN_CLUSTER_SIZE, K = 10, 50, 5
_TORCH_TILE_ROWS = 1024


def our_dbscan(data, eps):
    return dbscan(data, Metric(), eps, MIN_SAMPLES).labels


def estimator_dbscan(rows, eps, package):
    return (
        import_module(f"{package}.cluster").DBSCAN(eps, min_samples=MIN_SAMPLES, n_jobs=-1).fit_predict(rows)
    )


def grid_dbscan(rows, eps):
    return import_module("dbscan").DBSCAN(rows, eps, MIN_SAMPLES)[0]


def flash_dbscan(tensor, eps):
    """It keeps only 32 neighbours of a row, so compare its clusters too."""
    return import_module("flashlib").flash_dbscan(tensor, eps=eps, min_samples=MIN_SAMPLES)


def our_hdbscan(data):
    return hdbscan(data, Metric(), MIN_CLUSTER_SIZE, MIN_SAMPLES + 1).labels  # The peers leave the row out.


def estimator_hdbscan(rows, package):
    model = import_module(package).HDBSCAN(min_cluster_size=MIN_CLUSTER_SIZE, min_samples=MIN_SAMPLES)
    return model.fit_predict(rows)


def flash_hdbscan(tensor):
    options = {"min_cluster_size": MIN_CLUSTER_SIZE, "min_samples": MIN_SAMPLES, "approximate": False}
    return import_module("flashlib").flash_hdbscan(tensor, **options)


def split(rows):
    """The queries, the training rows and their two classes."""
    queries, training = rows[: len(rows) // 11], rows[len(rows) // 11 :]
    return queries, training, (training[:, 0] > training[:, 1]) * 1


def our_knn(data):
    queries, training, classes = split(data.rows)
    return knn(Matrix(training, data.backend), classes, Metric(), K, others=queries)


def estimator_knn(rows, package):
    queries, training, classes = split(rows)
    return (
        import_module(f"{package}.neighbors").KNeighborsClassifier(K).fit(training, classes).predict(queries)
    )


def faiss_knn(rows):
    """Always float32."""
    queries, training, classes = split(rows)
    return classes[import_module("faiss").knn(queries, training, K)[1]].sum(axis=1) > K // 2


def torch_knn(tensor):
    import torch

    queries, training, classes = split(tensor)
    tiles = queries.split(_TORCH_TILE_ROWS)
    nearest = torch.cat([torch.cdist(tile, training).topk(K, largest=False).indices for tile in tiles])
    return classes[nearest].sum(dim=1) > K // 2


def clusters_found(rows, labels):
    labels = to_numpy(labels)
    return {"clusters": int(labels.max()) + 1, "noise": float(np.mean(labels < 0))}


def accuracy(rows, predicted):
    queries = split(rows)[0]
    return {"accuracy": float(np.mean(to_numpy(predicted) == (queries[:, 0] > queries[:, 1])))}


def workload(name, n, d, dtype, detail, contenders, quality=clusters_found):
    data = partial(overlapping_clusters, n, d, 20, dtype)
    return Workload(name, f"{n:,} x {d} {dtype}, {detail}", data, contenders, quality)


def cpu_dbscan(n, d, eps):
    contenders = {OURS: on_cpu(our_dbscan, eps=eps)}
    if d <= 3:  # sklearnex takes minutes on the larger table.
        contenders["dbscan"] = on_host(grid_dbscan, eps=eps)
    else:
        contenders["sklearnex"] = on_host(estimator_dbscan, eps=eps, package="sklearnex")
        contenders["scikit-learn"] = on_host(estimator_dbscan, eps=eps, package="sklearn")
    return workload(f"dbscan-{d}d", n, d, "float64", f"eps {eps}", contenders)


def ours_on_gpu(function, **options):
    return {OURS: on_gpu(function, **options), OURS_COLD: on_gpu(function, resident=False, **options)}


_HDBSCAN_DETAIL, _KNN_DETAIL = f"clusters of {MIN_CLUSTER_SIZE}", f"one row in 11 a query, k = {K}"
_CPU_HDBSCAN = {OURS: on_cpu(our_hdbscan), "fast_hdbscan": on_host(estimator_hdbscan, package="fast_hdbscan")}
_CPU_KNN = {
    OURS: on_cpu(our_knn),
    "sklearnex": on_host(estimator_knn, package="sklearnex"),
    "scikit-learn": on_host(estimator_knn, package="sklearn"),
    "faiss": on_host(faiss_knn),
}
_GPU_DBSCAN = ours_on_gpu(our_dbscan, eps=0.05) | {"FlashLib": on_torch(flash_dbscan, eps=0.05)}
_GPU_HDBSCAN = ours_on_gpu(our_hdbscan) | {
    "FlashLib": on_torch(flash_hdbscan),
    "cuhc": on_host(estimator_hdbscan, package="cuhc"),
}
_GPU_KNN = {OURS: on_gpu(our_knn), "tiled PyTorch": on_torch(torch_knn)}  # Ours uploads on every call.

CPU = [
    cpu_dbscan(500_000, 2, 0.03),
    cpu_dbscan(50_000, 16, 3.2),
    workload("hdbscan", 100_000, 4, "float64", _HDBSCAN_DETAIL, _CPU_HDBSCAN),
    workload("knn", 110_000, 32, "float64", _KNN_DETAIL, _CPU_KNN, accuracy),
]
GPU = [
    workload("dbscan-3d", 10_000_000, 3, "float32", "eps 0.05", _GPU_DBSCAN),
    workload("hdbscan", 100_000, 8, "float32", _HDBSCAN_DETAIL, _GPU_HDBSCAN),
    workload("knn", 1_100_000, 32, "float32", _KNN_DETAIL, _GPU_KNN, accuracy),
]
