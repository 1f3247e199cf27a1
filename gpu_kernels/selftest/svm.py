"""Checks of the support vector machine and of LVQ."""

import numpy as np

from gpu_kernels.algorithms.lvq import LvqOptions, lvq
from gpu_kernels.algorithms.svm import SvmOptions, predict_svm, svm
from gpu_kernels.common import no_progress
from gpu_kernels.interface import Backend
from gpu_kernels.interface.svm import KernelName, SvmKernel
from gpu_kernels.matrix import Matrix
from gpu_kernels.selftest.tools import Check, gaps_between, require_close, sample_rows


def _check_svm(backend: Backend, kernel: KernelName, penalty: float) -> None:
    rows, classes = sample_rows(70, 3, np.float64), np.arange(70) % 2
    model = svm(Matrix(rows, backend), SvmOptions(classes, kernel, penalty, tol=1e-5)).model
    squares = np.square(gaps_between(rows, model.vectors)).sum(axis=2)
    values = np.exp(-model.gamma * squares) if kernel == "rbf" else rows @ model.vectors.T
    expected = values @ model.weights[:, 0] + model.b
    found = predict_svm(Matrix(rows, backend), model).decision_values
    require_close(backend, "SVM decision", found, expected)
    # At the optimum, the primal and dual objectives meet.
    squared_norm = model.weights[:, 0] @ predict_svm(Matrix(model.vectors, backend), model).decision_values
    slack = np.maximum(1 - (2 * classes - 1) * expected, 0).sum()
    require_close(backend, "SVM objective", squared_norm + penalty * slack, np.abs(model.weights).sum())


def _check_kept_values(backend: Backend) -> None:
    rows, kernel, some = sample_rows(6, 512, np.float64), SvmKernel("rbf", 1e-4), np.array([1, 4])
    expected = np.exp(-kernel.gamma * np.square(gaps_between(rows, rows)).sum(axis=2))
    machine = backend.load(rows).svm()
    sums = machine.own_sums(kernel, some, np.ones(2), no_progress)
    require_close(backend, "sum of kernel values", sums, expected[some].sum(axis=0))
    require_close(backend, "kernel matrix", machine.gram(kernel, np.arange(6)), expected)


def _check_lvq(backend: Backend) -> None:
    rows = sample_rows(70, 3, np.float64)
    fit = lvq(Matrix(rows, backend), LvqOptions((rows[:, 0] > 3).astype(int), 4))
    costs = np.square(gaps_between(rows, fit.model.centers)).sum(axis=2)
    require_close(backend, "LVQ assignment", costs[np.arange(len(rows)), fit.labels], costs.min(axis=1))


CHECKS: dict[str, Check] = {
    "SVM": lambda backend: _check_svm(backend, "rbf", 1),
    "linear SVM": lambda backend: _check_svm(backend, "linear", 1000),  # hard enough to need pivoting
    "wide SVM": _check_kept_values,
    "LVQ": _check_lvq,
}
