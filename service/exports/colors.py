"""A cluster's colour follows from its number alone, so it is the same in every figure of a job."""

from functools import cache
from typing import Literal, get_args

import numpy as np

from gpu_kernels.common import Array

Marker = Literal["circle", "square", "triangle-up", "diamond", "triangle-down", "x"]

NOISE_COLOR = "#999999"
NEUTRAL_COLOR = "#555555"  # for what belongs to no one cluster
# Viridis, and ColorBrewer's RdBu reversed.
SEQUENTIAL = [
    "#440154",
    "#472d7b",
    "#3b528b",
    "#2c728e",
    "#21918c",
    "#28ae80",
    "#5ec962",
    "#addc30",
    "#fde725",
]
DIVERGING = [
    "#2166ac",
    "#4393c3",
    "#92c5de",
    "#d1e5f0",
    "#f7f7f7",
    "#fddbc7",
    "#f4a582",
    "#d6604d",
    "#b2182b",
]

# The first six are Okabe and Ito's, which stay apart under colour blindness.
_CHOSEN = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9"),
    *("#d55e00", "#5b2c91", "#9acd32", "#7a4a21", "#c2185b"),
)
_N_COLORS = 256
_MARKERS: tuple[Marker, ...] = get_args(Marker)[:-1]  # The last is for noise.
# From linear sRGB to Oklab, in which distance follows perception (Ottosson, 2020).
_TO_CONES = np.array([[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.6300]])
_TO_OKLAB = np.array([[0.2105, 0.7936, -0.0041], [1.9780, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]])


def color_of(cluster: int) -> str:
    return NOISE_COLOR if cluster < 0 else palette()[cluster % _N_COLORS]


def marker_of(cluster: int) -> Marker:
    """Past ten clusters, shape helps colour."""
    return "x" if cluster < 0 else _MARKERS[cluster // len(_CHOSEN) % len(_MARKERS)]


@cache
def palette() -> list[str]:
    """Each further colour is the one farthest from all before it, among those that show well on white."""
    candidates = np.indices((16, 16, 16)).reshape(3, -1).T * 17
    seen = _oklab(candidates)
    lightness, chroma = seen[:, 0], np.hypot(seen[:, 1], seen[:, 2])
    is_fit = (lightness > 0.35) & (lightness < 0.87) & (chroma > 0.06) & (chroma < 0.22)
    candidates, seen = candidates[is_fit], seen[is_fit]
    taken = _oklab(np.array([list(bytes.fromhex(c[1:])) for c in (*_CHOSEN, NOISE_COLOR, NEUTRAL_COLOR)]))
    gaps = np.linalg.norm(seen[:, None] - taken, axis=2).min(axis=1)
    colors = list(_CHOSEN)
    while len(colors) < _N_COLORS:
        farthest = gaps.argmax()
        colors.append("#" + bytes(candidates[farthest].tolist()).hex())
        gaps = np.minimum(gaps, np.linalg.norm(seen - seen[farthest], axis=1))
    return colors


def _oklab(rgb: Array) -> Array:
    return np.asarray(np.cbrt((rgb / 255) ** 2.2 @ _TO_CONES.T) @ _TO_OKLAB.T)
