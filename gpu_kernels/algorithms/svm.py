"""Soft-margin support vector machines, one against one, with scikit-learn's layouts.

Pairs of classes come in the order (0, 1), (0, 2), …, (1, 2), …. A pair's decision value is positive for its
first class; but with only two classes it is a vector, positive for the second.
"""

import math
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple, get_args

import numpy as np

from gpu_kernels.algorithms.classes import checked_classes
from gpu_kernels.algorithms.driver import Cost, Shape
from gpu_kernels.algorithms.outliers import inlier_moments
from gpu_kernels.algorithms.pair_costs import MAX_TILE_BYTES
from gpu_kernels.algorithms.svm_dual import KERNEL_VALUE_WORK, DualSolver, Solution, collapse, solver_cost
from gpu_kernels.common import (
    Array,
    InputError,
    Progress,
    central_row,
    no_progress,
    progress_of_part,
    require_count,
    require_one_of,
)
from gpu_kernels.interface import Points
from gpu_kernels.interface.svm import KernelName, SvmKernel
from gpu_kernels.matrix import MIN_SPREAD, Matrix

# Each pair of classes is a fit of its own, and a column of decision values.
MAX_CLASSES = 256
MAX_DEGREE = 100
# Products of C and kernel values, and the squares of their sums, must stay in range.
_MAX_PENALTY = 1e30
_MAX_KERNEL_VALUE = 1e100
_POLY_RADIUS = 10  # in root-mean-square distances from the mean
# The step limit for one pair of classes. It ends the fits that unscaled columns or a huge C make hopeless.
_MIN_STEP_LIMIT = 50_000_000
_STEPS_PER_ROW = 2_000


