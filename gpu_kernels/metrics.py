"""Distance metrics. Each is a row transform (`embeddings.py`) followed by one of a few cores."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, TypeAlias, get_args

from gpu_kernels.common import InputError
from gpu_kernels.embeddings import Embedding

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

# Below this, the root 1/p takes a sum over many columns past float64's range.
MIN_MINKOWSKI_P = 0.1


class Fold(IntEnum):
    """How the coordinates of two rows x and y combine into one number."""

    SQUARES = 0  # Σ (x − y)²
    ABSOLUTE = 1  # Σ |x − y|
    LARGEST = 2  # max |x − y|
    POWERS = 3  # (Σ |x − y|^p)^(1/p), without overflow at large p
    MISMATCHES = 4  # the count of x ≠ y
    JACCARD = 5  # the count of x ≠ y over the count of x ≠ 0 or y ≠ 0; 0 between two zero rows


@dataclass(frozen=True)
class Core:
    """What a backend computes: the fold, its square root if `root`, divided by `divisor`."""

    fold: Fold
    root: bool = False
    divisor: float = 1.0
    p: float = 2.0


_EUCLIDEAN = Core(Fold.SQUARES, root=True)
# Between unit vectors, 1 − cos = |x − y|² / 2, and the right side keeps its digits at small angles.
_ONE_MINUS_COSINE = Core(Fold.SQUARES, divisor=2.0)
_CORES = {
    "euclidean": _EUCLIDEAN,
    "sqeuclidean": Core(Fold.SQUARES),
    "seuclidean": _EUCLIDEAN,
    "mahalanobis": _EUCLIDEAN,
    "cityblock": Core(Fold.ABSOLUTE),
    "chebychev": Core(Fold.LARGEST),
    "cosine": _ONE_MINUS_COSINE,
    "correlation": _ONE_MINUS_COSINE,
    "spearman": _ONE_MINUS_COSINE,
    "jaccard": Core(Fold.JACCARD),
}
_MINKOWSKI_SPECIAL_CASES = {1.0: _CORES["cityblock"], 2.0: _EUCLIDEAN, float("inf"): _CORES["chebychev"]}
_EMBEDDINGS = {
    "seuclidean": Embedding.ZSCORE,
    "mahalanobis": Embedding.WHITE,
    "cosine": Embedding.UNIT,
    "correlation": Embedding.CENTERED_UNIT,
    "spearman": Embedding.RANKED_UNIT,
}


@dataclass(frozen=True)
class Metric:
    """A metric by name. Only `minkowski` reads `p`."""

    name: MetricName = "euclidean"
    p: float = 2.0

    def __post_init__(self) -> None:
        if self.name not in get_args(MetricName):
            raise InputError("unknown_metric", f"{self.name!r} is not one of {get_args(MetricName)}.")
        if not self.p >= MIN_MINKOWSKI_P:
            raise InputError("invalid_p", f"p is {self.p}; it must be at least {MIN_MINKOWSKI_P}.")

    @property
    def embedding(self) -> Embedding:
        return _EMBEDDINGS.get(self.name, Embedding.NONE)

    def core(self, n_features: int) -> Core:
        if self.name == "hamming":
            return Core(Fold.MISMATCHES, divisor=n_features)
        if self.name == "minkowski":
            return _MINKOWSKI_SPECIAL_CASES.get(self.p, Core(Fold.POWERS, p=self.p))
        return _CORES[self.name]
