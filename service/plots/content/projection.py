"""From many columns, or from distances alone, to two or three axes."""

from dataclasses import dataclass

import numpy as np

from gpu_kernels import DistancesOptions, distances
from gpu_kernels.common import Array
from service.exports.clustered_space import PreparedRows, on_cpu
from service.exports.sampling import rows_represented, stratified

LANDMARKS = 1000
_DENSE_SIDE = 1500  # Past this, iterating to a few singular vectors beats finding them all.
_BLOCK_ROWS = 4096


@dataclass(frozen=True)
class LinearMap:
    origin: Array
    directions: Array  # (columns, axes)

    def __call__(self, rows: Array) -> Array:
        return np.asarray((rows - self.origin) @ self.directions)


def principal_components(values: Array, weights: Array, n_axes: int) -> tuple[LinearMap, Array]:
    """The projection, and each axis's share of the variance. An axis's largest loading is positive."""
    centered = np.subtract(values, values[0], dtype=np.float64)  # A large offset must cost no digits.
    shift = weights @ centered / weights.sum()
    centered -= shift
    n_rows, width = centered.shape
    reach = max(centered.max(), -centered.min())
    if not reach:
        return LinearMap(values[0] + shift, np.eye(width, n_axes)), np.zeros(n_axes)
    centered *= (np.sqrt(weights) / reach)[:, None]
    if min(n_rows, width) > _DENSE_SIDE:
        from scipy.sparse.linalg import svds

        _, roots, rows = svds(centered, n_axes, rng=0)
        variances, directions = roots[::-1] ** 2, rows[::-1].T
    elif width <= n_rows:
        variances, directions = _leading(centered.T @ centered, n_axes)
    else:
        variances, mixtures = _leading(centered @ centered.T, n_axes)
        directions = centered.T @ mixtures * _inverse_roots(variances)
    return LinearMap(values[0] + shift, _signed(directions)), variances / np.vdot(centered, centered)


def principal_coordinates(points: PreparedRows, groups: Array, n_axes: int) -> tuple[Array, Array]:
    """Classical scaling of some landmarks, among which the other rows are placed (Gower, 1968).

    Each axis's share is of the positive eigenvalues.
    """
    chosen = stratified(groups, LANDMARKS) if groups.max() < LANDMARKS else stratified(0 * groups, LANDMARKS)
    weights = rows_represented(groups, chosen)
    weights /= weights.sum()
    landmarks = on_cpu(points.values[chosen])

    def measured(rows: Array) -> Array:
        return distances(landmarks, DistancesOptions(points.metric, against=rows)).astype(np.float64)

    among = measured(landmarks.rows)
    unit = among.max() or 1.0
    squares = np.square(among / unit)
    means = squares @ weights
    products = (
        -0.5 * (squares - means - means[:, None] + means @ weights) * np.sqrt(np.outer(weights, weights))
    )
    spreads, vectors = _leading(products, len(products))
    spreads, vectors = np.pad(spreads, (0, n_axes)), np.pad(vectors[:, :n_axes], [(0, 0), (0, n_axes)])
    placing = _signed(vectors[:, :n_axes] * np.sqrt(weights)[:, None]) * _inverse_roots(spreads[:n_axes])
    blocks = np.array_split(points.values, -(-len(points.values) // _BLOCK_ROWS))
    placed = [-0.5 * unit * (np.square(measured(block) / unit).T - means) @ placing for block in blocks]
    return np.concatenate(placed), spreads[:n_axes] / (spreads.sum() or 1.0)


def _leading(symmetric: Array, count: int) -> tuple[Array, Array]:
    """The largest eigenvalues and their vectors, with zeros for those that are absent or mere rounding."""
    values, vectors = np.linalg.eigh(symmetric)
    values = np.where(values > 1e-12 * values[-1], values, 0)[::-1][:count]
    padding = (0, count - len(values))
    return np.pad(values, padding), np.pad(vectors[:, ::-1][:, :count], [(0, 0), padding])


def _inverse_roots(values: Array) -> Array:
    return np.asarray(np.divide(1, np.sqrt(values), np.zeros(len(values)), where=values > 0))


def _signed(directions: Array) -> Array:
    largest = np.take_along_axis(directions, np.abs(directions).argmax(axis=0)[None], axis=0)
    return np.where(largest < 0, -directions, directions)
