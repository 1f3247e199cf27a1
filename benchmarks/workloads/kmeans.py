"""k-means. Every contender returns its centres, and its labels if it has them."""

import importlib
from bisect import bisect_left
from functools import partial

import numpy as np
from sklearn.metrics import pairwise_distances_argmin_min

from benchmarks.contenders import on_cpu, on_gpu, on_host, on_torch, to_numpy
from benchmarks.data import Table, digits, overlapping_clusters, pixels, sentences
from benchmarks.harness import OURS, OURS_COLD, Workload
from gpu_kernels import KMeansOptions, kmeans

STEPS = 20
CLOSE_ENOUGH = 1.001
_MAX_STEPS = 127
_MAX_SCORED_PRODUCTS = 4e10  # Past this, quality is measured on the leading rows.


def ours(data, k, given=True, **options):
    settings = {"init": data.rows[:k], "max_iter": STEPS, "tol": 0} if given else {}
    fit = kmeans(data, KMeansOptions(k, **settings | options))
    return fit.model.centers, fit.labels


def scikit_learn(rows, k, given=True, package="sklearn", **options):
    settings = {"init": rows[:k], "max_iter": STEPS, "tol": 0} if given else {"random_state": 0}
    model = importlib.import_module(f"{package}.cluster").KMeans(k, n_init=1, **settings, **options).fit(rows)
    return model.cluster_centers_, model.labels_


def bkmeans(rows, k, given=False):
    """Fritzke's breathing k-means, which always draws its own start."""
    from bkmeans import BKMeans

    return BKMeans(n_clusters=k, random_state=0).fit(rows).cluster_centers_, None


def faiss(rows, k, given=True):
    """It always computes in float32. Its own fit is 25 steps from random rows."""
    from faiss import Kmeans

    every_row = {"max_points_per_centroid": len(rows), "min_points_per_centroid": 1}
    model = Kmeans(rows.shape[1], k, **every_row, **({"niter": STEPS} if given else {}))
    model.train(rows, init_centroids=rows[:k].astype(np.float32) if given else None)
    return model.centroids, None


def superkmeans(rows, k, given=True):
    """Approximate, in float32, and always from its own start."""
    from superkmeans import SuperKMeans

    every_row = {"sampling_fraction": 1.0, "max_points_per_cluster": len(rows), "hierarchical": False}
    model = SuperKMeans(k, rows.shape[1], iters=STEPS, early_termination=not given, **every_row)
    return model.train(rows.astype(np.float32, copy=False)), None


def flashlib(tensor, k, start=0):
    from flashlib import flash_kmeans

    centers = tensor[start : start + k].clone()  # It overwrites its start.
    labels, centers, _ = flash_kmeans(
        tensor, k, max_iters=STEPS, tol=0.0, init_centroids=centers, backend="triton"
    )
    return centers, labels


def cuml(tensor, k):
    import cupy
    from cuml.cluster import KMeans

    rows = cupy.asarray(tensor)
    model = KMeans(n_clusters=k, init=rows[:k], n_init=1, max_iter=STEPS, tol=1e-30).fit(rows)
    return model.cluster_centers_, model.labels_


def flashlib_restarts(tensor, k, n_init):
    """It returns no objective, so the choice among its runs is left out of its time."""
    return [flashlib(tensor, k, start=run * k) for run in range(n_init)][-1]


def quality(rows, result):
    """The mean cost, and the share of labels that float64 would give for the same centres."""
    centers = to_numpy(result[0]).astype(np.float64).reshape(-1, rows.shape[1])
    rows = rows[: int(_MAX_SCORED_PRODUCTS / centers.size)].astype(np.float64)
    nearest, distances = pairwise_distances_argmin_min(rows, centers)
    measures = {"objective": float(np.mean(distances**2))}
    if result[1] is not None:
        measures["agreement"] = float(np.mean(to_numpy(result[1]).ravel()[: len(rows)] == nearest))
    return measures


def just_enough(rows, target, k):
    """The least work of ours that comes within 0.1% of a peer's objective.

    It tries the workload's start, then k-means++, then that refined, and takes the fewest steps with the
    first that gets there.
    """

    def call(start, steps):
        return on_cpu(ours, k=k, max_iter=steps, **start)(rows)

    def is_enough(start, steps):
        return quality(rows, call(start, steps)())["objective"] <= CLOSE_ENOUGH * target["objective"]

    for start in [{"given": True}, {"given": False, "refine": False, "n_init": 1}, {"given": False}]:
        if is_enough(start, _MAX_STEPS):
            return call(start, bisect_left(range(_MAX_STEPS), True, key=partial(is_enough, start)))
    raise ValueError("not reached by the default fit")


