"""Distance metrics. Each is a row transform (`row_transforms.py`) followed by a `DistanceKernel`."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, TypeAlias, get_args

import numpy as np

from gpu_kernels.common import Array, InputError, require_at_least
from gpu_kernels.row_transforms import RowTransform

MetricName: TypeAlias = Literal[
    "euclidean",
    "sqeuclidean",
    "seuclidean",
    "mahalanobis",
    "cityblock",
    "minkowski",
    "chebychev",
    "cosine",
    "correlation",
    "spearman",
    "hamming",
    "jaccard",
]
# These need more than a name to be computed: `mixed/` and `precomputed.py` build them.
FittedMetricName: TypeAlias = Literal["gower", "precomputed"]
_FITTED_NAMES = get_args(FittedMetricName)
_NAMES = (*get_args(MetricName), *_FITTED_NAMES)

# Stands for a missing cell in the rows that GOWER reads. Every real value is smaller.
MISSING = 1e100

# Below this, the root 1/p takes a sum over many columns past float64's range.
MIN_MINKOWSKI_P = 0.1


class Reduction(IntEnum):
    """How the coordinates of two rows x and y combine into one number."""

    SQUARES = 0  # Σ (x − y)²
    ABSOLUTE = 1  # Σ |x − y|
    LARGEST = 2  # max |x − y|
    POWERS = 3  # (Σ |x − y|^p)^(1/p), without overflow at large p
    MISMATCHES = 4  # the count of x ≠ y
    JACCARD = 5  # the count of x ≠ y over the count of x ≠ 0 or y ≠ 0; 0 between two zero rows
    GOWER = 6  # the weighted mean of the usable columns' terms, as `GowerColumns` says; 0 if none is usable
    LOOKUP = 7  # x and y are row numbers in `Dissimilarities`


@dataclass(frozen=True, eq=False)
class GowerColumns:
    """One formula serves every kind of column, through four numbers for each.

    A column is usable if floor < max(x, y) < MISSING. It then adds min(scale × |x − y|, cap) to the
    sum, and weight to the sum's divisor.
    """

    settings: Array  # float64 (d, 4): scale, cap, floor, weight


@dataclass(frozen=True, eq=False)
class Dissimilarities:
    """A given matrix. Only the pairs i < j are read, so it is exactly symmetric, with a zero diagonal."""

    values: Array  # flat and contiguous, float32 or float64; possibly a memory-mapped file
    n_rows: int
    condensed: bool
    is_mirrored: bool = False  # square, and exactly so as given: whole rows may be read too

    def position(self, low: Array, high: Array) -> Array:
        """Where the pairs low < high, given as int64, lie in `values`."""
        skipped = (low + 1) * (low + 2) // 2 if self.condensed else 0
        return np.asarray(low * self.n_rows - skipped + high)

    def between(self, rows: Array, others: Array) -> Array:
        """The dissimilarities of two int64 arrays of row numbers, which are broadcast together."""
        low, high = np.minimum(rows, others), np.maximum(rows, others)
        found, differ = np.zeros(low.shape, self.values.dtype), low < high
        found[differ] = self.values[self.position(low[differ], high[differ])]
        return found


@dataclass(frozen=True)
class DistanceKernel:
    """What a backend computes: the reduction, its square root if `root`, divided by `divisor`."""

    reduction: Reduction
    root: bool = False
    divisor: float = 1.0
    p: float = 2.0
    columns: GowerColumns | None = None  # for GOWER
    table: Dissimilarities | None = None  # for LOOKUP


_EUCLIDEAN = DistanceKernel(Reduction.SQUARES, root=True)
# Between unit vectors, 1 − cos = |x − y|² / 2, and the right side keeps its digits at small angles.
_ONE_MINUS_COSINE = DistanceKernel(Reduction.SQUARES, divisor=2.0)
_DISTANCE_KERNELS = {
    "euclidean": _EUCLIDEAN,
    "sqeuclidean": DistanceKernel(Reduction.SQUARES),
    "seuclidean": _EUCLIDEAN,
    "mahalanobis": _EUCLIDEAN,
    "cityblock": DistanceKernel(Reduction.ABSOLUTE),
    "chebychev": DistanceKernel(Reduction.LARGEST),
    "cosine": _ONE_MINUS_COSINE,
    "correlation": _ONE_MINUS_COSINE,
    "spearman": _ONE_MINUS_COSINE,
    "jaccard": DistanceKernel(Reduction.JACCARD),
}
_MINKOWSKI_SPECIAL_CASES = {
    1.0: _DISTANCE_KERNELS["cityblock"],
    2.0: _EUCLIDEAN,
    float("inf"): _DISTANCE_KERNELS["chebychev"],
}
_ROW_TRANSFORMS = {
    "seuclidean": RowTransform.ZSCORE,
    "mahalanobis": RowTransform.WHITE,
    "cosine": RowTransform.UNIT,
    "correlation": RowTransform.CENTERED_UNIT,
    "spearman": RowTransform.RANKED_UNIT,
}


@dataclass(frozen=True)
class Metric:
    """A metric by name. Only `minkowski` reads `p`.

    `gower` and `precomputed` need `columns` and `table` to measure, but not to answer the properties.
    """

    name: MetricName | FittedMetricName = "euclidean"
    p: float = 2.0
    columns: GowerColumns | None = None
    table: Dissimilarities | None = None

    def __post_init__(self) -> None:
        if self.name not in _NAMES:
            raise InputError("unknown_metric", f"{self.name!r} is not one of {_NAMES}.")
        require_at_least("p", self.p, MIN_MINKOWSKI_P)

    @property
    def row_transform(self) -> RowTransform:
        return _ROW_TRANSFORMS.get(self.name, RowTransform.NONE)

    @property
    def has_coordinates(self) -> bool:
        """Whether the rows are points, so that a mean of rows is one too."""
        return self.name not in _FITTED_NAMES

    @property
    def is_euclidean(self) -> bool:
        """Whether this is Euclidean distance between the transformed rows, as Ward's method assumes."""
        return self.has_coordinates and self.distance_kernel(1) == _EUCLIDEAN

    def distance_kernel(self, n_features: int) -> DistanceKernel:
        if self.name == "gower":
            if self.columns is None or len(self.columns.settings) != n_features:
                message = "gower needs the rows and the metric of one GowerEncoding."
                raise InputError("unfitted_metric", message)
            return DistanceKernel(Reduction.GOWER, columns=self.columns)
        if self.name == "precomputed":
            if self.table is None or n_features != 1:
                message = "precomputed needs the rows and the metric that precomputed() returns."
                raise InputError("unfitted_metric", message)
            return DistanceKernel(Reduction.LOOKUP, table=self.table)
        if self.name == "hamming":
            return DistanceKernel(Reduction.MISMATCHES, divisor=n_features)
        if self.name == "minkowski":
            return _MINKOWSKI_SPECIAL_CASES.get(self.p, DistanceKernel(Reduction.POWERS, p=self.p))
        return _DISTANCE_KERNELS[self.name]