@dataclass(frozen=True)
class SvmOptions:
    """The options of `svm`.

    Parameters
    ----------
    classes : ndarray of int
        A code from 0 for each row.
    kernel : {"rbf", "linear", "poly"}, default "rbf"
    C : float, default 1
        The penalty for a row inside the margin.
    gamma : float, optional
        For rbf and poly. By default 1 / the sum of the columns' variances, outliers aside; poly then
        centres the rows too.
    degree : int, default 3
        For poly.
    tol : float, default 0.001
        The violation of the optimality conditions at which the fit stops.
    """

    classes: Array
    kernel: KernelName = "rbf"
    C: float = 1.0
    gamma: float | None = None
    degree: int = 3
    tol: float = 1e-3

    def __post_init__(self) -> None:
        require_one_of("kernel", self.kernel, get_args(KernelName))
        if not 0 < self.C <= _MAX_PENALTY:
            raise InputError("invalid_c", f"C is {self.C}; it must be positive and at most {_MAX_PENALTY:g}.")
        if self.gamma is not None and not 0 < self.gamma < math.inf:
            raise InputError("invalid_gamma", f"gamma is {self.gamma}; it must be positive and finite.")
        require_count("degree", self.degree, 1)
        if self.degree > MAX_DEGREE:
            raise InputError("invalid_degree", f"degree is {self.degree}; it must be at most {MAX_DEGREE}.")
        if not 0 < self.tol <= 1:
            raise InputError("invalid_tol", f"tol is {self.tol}; it must be positive and at most 1.")

    def cost(self, shape: Shape) -> Cost:
        """The memory allows for every row to be a support vector, and the work for a sixth of them."""
        n_rows, n_features, _ = shape
        sizes = np.sort(np.unique(self.classes, return_counts=True)[1])
        n_classes, n_pairs = len(sizes), math.comb(len(sizes), 2)
        largest_pair = shape._replace(n_rows=int(sizes[-2:].sum()))
        usual = solver_cost(shape._replace(n_rows=2 * n_rows // n_classes), self.kernel)
        training = Cost(
            solver_cost(largest_pair, self.kernel).memory, 0, n_pairs * usual.work, n_pairs * usual.steps
        )
        model = Cost(
            8 * (shape.n_cells + n_rows * n_classes + 2 * n_pairs * n_features * (self.kernel == "linear"))
        )
        deciding = model + predict_svm_cost(shape, n_rows // 6, n_classes, self.kernel)
        held = 8 * n_rows * (n_classes + 4) + 8 * shape.n_cells * (self.kernel == "poly")
        return training.then(deciding) + Cost(held)


@dataclass(frozen=True)
class SvmModel:
    """All that `predict_svm` needs."""

    kernel: KernelName
    gamma: float
    degree: int
    classes: Array  # the codes that were seen, ascending
    n_support: Array  # for each class
    vectors: Array  # float64 (m, d): the support rows, class by class
    weights: Array  # (m, classes − 1): each vector's signed α against every other class in turn
    b: Array  # (pairs,)
    w: Array  # (pairs, d) under the linear kernel; otherwise (0, d)
    # The `Centering` that `vectors` went through, if any.
    origin: Array = field(default_factory=lambda: np.empty(0))
    radius: float = math.inf


class Centering(NamedTuple):
    """Turns the kernel (gamma x·y)^degree into (gamma (x − origin)·(y − origin) + 1)^degree.

    The origin makes it ignore a column's offset. Without the 1, an even degree would confuse opposite rows.
    """

    origin: Array
    radius: float  # A row farther from the origin is drawn in to this, or its powers would drown the rest.

    def apply(self, data: Matrix, gamma: float) -> Matrix:
        rows = np.full((data.n_rows, data.n_features + 1), gamma**-0.5)
        gaps = np.subtract(data.points().rows, self.origin, out=rows[:, :-1])
        gaps /= np.maximum(np.sqrt(np.einsum("ij,ij->i", gaps, gaps)) / self.radius, 1)[:, None]
        return Matrix(rows, data.backend)


@dataclass(frozen=True)
class SvmPrediction:
    predictions: Array  # class codes, int32 (n,)
    decision_values: Array  # (n,) with two classes, else (n, pairs)


@dataclass(frozen=True)
class SvmFit:
    model: SvmModel
    predictions: Array
    decision_values: Array
    support_rows: Array  # ascending
    n_iter: int  # the work done over all pairs, in SMO steps
    converged: bool  # False if some pair ran out of steps or digits: standardise the columns, or lower C


def predict_svm_cost(shape: Shape, n_vectors: int, n_classes: int, kernel: KernelName) -> Cost:
    """Beyond the model."""
    (n_rows, n_features, _), n_pairs = shape, math.comb(n_classes, 2)
    n_copies = 2 if kernel == "poly" else 1  # in tiles, and centred
    memory = 8 * n_rows * (n_copies * n_features + n_pairs + 3 * n_classes) + 2 * MAX_TILE_BYTES * n_features
    n_products = n_pairs if kernel == "linear" else n_vectors
    work = n_rows * (n_products * (KERNEL_VALUE_WORK + n_features + n_classes) + 100 * (n_pairs + n_features))
    return Cost(memory, work=work, steps=3 * n_classes)


def svm(data: Matrix, options: SvmOptions, progress: Progress = no_progress) -> SvmFit:
    """Separate each pair of classes by the widest soft margin.

    Parameters
    ----------
    data : Matrix
    options : SvmOptions
    progress : callable, optional

    Returns
    -------
    SvmFit

    References
    ----------
    Cortes and Vapnik (1995). Support-vector networks. Machine Learning 20.

    Examples
    --------
    >>> svm(Matrix([[0], [1], [8], [9]], open_cpu()), SvmOptions(np.array([0, 0, 1, 1]))).predictions.tolist()
    [0, 0, 1, 1]
    """
    codes, class_of_row = checked_classes(options.classes, data.n_rows)
    if not 2 <= len(codes) <= MAX_CLASSES:
        message = f"An SVM needs from 2 to {MAX_CLASSES} classes; the class column has {len(codes)}."
        raise InputError("invalid_classes", message)
    kernel, centering = _choose_kernel(data.points(), options)
    if centering:
        data = centering.apply(data, kernel.gamma)
    points = data.points()
    _require_kernel_range(kernel, points)
    members = [np.flatnonzero(class_of_row == code) for code in range(len(codes))]
    pairs = list(combinations(range(len(codes)), 2))

    weights, biases, normals = np.zeros((data.n_rows, len(codes) - 1)), [], []
    n_iter, converged = 0, True
    for done, (first, second) in enumerate(pairs):
        report = progress_of_part(progress, done, len(pairs))
        rows = np.concatenate([members[first], members[second]])
        signs = np.where(class_of_row[rows] == (first if len(codes) > 2 else second), 1.0, -1.0)
        solution, normal = _fit_pair(data, rows, signs, kernel, options, report)
        weights[rows, np.where(class_of_row[rows] == first, second - 1, first)] = solution.weights
        biases.append(solution.bias)
        normals.append(normal)
        n_iter, converged = n_iter + solution.n_steps, converged and solution.converged

    support_rows = np.flatnonzero(weights.any(axis=1))
    by_class = support_rows[np.argsort(class_of_row[support_rows], kind="stable")]
    n_support = np.bincount(class_of_row[support_rows], minlength=len(codes))
    support = data.rows[by_class].astype(np.float64, copy=False), weights[by_class]
    planes = np.array(biases), np.concatenate(normals)
    model = SvmModel(*kernel, codes, n_support, *support, *planes, *(centering or ()))

    if len(codes) > 2 or kernel.name == "linear":
        values = _decision_values(points, model, progress)
    else:
        # The solver has them already. Only those that rounding could flip are computed as a prediction's are.
        values = np.empty((data.n_rows, 1))
        values[rows, 0] = solution.decision_values
        if len(close := np.flatnonzero(np.abs(values) <= solution.drift)):
            values[close] = _decision_values(data.backend.load(points.rows[close]), model, progress)
    found = _vote(values, codes)
    return SvmFit(model, found.predictions, found.decision_values, support_rows, n_iter, converged)


def predict_svm(data: Matrix, model: SvmModel, progress: Progress = no_progress) -> SvmPrediction:
    data.require_model_width(len(model.origin) or model.vectors.shape[1])
    if len(model.origin):
        data = Centering(model.origin, model.radius).apply(data, model.gamma)
    _require_kernel_range(SvmKernel(model.kernel, model.gamma, model.degree), data.points())
    return _vote(_decision_values(data.points(), model, progress), model.classes)


def _choose_kernel(points: Points, options: SvmOptions) -> tuple[SvmKernel, Centering | None]:
    if options.kernel == "linear":
        return SvmKernel("linear"), None
    degree = options.degree if options.kernel == "poly" else 1
    if options.gamma is not None:
        return SvmKernel(options.kernel, options.gamma, degree), None
    mean, variance = inlier_moments(points)
    variance = variance if variance > MIN_SPREAD**2 else 1.0
    kernel = SvmKernel(options.kernel, 1 / variance, degree)
    return kernel, Centering(mean, _POLY_RADIUS * math.sqrt(variance)) if kernel.name == "poly" else None


def _require_kernel_range(kernel: SvmKernel, points: Points) -> None:
    reach = np.maximum(-points.summary.low, points.summary.high)
    base = kernel.gamma * float(np.square(reach).sum())
    if kernel.name != "rbf" and base > _MAX_KERNEL_VALUE ** (1 / kernel.degree):
        raise InputError(
            "out_of_range",
            f"The {kernel.name} kernel could pass {_MAX_KERNEL_VALUE:g} on these rows. "
            f"Standardise the columns{', or lower gamma or degree' if kernel.name == 'poly' else ''}.",
        )


def _fit_pair(
    data: Matrix, rows: Array, signs: Array, kernel: SvmKernel, options: SvmOptions, progress: Progress
) -> tuple[Solution, Array]:
    """The solution, and its part of the model's `w`."""
    max_steps = max(_MIN_STEP_LIMIT, _STEPS_PER_ROW * len(rows))
    solver = DualSolver(data.backend, kernel, options.tol, max_steps, progress)
    if kernel.name != "linear":
        return solver.solve(data.rows[rows], signs, options.C), np.empty((0, data.n_features))
    # A shift of the rows changes only the bias, and centred rows' dot products keep their digits.
    centered = data.rows[rows].astype(np.float64, copy=False)
    centered -= (origin := central_row(centered))
    solution = solver.solve(centered, signs, options.C)
    normal, _ = collapse(kernel, centered, solution.weights[:, None])
    return solution._replace(bias=solution.bias - float((normal * origin).sum())), normal


def _decision_values(points: Points, model: SvmModel, progress: Progress) -> Array:
    """(n, pairs)."""
    machine, kernel = points.svm(), SvmKernel(model.kernel, model.gamma, model.degree)
    n_classes, stops = len(model.classes), np.cumsum(model.n_support)
    pair_of = np.zeros((n_classes, n_classes), np.int64)
    pair_of[np.triu_indices(n_classes, 1)] = np.arange(len(model.b))
    pair_of += pair_of.T
    values = np.tile(model.b, (len(points.rows), 1))
    for code in range(n_classes):
        report = progress_of_part(lambda _, done: progress("predict", done), code, n_classes)
        if kernel.name == "linear":
            pairs = pair_of[code, code + 1 :]
            vectors, weights = model.w[pairs], np.eye(len(pairs))
        else:
            # One pass over a class's vectors serves all of its pairs.
            pairs = np.delete(pair_of[code], code)
            own = slice(stops[code] - model.n_support[code], stops[code])
            vectors, weights = model.vectors[own], model.weights[own]
        if len(vectors):
            values[:, pairs] += machine.weighted_sums(kernel, vectors, weights, report)
    return values


def _vote(values: Array, codes: Array) -> SvmPrediction:
    """As in LIBSVM, a value of 0 votes for the later class, and a tie of votes goes to the earliest."""
    if len(codes) == 2:
        return SvmPrediction(codes[(values[:, 0] >= 0).astype(np.intp)], values[:, 0])
    votes, start = np.zeros((len(values), len(codes)), np.int16), 0
    for first in range(len(codes) - 1):
        wins = values[:, start : (start := start + len(codes) - 1 - first)] > 0
        votes[:, first] += wins.sum(axis=1)
        votes[:, first + 1 :] += ~wins
    return SvmPrediction(codes[votes.argmax(axis=1)], values)