def cpu_workload(table, k, name=None, given=True, peers=None):
    """Without a given start, each contender makes its default fit, whatever objective that reaches.

    Only the headline workloads race superkmeans, since finding an equal objective takes many fits.
    """
    shape = {"k": k, "given": given}
    contenders = {
        "scikit-learn": on_host(scikit_learn, **shape),
        "scikit-learn, Elkan": on_host(scikit_learn, algorithm="elkan", **shape),
        "sklearnex": on_host(scikit_learn, package="sklearnex", **shape),
        "faiss": on_host(faiss, **shape),
        "superkmeans": on_host(superkmeans, **shape),
    }
    peers = peers or [peer for peer in contenders if name or peer != "superkmeans"]
    contenders["bkmeans"] = on_host(bkmeans, **shape)
    return Workload(
        name or f"kmeans/{'' if given else 'fit-'}{table.tag}-k{k}",
        f"{table}, k={k}, {f'{STEPS} steps' if given else 'default fit'}",
        partial(table.rows, k),
        {OURS: on_cpu(ours, **shape)} | {peer: contenders[peer] for peer in peers},
        quality,
        unlike=frozenset({"superkmeans"} if given else ()),
        match=partial(just_enough, k=k),
    )


def gpu_workload(name, n, d, k, dtype="float32"):
    contenders = {
        OURS: on_gpu(ours, k=k),
        OURS_COLD: on_gpu(ours, k=k, resident=False),
        "FlashLib": on_torch(flashlib, k=k),
        "cuML": on_torch(cuml, k=k),
    }
    table = Table(n, d, dtype)
    return Workload(name, f"{table}, k={k}, {STEPS} steps", partial(table.rows, k), contenders, quality)


_LEAN = ["scikit-learn", "sklearnex", "faiss"]  # Elkan's n × k bounds would take gigabytes.
_FOR_QUALITY = ["scikit-learn", "bkmeans"]
CPU = [
    cpu_workload(Table(1_000_000, 8), 16, "kmeans-low"),
    cpu_workload(Table(1_000_000, 8, "float32"), 16, "kmeans-low-f32"),
    cpu_workload(Table(200_000, 64), 256, "kmeans-mid"),
    cpu_workload(Table(200_000, 64, "float32"), 256, "kmeans-mid-f32"),
    cpu_workload(Table(50_000, 768, "float32"), 512, "kmeans-wide"),
    cpu_workload(Table(123_457, 37, "float32"), 91, "kmeans-ragged"),
    cpu_workload(Table(200_000, 32), 64, "kmeans-fit", given=False),
    cpu_workload(Table(100_000, 2, source="lattice"), 100, "kmeans-quality", given=False, peers=_FOR_QUALITY),
    cpu_workload(Table(200, 4), 3),
    cpu_workload(Table(3_001, 13), 7),
    cpu_workload(Table(20_011, 2), 5),
    cpu_workload(Table(300_007, 2, "float32"), 2),
    cpu_workload(Table(10_007, 1024, "float32"), 2),
    cpu_workload(Table(20_011, 301), 11),
    cpu_workload(Table(503, 1024), 37),
    cpu_workload(Table(50, 20_000), 4),
    cpu_workload(Table(60_013, 19, "float32"), 4096, peers=_LEAN),
    cpu_workload(Table(10_000_019, 8, "float32"), 16, peers=_LEAN),
    cpu_workload(digits(), 10),
    cpu_workload(pixels(dtype="float32"), 64),
    cpu_workload(sentences(), 100),
    cpu_workload(digits(), 10, given=False, peers=_FOR_QUALITY),
    cpu_workload(pixels(), 16, given=False, peers=_FOR_QUALITY),
    cpu_workload(sentences(), 50, given=False, peers=[*_FOR_QUALITY, "faiss"]),
]

_RESTARTS = {"k": 16, "n_init": 10}
GPU = [
    gpu_workload("kmeans-low", 10_000_000, 8, 16),
    gpu_workload("kmeans-mid", 1_000_000, 128, 1024),
    gpu_workload("kmeans-mid-f16", 1_000_000, 128, 1024, "float16"),
    gpu_workload("kmeans-wide", 1_000_000, 768, 4096),
    Workload(
        "kmeans-restarts",
        f"1,000,000 × 16 f32, k=16, 10 restarts of {STEPS} steps",
        partial(overlapping_clusters, 1_000_000, 16, 16, "float32"),
        {
            OURS: on_gpu(ours, init="sample", refine=False, **_RESTARTS),
            OURS_COLD: on_gpu(ours, init="sample", refine=False, resident=False, **_RESTARTS),
            "FlashLib": on_torch(flashlib_restarts, **_RESTARTS),
        },
        quality,
    ),
]
