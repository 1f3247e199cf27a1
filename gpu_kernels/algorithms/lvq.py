"""Learning vector quantisation (Kohonen's LVQ1), at a constant rate, in Euclidean distance."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gpu_kernels.algorithms.classes import checked_classes
from gpu_kernels.algorithms.kmeans import KMeansModel, predict_kmeans
from gpu_kernels.algorithms.numbering import cluster_order
from gpu_kernels.algorithms.starts import require_enough_rows
from gpu_kernels.common import Array, InputError, Progress, no_progress, padding_bytes
from gpu_kernels.matrix import MAX_MAGNITUDE, Matrix
from gpu_kernels.metrics import Metric

# The rows of one call to the host loop: few enough to stay in cache, and to be done in a moment.
_BATCH_CELLS = 1 << 16
_BATCH_WORK = 1 << 27


@dataclass(frozen=True)
class LvqOptions:
    k: int | None = None  # by default one prototype for each class, or for each of `init`
    init: Sequence[int] | Array | None = None  # the rows to start from; each gives its prototype its class
    learning_rate: float = 0.03
    epochs: int = 20
    order: Literal["shuffle", "file"] | Sequence[int] | Array = "shuffle"  # or the rows that make an epoch
    seed: int = 0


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


def check_lvq(options: LvqOptions, metric: Metric | None = None) -> None:
    """Refuse what can be refused without the data."""
    if metric is not None and metric.name not in ("euclidean", "sqeuclidean"):
        message = f"LVQ moves prototypes in Euclidean distance, not {metric.name}. knn takes any metric."
        raise InputError("unsupported_metric", message)
    if not 0 < options.learning_rate <= 1:
        message = f"learning_rate is {options.learning_rate}; it must be positive and at most 1."
        raise InputError("invalid_learning_rate", message)
    if options.epochs < 0:
        raise InputError("invalid_epochs", f"epochs is {options.epochs}; it cannot be negative.")
    if isinstance(options.order, str) and options.order not in ("shuffle", "file"):
        raise InputError("invalid_order", f"order is {options.order!r}; give shuffle, file or row numbers.")
    if options.init is not None and options.k not in (None, len(options.init)):
        raise InputError("invalid_init", f"k is {options.k}, but the start has {len(options.init)} rows.")


def lvq_bytes(n_rows: int, n_features: int, k: int) -> int:
    """Host memory beyond the rows. Most of it is the labelling's, which is one step of k-means."""
    n_values = n_rows * (n_features + 12) + 6 * k * n_features + 2 * _BATCH_CELLS
    return 8 * n_values + padding_bytes(n_features)


def lvq(data: Matrix, classes: Array, options: LvqOptions, progress: Progress = no_progress) -> LvqFit:
    """Fit to one integer class code for each row. Prototypes follow `init`, otherwise falling size."""
    check_lvq(options)
    codes, class_of_row = checked_classes(classes, data.n_rows)
    rows, rng = data.points().rows, np.random.default_rng(options.seed)
    if options.init is None:
        starts = _draw_starts(class_of_row, len(codes) if options.k is None else options.k, rng)
    else:
        starts = _checked_rows(options.init, data.n_rows, "init")
    centers = _train(rows, class_of_row, starts, options, rng, progress)

    progress("label", 0.0)
    center_classes = codes[class_of_row[starts]]
    found = predict_lvq(data, LvqModel(centers, center_classes, np.arange(len(starts))))
    sizes = np.bincount(found.labels, minlength=len(starts))
    order = cluster_order(sizes, given_start=options.init is not None)
    numbering = np.argsort(order).astype(np.int32)
    model = LvqModel(centers[order], center_classes[order], tie_order=numbering)
    unrepresented = np.setdiff1d(codes, center_classes)
    return LvqFit(model, numbering[found.labels], found.predictions, sizes[order], unrepresented)


def predict_lvq(data: Matrix, model: LvqModel) -> LvqPrediction:
    labels = predict_kmeans(data, KMeansModel("sqeuclidean", model.centers, model.tie_order))
    return LvqPrediction(labels, model.center_classes[labels])


def _train(
    rows: Array,
    classes: Array,
    starts: Array,
    options: LvqOptions,
    rng: np.random.Generator,
    progress: Progress,
) -> Array:
    from gpu_kernels.host.lvq import present_rows

    if isinstance(options.order, str):
        order, shuffles = np.arange(len(rows)), options.order == "shuffle"
    else:
        order, shuffles = _checked_rows(options.order, len(rows), "order"), False
    columns, prototype_classes = np.array(rows[starts].T, np.float64, order="C"), classes[starts]
    height = max(1, min(_BATCH_CELLS // len(columns), _BATCH_WORK // columns.size))
    for epoch in range(options.epochs):
        if shuffles:
            rng.shuffle(order)
        for start in range(0, len(order), height):
            progress("train", (epoch + start / len(order)) / options.epochs)
            batch = order[start : start + height]
            shown = rows.take(batch, axis=0).astype(np.float64, copy=False)
            present_rows(shown, classes[batch], columns, prototype_classes, float(options.learning_rate))
            if not np.abs(columns).max() <= MAX_MAGNITUDE:
                raise InputError(
                    "diverged",
                    "Rows of other classes pushed the prototypes away without end. Use more prototypes, "
                    "fewer epochs or a lower learning_rate.",
                )
    return np.ascontiguousarray(columns.T)


def _draw_starts(classes: Array, k: int, rng: np.random.Generator) -> Array:
    """A random row of each class, and then further rows in proportion to the classes' sizes."""
    require_enough_rows(k, len(classes))
    sizes = np.bincount(classes)
    if k < len(sizes):
        raise InputError("invalid_k", f"k is {k}, but each of the {len(sizes)} classes needs a prototype.")
    shuffled = rng.permutation(len(classes))
    by_class = shuffled[np.argsort(classes[shuffled], kind="stable")]
    # Adams's apportionment: a class's next row is due when its count so far, over its size, is the least.
    count_so_far = np.arange(len(classes)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    due = count_so_far / np.repeat(sizes, sizes)
    return by_class[np.sort(np.argsort(due, kind="stable")[:k])]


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
