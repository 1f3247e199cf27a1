"""Row transforms after which a metric is plain (squared) Euclidean distance.

They cost one pass over the rows and run on the host, in float64, for every backend.
"""

from collections.abc import Callable
from enum import Enum, auto

import numpy as np
from numpy.typing import DTypeLike

from gpu_kernels.common import Array, InputError, require_finite, row_blocks

# A correlation matrix worse conditioned than this leaves its inverse fewer than four good digits.
_MAX_CONDITION = 1e12


class Embedding(Enum):
    NONE = auto()
    UNIT = auto()
    CENTERED_UNIT = auto()
    RANKED_UNIT = auto()
    ZSCORE = auto()
    WHITE = auto()


def undefined_rows(rows: Array, embedding: Embedding) -> Array:
    """Mark the rows with no direction: zero under cosine, flat under correlation and spearman."""
    if embedding is Embedding.UNIT:
        return np.asarray(~rows.any(axis=1))
    if embedding in (Embedding.CENTERED_UNIT, Embedding.RANKED_UNIT):
        return np.asarray(rows.min(axis=1) == rows.max(axis=1))
    return np.zeros(len(rows), bool)


def embed(rows: Array, embedding: Embedding, dtype: DTypeLike, basis: Array | None = None) -> Array:
    """Return the transformed rows. Column means and covariances come from `basis` (default: `rows`)."""
    if embedding is Embedding.NONE:
        return rows.astype(dtype, copy=False)
    require_finite(rows)
    if len(undefined := np.flatnonzero(undefined_rows(rows, embedding))):
        fault = "is all zeros" if embedding is Embedding.UNIT else "has one value throughout"
        raise InputError("undefined_row", f"Row {undefined[0]} {fault}, so this metric is undefined for it.")
    if embedding in (Embedding.ZSCORE, Embedding.WHITE):
        basis = rows if basis is None else basis
        scores = _zscores(rows, basis)
        if embedding is Embedding.WHITE:
            scores = _whiten(scores, _zscores(basis, basis))
        return scores.astype(dtype, copy=False)
    embedded = np.empty(rows.shape, dtype)
    for block in row_blocks(rows):
        embedded[block] = _ROW_BY_ROW[embedding](rows[block].astype(np.float64))
    return embedded


def _unit(rows: Array) -> Array:
    rows /= np.abs(rows).max(axis=1, keepdims=True)  # Keeps the squares in range.
    rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    return rows


def _centered_unit(rows: Array) -> Array:
    rows = rows - rows[:, :1]  # Removes a large common offset before the mean rounds.
    return _unit(rows - rows.mean(axis=1, keepdims=True))


def _ranked_unit(rows: Array) -> Array:
    from scipy.stats import rankdata  # Slow to import, and only spearman needs it.

    return _centered_unit(rankdata(rows, axis=1))


_ROW_BY_ROW: dict[Embedding, Callable[[Array], Array]] = {
    Embedding.UNIT: _unit,
    Embedding.CENTERED_UNIT: _centered_unit,
    Embedding.RANKED_UNIT: _ranked_unit,
}


def _zscores(rows: Array, basis: Array) -> Array:
    """Standardise with n − 1. A column that is constant in `basis` becomes zeros."""
    origin = basis[0].astype(np.float64)
    offsets = basis - origin
    reach = np.abs(offsets).max(axis=0)
    varies = reach > 0
    offsets /= np.where(varies, reach, 1.0)  # Keeps the squares in range.
    deviation = reach * offsets.std(axis=0, ddof=min(1, len(basis) - 1))
    centered = rows - origin - reach * offsets.mean(axis=0)
    return np.asarray(centered / np.where(varies, deviation, np.inf))


def _whiten(scores: Array, basis_scores: Array) -> Array:
    n_rows, n_features = basis_scores.shape
    spread, axes = np.linalg.eigh(basis_scores.T @ basis_scores / max(1, n_rows - 1))
    if n_rows <= n_features or spread[0] * _MAX_CONDITION <= spread[-1]:
        raise InputError(
            "singular_covariance",
            "mahalanobis needs an invertible covariance: more rows than columns, and no column that is "
            "constant or a combination of others. Leave such columns out, or use seuclidean.",
        )
    # BLAS may round a row differently by its position, and copies must stay at distance 0.
    distinct, copies = np.unique(scores, axis=0, return_inverse=True)
    return np.asarray((distinct @ (axes / np.sqrt(spread)))[copies.ravel()])
