"""Gaussian mixtures, from equal weights, the first rows and unit covariances, or with every default.

Every contender returns its weights, means and covariances.
"""

from functools import partial

import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.mixture import GaussianMixture

from benchmarks.contenders import on_cpu, on_gpu, on_host, on_torch, to_numpy
from benchmarks.data import Table, digits, sentences
from benchmarks.harness import OURS, OURS_COLD, Workload
from gpu_kernels import GmmOptions, GmmStart, gmm

STEPS = 20
RIDGE = 1e-6
_SCORED_ROWS = 50_000


def unit_covariances(kind, k, d):
    if kind in ("full", "tied"):
        return np.tile(np.eye(d), (k, 1, 1) if kind == "full" else 1)
    return np.ones((k, d) if kind == "diag" else k)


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


def ours_by_default(data, k, kind):
    model = gmm(data, GmmOptions(k, kind)).model
    return model.weights, model.means, model.covariances


def scikit_learn_by_default(rows, k, kind):
    model = GaussianMixture(k, covariance_type=kind, random_state=0).fit(rows)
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


def quality(rows, result, kind):
    rows = rows[:_SCORED_ROWS].astype(np.float64)
    weights, means, covariances = (to_numpy(part).astype(np.float64) for part in result)
    components = zip(
        weights, means, [covariances] * len(means) if kind == "tied" else covariances, strict=True
    )
    logs = [
        np.log(weight) + multivariate_normal(mean, covariance, allow_singular=True).logpdf(rows)
        for weight, mean, covariance in components
    ]
    return {"log-likelihood": float(logsumexp(logs, axis=0).mean())}


def workload(table, k, kind, contenders, name=None, how=f"{STEPS} steps"):
    return Workload(
        name or f"gmm/{kind}-{table.tag}-k{k}",
        f"{table}, k={k}, {kind}, {how}",
        partial(table.rows, k),
        {label: make(k=k, kind=kind) for label, make in contenders.items()},
        partial(quality, kind=kind),
    )


_ON_CPU = {OURS: partial(on_cpu, ours), "scikit-learn": partial(on_host, scikit_learn)}
_BY_DEFAULT = {
    OURS: partial(on_cpu, ours_by_default),
    "scikit-learn": partial(on_host, scikit_learn_by_default),
}
CPU = [
    workload(Table(200_000, 16), 16, "full", _ON_CPU, "gmm-full"),
    workload(Table(200_000, 16), 16, "diag", _ON_CPU, "gmm-diag"),
    workload(Table(30_011, 83, "float32"), 7, "full", _ON_CPU, "gmm-ragged"),
    *(workload(Table(200, 4), 3, kind, _ON_CPU) for kind in ("full", "diag")),
    *(workload(Table(30_011, 11), 9, kind, _ON_CPU) for kind in ("tied", "spherical")),
    workload(Table(1_000_003, 2), 2, "full", _ON_CPU),
    workload(Table(4_001, 301), 3, "full", _ON_CPU),
    workload(Table(4_001, 301), 12, "tied", _ON_CPU),
    workload(Table(10_007, 1024, "float32"), 5, "diag", _ON_CPU),
    workload(Table(20_011, 5), 257, "diag", _ON_CPU),
    workload(digits(), 10, "full", _ON_CPU),
    workload(sentences(), 30, "diag", _ON_CPU),
    workload(Table(200_000, 16), 16, "full", _BY_DEFAULT, "gmm/default-200000x16-f64-k16", "default fit"),
]

_ON_GPU = {
    OURS: partial(on_gpu, ours),
    OURS_COLD: partial(on_gpu, ours, resident=False),
    "rapids-singlecell": partial(on_torch, rapids_singlecell),
    "torchgmm": partial(on_torch, torchgmm),
}
GPU = [
    workload(Table(1_000_000, 16, "float32"), 32, "full", _ON_GPU, "gmm-low"),
    workload(Table(1_000_000, 64, "float32"), 64, "full", _ON_GPU, "gmm-mid"),
]
