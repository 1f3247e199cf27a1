"""Gaussian mixtures, from equal weights, the first rows and unit covariances.

Every contender returns its weights, means and covariances.
"""

from functools import partial

import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.mixture import GaussianMixture

from benchmarks.contenders import on_cpu, on_gpu, on_host, on_torch, to_numpy
from benchmarks.data import overlapping_clusters
from benchmarks.harness import OURS, OURS_COLD, Workload
from gpu_kernels import GmmOptions, GmmStart, gmm

STEPS = 20
RIDGE = 1e-6
_SCORED_ROWS = 50_000


def unit_covariances(kind, k, d):
    return np.tile(np.eye(d), (k, 1, 1)) if kind == "full" else np.ones((k, d))


def ours(data, k, kind):
    start = GmmStart(data.rows[:k], covariances=unit_covariances(kind, k, data.n_features))
    model = gmm(data, GmmOptions(k, kind, start, max_iter=STEPS, tol=0, regularization=RIDGE)).model
    return model.weights, model.means, model.covariances


def scikit_learn(rows, k, kind):
    model = GaussianMixture(
        k,
        covariance_type=kind,
        max_iter=STEPS,
        tol=0,
        reg_covar=RIDGE,
        init_params="random_from_data",
        weights_init=np.full(k, 1 / k),
        means_init=rows[:k],
        precisions_init=unit_covariances(kind, k, rows.shape[1]),
    ).fit(rows)
    return model.weights_, model.means_, model.covariances_


def rapids_singlecell(tensor, k, kind):
    """It updates the parameters in place."""
    import cupy
    from rapids_singlecell.squidpy_gpu._gmm import _run_em

    rows = cupy.asarray(tensor)
    start = np.full(k, 1 / k), rows[:k], unit_covariances(kind, k, rows.shape[1])
    parameters = [cupy.array(part, rows.dtype) for part in start]
    _run_em(rows, *parameters, max_iter=STEPS, tol=0.0, reg_covar=RIDGE)
    return parameters


def torchgmm(tensor, k, kind):
    """It takes only the means of the start."""
    from torchgmm.bayes import GaussianMixture

    trainer = {"max_epochs": STEPS, "accelerator": "gpu", "devices": 1, "enable_progress_bar": False}
    settings = {"convergence_tolerance": 0.0, "covariance_regularization": RIDGE, "trainer_params": trainer}
    model = GaussianMixture(k, covariance_type=kind, init_means=tensor[:k], **settings).fit(tensor).model_
    return model.component_probs, model.means, model.covariances


def quality(rows, result):
    rows = rows[:_SCORED_ROWS].astype(np.float64)
    components = zip(*(to_numpy(part).astype(np.float64) for part in result), strict=True)
    logs = [
        np.log(weight) + multivariate_normal(mean, covariance, allow_singular=True).logpdf(rows)
        for weight, mean, covariance in components
    ]
    return {"log-likelihood": float(logsumexp(logs, axis=0).mean())}


def workload(name, n, d, k, kind, dtype, contenders):
    return Workload(
        name,
        f"{n:,} x {d} {dtype}, k={k}, {kind} covariances, {STEPS} steps",
        partial(overlapping_clusters, n, d, k, dtype),
        {label: make(k=k, kind=kind) for label, make in contenders.items()},
        quality,
    )


_ON_CPU = {OURS: partial(on_cpu, ours), "scikit-learn": partial(on_host, scikit_learn)}
CPU = [
    workload("gmm-full", 200_000, 16, 16, "full", "float64", _ON_CPU),
    workload("gmm-diag", 200_000, 16, 16, "diag", "float64", _ON_CPU),
    workload("gmm-ragged", 30_011, 83, 7, "full", "float32", _ON_CPU),
]

_ON_GPU = {
    OURS: partial(on_gpu, ours),
    OURS_COLD: partial(on_gpu, ours, resident=False),
    "rapids-singlecell": partial(on_torch, rapids_singlecell),
    "torchgmm": partial(on_torch, torchgmm),
}
GPU = [
    workload("gmm-low", 1_000_000, 16, 32, "full", "float32", _ON_GPU),
    workload("gmm-mid", 1_000_000, 64, 64, "full", "float32", _ON_GPU),
]
