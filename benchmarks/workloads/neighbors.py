"""DBSCAN, HDBSCAN and the kNN classifier."""

from importlib import import_module

import numpy as np

from benchmarks.contenders import on_cpu, on_gpu, on_host, on_torch, to_numpy
from benchmarks.data import Table, digits, pixels, sentences
from benchmarks.harness import OURS, OURS_COLD, Workload
from gpu_kernels import Matrix
from gpu_kernels.algorithms.dbscan import DbscanOptions, dbscan
from gpu_kernels.algorithms.hdbscan import HdbscanOptions, hdbscan
from gpu_kernels.algorithms.knn import KnnOptions, predict_knn

MIN_SAMPLES, MIN_CLUSTER_SIZE, K = 10, 50, 5
_TORCH_TILE_ROWS = 1024
# Past these, a peer takes minutes.
_MAX_GRID_COLUMNS, _MAX_ESTIMATOR_ROWS = 7, 50_000
_MAX_EXACT_HDBSCAN_COLUMNS = 30  # Past this, fast_hdbscan approximates.


def our_dbscan(data, eps):
    return dbscan(data, DbscanOptions(eps, MIN_SAMPLES)).labels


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
    return hdbscan(
        data, HdbscanOptions(MIN_CLUSTER_SIZE, MIN_SAMPLES + 1)
    ).labels  # Most peers leave the row out.


def estimator_hdbscan(rows, package, min_samples=MIN_SAMPLES):
    model = import_module(package).HDBSCAN(min_cluster_size=MIN_CLUSTER_SIZE, min_samples=min_samples)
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
    return predict_knn(Matrix(training, data.backend), KnnOptions(classes, K), queries)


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


def flash_knn(tensor):
    queries, training, classes = split(tensor)
    nearest = import_module("flashlib").flash_knn(queries, training, K)[1]
    return classes[nearest.long()].sum(dim=1) > K // 2


def clusters_found(rows, labels):
    labels = to_numpy(labels)
    return {"clusters": int(labels.max()) + 1, "noise": float(np.mean(labels < 0))}


def accuracy(rows, predicted):
    queries = split(rows)[0]
    return {"accuracy": float(np.mean(to_numpy(predicted) == (queries[:, 0] > queries[:, 1])))}


def workload(name, table, detail, contenders, quality=clusters_found):
    return Workload(name, f"{table}, {detail}", table.rows, contenders, quality)


def cpu_dbscan(table, eps, name=None):
    contenders = {OURS: on_cpu(our_dbscan, eps=eps)}
    if table.d <= _MAX_GRID_COLUMNS:
        contenders["dbscan"] = on_host(grid_dbscan, eps=eps)
    if table.n <= _MAX_ESTIMATOR_ROWS:
        contenders["sklearnex"] = on_host(estimator_dbscan, eps=eps, package="sklearnex")
        contenders["scikit-learn"] = on_host(estimator_dbscan, eps=eps, package="sklearn")
    return workload(name or f"dbscan/{table.tag}", table, f"eps {eps}", contenders)


def cpu_hdbscan(table, name=None):
    contenders = {OURS: on_cpu(our_hdbscan)}
    if table.d <= _MAX_EXACT_HDBSCAN_COLUMNS:
        contenders["fast_hdbscan"] = on_host(estimator_hdbscan, package="fast_hdbscan")
    if table.n <= _MAX_ESTIMATOR_ROWS // 10:
        contenders["scikit-learn"] = on_host(
            estimator_hdbscan, package="sklearn.cluster", min_samples=MIN_SAMPLES + 1
        )
    return workload(name or f"hdbscan/{table.tag}", table, _HDBSCAN_DETAIL, contenders)


def cpu_knn(table, name=None):
    contenders = {
        OURS: on_cpu(our_knn),
        "sklearnex": on_host(estimator_knn, package="sklearnex"),
        "scikit-learn": on_host(estimator_knn, package="sklearn"),
    }
    if table.d > _MAX_GRID_COLUMNS:  # It tries every pair.
        contenders["faiss"] = on_host(faiss_knn)
    return workload(name or f"knn/{table.tag}", table, _KNN_DETAIL, contenders, accuracy)


def ours_on_gpu(function, **options):
    return {OURS: on_gpu(function, **options), OURS_COLD: on_gpu(function, resident=False, **options)}


_HDBSCAN_DETAIL, _KNN_DETAIL = f"clusters of {MIN_CLUSTER_SIZE}", f"one row in 11 a query, k = {K}"
_GPU_DBSCAN = ours_on_gpu(our_dbscan, eps=0.05) | {"FlashLib": on_torch(flash_dbscan, eps=0.05)}
_GPU_HDBSCAN = ours_on_gpu(our_hdbscan) | {
    "FlashLib": on_torch(flash_hdbscan),
    "cuhc": on_host(estimator_hdbscan, package="cuhc"),
}
_GPU_KNN = {
    OURS: on_gpu(our_knn),  # It uploads on every call.
    "tiled PyTorch": on_torch(torch_knn),
    "FlashLib": on_torch(flash_knn),
}

CPU = [
    cpu_dbscan(Table(500_000, 2), 0.03, "dbscan-2d"),
    cpu_dbscan(Table(50_000, 16), 3.2, "dbscan-16d"),
    cpu_dbscan(Table(200, 2), 1.0),
    cpu_dbscan(Table(5_003, 3), 0.6),
    cpu_dbscan(Table(100_003, 5), 0.6),
    cpu_dbscan(Table(5_000_011, 2), 0.01),
    cpu_dbscan(digits(), 21.5),
    cpu_dbscan(pixels(), 2.5),
    cpu_dbscan(sentences(), 0.8),
    cpu_hdbscan(Table(100_000, 4), "hdbscan"),
    *map(
        cpu_hdbscan,
        [Table(200, 4), Table(500_009, 2), Table(15_013, 17, "float32"), digits(), sentences(2_000)],
    ),
    cpu_knn(Table(110_000, 32), "knn"),
    *map(
        cpu_knn, [Table(200, 4), Table(1_000_003, 3), Table(11_003, 1024, "float32"), digits(), sentences()]
    ),
]
GPU = [
    workload("dbscan-3d", Table(10_000_000, 3, "float32"), "eps 0.05", _GPU_DBSCAN),
    workload("hdbscan", Table(100_000, 8, "float32"), _HDBSCAN_DETAIL, _GPU_HDBSCAN),
    workload("knn", Table(1_100_000, 32, "float32"), _KNN_DETAIL, _GPU_KNN, accuracy),
]
