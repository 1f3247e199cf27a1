"""Learning vector quantisation (Kohonen's LVQ1), in Euclidean distance.

Where classes overlap, LVQ1 at a constant rate pushes its prototypes away without end. So the default fit
starts from the class means, and holds the prototypes near their start, and keeps its most accurate epoch.
A stated start, rate or list of rows gives the textbook's steps.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gpu_kernels.algorithms.classes import checked_classes
from gpu_kernels.algorithms.driver import Cost, Shape
from gpu_kernels.algorithms.kmeans import KMeansModel, KMeansOptions, predict_kmeans
from gpu_kernels.algorithms.lvq_starts import class_starts, class_starts_cost
from gpu_kernels.algorithms.numbering import cluster_order
from gpu_kernels.algorithms.outliers import inlier_moments, is_inlier
from gpu_kernels.algorithms.starts import require_enough_rows
from gpu_kernels.common import (
    Array,
    InputError,
    Progress,
    central_row,
    no_progress,
    progress_of_part,
    require_count,
    row_blocks,
)
from gpu_kernels.interface import Points
from gpu_kernels.matrix import MAX_MAGNITUDE, Matrix

DEFAULT_RATE = 0.03
DIVERGED = (
    "Rows of other classes pushed the prototypes away from the data, as LVQ1 does where classes overlap. "
    "Leave out learning_rate, init and order for a fit that stays among the rows, or use fewer epochs."
)
# The default fit's rate × the rows for each prototype is at most this, so large tables take finer steps.
_MAX_SUMMED_RATE = 8
_LAST_RATE_SHARE = 0.03  # That rate falls geometrically to this share.
# The default fit draws spare prototypes toward their class means by these factors, until none does harm.
_SHRINK_FACTORS = (1, 0.5, 0.25, 0.1, 1e-2, 1e-3, 1e-4, 1e-6)
# The rows of one call to the host loop: few enough to stay in cache, and to be done in a moment.
_BATCH_CELLS = 1 << 16
_BATCH_WORK = 1 << 27


@dataclass(frozen=True)
class LvqOptions:
    """The options of `lvq`.

    Parameters
    ----------
    classes : array of shape (n_rows,)
        Each row's integer class code.
    k : int, optional
        The number of prototypes. By default one for each class, or for each of `init`.
    init : array of row numbers, optional
        The rows to start from. Each gives its prototype its class.
    learning_rate : float, optional
        Constant if given.
    epochs : int
    order : {"shuffle", "file"} or array of row numbers
        The rows that make an epoch.
    seed : int
    """

    classes: Array
    k: int | None = None
    init: Sequence[int] | Array | None = None
    learning_rate: float | None = None
    epochs: int = 20
    order: Literal["shuffle", "file"] | Sequence[int] | Array = "shuffle"
    seed: int = 0

    def __post_init__(self) -> None:
        if self.learning_rate is not None and not 0 < self.learning_rate <= 1:
            message = f"learning_rate is {self.learning_rate}; it must be positive and at most 1."
            raise InputError("invalid_learning_rate", message)
        require_count("epochs", self.epochs, 0)
        require_count("seed", self.seed, 0)
        if self.k is not None:
            require_count("k", self.k, 1)
        if isinstance(self.order, str) and self.order not in ("shuffle", "file"):
            raise InputError("invalid_order", f"order is {self.order!r}; give shuffle, file or row numbers.")
        if self.init is not None and self.k not in (None, n_starts := np.size(self.init)):
            raise InputError("invalid_init", f"k is {self.k}, but the start has {n_starts} rows.")

    def cost(self, shape: Shape) -> Cost:
        (n_rows, d, _), sizes = shape, np.unique(self.classes, return_counts=True)[1]
        k = self.k or (len(sizes) if self.init is None else np.size(self.init))
        n_shown = self.epochs * (n_rows if isinstance(self.order, str) else len(self.order))
        # The prototypes in several states, a batch of rows, and the rows' classes and order.
        memory = 96 * k * d + 24 * max(_BATCH_CELLS, d) + 32 * n_rows
        training = Cost(memory, 8 * k * (d + 2), n_shown * (600 + 30 * d + 3 * k * d), 4 + self.epochs)
        labelling = Cost(24 * n_rows).then(predict_lvq_cost(shape, k))
        if self.is_textbook:
            return training + labelling
        n_scored = self.epochs + 5
        scoring = Cost(labelling.memory, work=n_scored * labelling.work, steps=n_scored * labelling.steps)
        sorting = Cost(work=200 * n_rows * n_rows.bit_length())
        return training + sorting + scoring.then(class_starts_cost(shape, sizes, k))

    @property
    def is_textbook(self) -> bool:
        """Whether the fit is plain LVQ1 at a constant rate."""
        return self.init is not None or self.learning_rate is not None or not isinstance(self.order, str)


@dataclass(frozen=True)
class LvqModel:
    """All that `predict_lvq` needs."""

    centers: Array  # the prototypes, float64 (k, d)
    center_classes: Array  # their class codes, int32 (k,)
    tie_order: Array  # a row equally near several prototypes joins the one that comes first here


@dataclass(frozen=True)
class LvqPrediction:
    labels: Array  # the nearest prototype, int32 (n,)
    predictions: Array  # its class code, int32 (n,)


@dataclass(frozen=True)
class LvqFit:
    model: LvqModel
    labels: Array
    predictions: Array
    sizes: Array  # a prototype may end with no rows
    unrepresented: Array  # the codes of the classes that `init` gave no prototype
    diverged: bool  # whether the textbook's steps took a prototype far outside the rows


def lvq(data: Matrix, options: LvqOptions, progress: Progress = no_progress) -> LvqFit:
    """Learn prototypes of known classes, in Euclidean distance.

    Parameters
    ----------
    data : Matrix
    options : LvqOptions
    progress : callable, optional

    Returns
    -------
    LvqFit
        Prototypes follow `init`, otherwise falling size.

    References
    ----------
    Kohonen (1990), The self-organizing map.

    Examples
    --------
    >>> lvq(Matrix([[0], [1], [9]], open_cpu()), LvqOptions(classes=[4, 4, 7])).predictions.tolist()
    [4, 4, 7]
    """
    codes, class_of_row = checked_classes(options.classes, data.n_rows)
    fit = _textbook_fit if options.is_textbook else _default_fit
    centers, own_classes = fit(data, class_of_row, options.k or len(codes), options, progress)

    progress("label", 0.0)
    center_classes = codes[own_classes]
    found = predict_lvq(data, LvqModel(centers, center_classes, np.arange(len(centers))))
    sizes = np.bincount(found.labels, minlength=len(centers))
    order = cluster_order(sizes, given_start=options.init is not None)
    numbering = np.argsort(order).astype(np.int32)
    model = LvqModel(centers[order], center_classes[order], tie_order=numbering)
    unrepresented = np.setdiff1d(codes, center_classes)
    diverged = options.is_textbook and _is_far_outside(centers, data.points())
    return LvqFit(model, numbering[found.labels], found.predictions, sizes[order], unrepresented, diverged)


def predict_lvq(data: Matrix, model: LvqModel) -> LvqPrediction:
    labels = predict_kmeans(data, KMeansModel("sqeuclidean", model.centers, model.tie_order))
    return LvqPrediction(labels, model.center_classes[labels])


def predict_lvq_cost(shape: Shape, k: int) -> Cost:
    return KMeansOptions(k).predict_cost(shape) + Cost(4 * shape.n_rows)


def _textbook_fit(
    data: Matrix, classes: Array, k: int, options: LvqOptions, progress: Progress
) -> tuple[Array, Array]:
    """The prototypes and their classes."""
    rows, rng = data.points().rows, np.random.default_rng(options.seed)
    if options.init is None:
        shuffled = rng.permutation(len(rows))
        starts = shuffled[np.argsort(classes[shuffled], kind="stable")][_apportion(classes, k)]
    else:
        starts = _checked_rows(options.init, len(rows), "init")
    if isinstance(options.order, str):
        order, shuffles = np.arange(len(rows)), options.order == "shuffle"
    else:
        order, shuffles = _checked_rows(options.order, len(rows), "order"), False
    centers, rate = rows[starts].astype(np.float64), float(options.learning_rate or DEFAULT_RATE)
    for epoch in range(options.epochs):
        if shuffles:
            rng.shuffle(order)
        report = progress_of_part(progress, epoch, options.epochs)
        if (moved := _epoch(rows, classes, order, centers, classes[starts], rate, report)) is None:
            raise InputError("diverged", DIVERGED)
        centers = moved
    return centers, classes[starts]


def _default_fit(
    data: Matrix, classes: Array, k: int, options: LvqOptions, progress: Progress
) -> tuple[Array, Array]:
    """The prototypes and their classes. They classify at least as many rows correctly as the class means."""
    rows, rng = data.points().rows, np.random.default_rng(options.seed)
    own_classes = np.sort(classes)[_apportion(classes, k)]
    order = _order_by_value(rows, classes)

    def count_correct(centers: Array) -> int:
        found = predict_lvq(data, LvqModel(centers, own_classes, np.arange(k)))
        return int(np.count_nonzero(found.predictions == classes))

    members = np.split(order, np.cumsum(np.bincount(classes))[:-1])
    start = class_starts(data, members, np.bincount(own_classes), options.seed, progress)
    best = centers = first = max(start.inlier_centers, start.centers, key=count_correct)
    most_correct, first_rate = count_correct(best), min(DEFAULT_RATE, _MAX_SUMMED_RATE * k / len(rows))
    # One step toward or away from a fill value would throw a prototype out of the rows.
    order = order[is_inlier(rows)[order]]
    if options.order == "file":
        order.sort()
    for epoch in range(options.epochs):
        if options.order == "shuffle":
            rng.shuffle(order)
        rate = first_rate * _LAST_RATE_SHARE ** (epoch / options.epochs)
        report = progress_of_part(progress, epoch, options.epochs)
        if (moved := _epoch(rows, classes, order, centers, own_classes, rate, report)) is None:
            break
        centers = start.confine(moved, first)
        if (n_correct := count_correct(centers)) > most_correct:
            best, most_correct = centers, n_correct
    least = count_correct(start.means)
    shrunk = (start.clip(kept * best + (1 - kept) * start.means) for kept in _SHRINK_FACTORS)
    return next((trial for trial in shrunk if count_correct(trial) >= least), start.means), own_classes


def _order_by_value(rows: Array, classes: Array) -> Array:
    """By class, then along one fixed direction, so that the order in which the rows came does not matter."""
    origin, direction = central_row(rows), np.random.default_rng(0).random(rows.shape[1])
    keys = np.concatenate([((rows[block] - origin) * direction).sum(axis=1) for block in row_blocks(rows)])
    return np.asarray(np.lexsort((keys, classes)))


def _epoch(
    rows: Array,
    classes: Array,
    order: Array,
    centers: Array,
    center_classes: Array,
    rate: float,
    progress: Progress,
) -> Array | None:
    """The prototypes after each row in `order` has moved its nearest. None if they overflow."""
    from gpu_kernels.host.lvq import present_rows

    columns = np.array(centers.T, order="C")
    height = max(1, min(_BATCH_CELLS // len(columns), _BATCH_WORK // columns.size))
    for start in range(0, len(order), height):
        progress("train", start / len(order))
        batch = order[start : start + height]
        shown = rows.take(batch, axis=0).astype(np.float64, copy=False)
        present_rows(shown, classes[batch], columns, center_classes, rate)
        if not np.abs(columns).max() <= MAX_MAGNITUDE:
            return None
    return np.ascontiguousarray(columns.T)


def _is_far_outside(centers: Array, points: Points) -> bool:
    """By over half of the rows' root-mean-square radius. A sound fit may pass their range a little."""
    excess = centers - np.clip(centers, points.summary.low, points.summary.high)
    return bool(excess.any() and np.square(excess).sum(axis=1).max() > inlier_moments(points)[1] / 4)


def _apportion(classes: Array, k: int) -> Array:
    """k places among the rows sorted by class: one in each class, and more in proportion to their sizes."""
    require_enough_rows(k, len(classes))
    sizes = np.bincount(classes)
    if k < len(sizes):
        raise InputError("invalid_k", f"k is {k}, but each of the {len(sizes)} classes needs a prototype.")
    # Adams's apportionment: a class's next row is due when its count so far, over its size, is the least.
    count_so_far = np.arange(len(classes)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    due = count_so_far / np.repeat(sizes, sizes)
    return np.sort(np.argsort(due, kind="stable")[:k])


def _checked_rows(numbers: Sequence[int] | Array, n_rows: int, option: str) -> Array:
    rows = np.asarray(numbers)
    if (
        rows.ndim != 1
        or not rows.size
        or rows.dtype.kind not in "iu"
        or rows.min() < 0
        or rows.max() >= n_rows
    ):
        raise InputError(f"invalid_{option}", f"{option} must list row numbers from 0 to {n_rows - 1}.")
    return rows
