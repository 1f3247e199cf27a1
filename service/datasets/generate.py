"""Rows drawn from Gaussians, written a block at a time. Runs in the helper pool."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
from pydantic import Field

from gpu_kernels import InputError
from gpu_kernels.common import Array
from gpu_kernels.matrix import MAX_MAGNITUDE
from service.core.validation import RequestModel
from service.datasets import stored
from service.datasets.ingest import Fields, numbered_features, record_fields
from service.datasets.limits import DatasetLimits
from service.datasets.schemas import Column
from service.datasets.storage import FEATURES
from service.storage import npy
from service.storage.directory import sync_folder

_BLOCK_CELLS = 1 << 18
# On the scale of correlations: what rounding may do to symmetry, and to an eigenvalue that should be 0.
_ROUNDING = 1e-9

Number = Annotated[float, Field(allow_inf_nan=False, ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]


class Component(RequestModel):
    mean: list[Number] = Field(min_length=1)
    covariance: list[list[Number]] | list[Number] | Number = Field(
        description="A positive semi-definite matrix, its diagonal, or one variance for every column."
    )
    n: int = Field(ge=1, le=2**62, description="How many rows to draw.")


class Mixture(RequestModel):
    components: list[Component] = Field(min_length=1)
    seed: int = Field(0, ge=0, lt=2**63)
    name: str = Field("generated", max_length=255)


def generate(mixture: Mixture, folder: Path, limits: DatasetLimits) -> Fields:
    components = mixture.components
    n_rows, width = sum(component.n for component in components), len(components[0].mean)
    limits.require_disk(8 * n_rows * (width + 1))
    limits.require_shape(n_rows, width)
    factors = [_factor(component, number, width) for number, component in enumerate(components)]
    rng = np.random.default_rng(mixture.seed)
    with (folder / FEATURES).open("wb") as file:
        file.write(npy.header((n_rows, width), np.float64))
        for number, height in _blocks(components, width):
            noise, factor = rng.standard_normal((height, width)), factors[number]
            file.write(
                ((noise @ factor if factor.ndim == 2 else noise * factor) + components[number].mean).data
            )
    bands = (
        pa.table({"component": np.full(height, float(number))}) for number, height in _blocks(components, 1)
    )
    stored.write_others(folder, bands)
    npy.save(folder / stored.INCOMPLETE, np.empty(0, np.int64))
    sync_folder(folder)
    columns = [
        *numbered_features(width),
        Column(name="component", type="interval", role="annotation", missing=0),
    ]
    return record_fields(folder, columns, has_header=False) | {
        "name": mixture.name,
        "read": {"format": "generated", "seed": mixture.seed},
        "notes": [],
    }


def _blocks(components: list[Component], width: int) -> Iterator[tuple[int, int]]:
    """Each block's component and number of rows."""
    height = max(1, _BLOCK_CELLS // width)
    for number, component in enumerate(components):
        for start in range(0, component.n, height):
            yield number, min(height, component.n - start)


def _factor(component: Component, number: int, width: int) -> Array:
    """F with FᵀF the covariance, or for a diagonal one the standard deviations."""

    def invalid(problem: str) -> InputError:
        return InputError("invalid_component", f"Component {number}: {problem}.")

    if len(component.mean) != width:
        raise invalid(f"its mean has {len(component.mean)} values, and that of component 0 has {width}")
    given = component.covariance
    if isinstance(given, list) and {len(given), *(len(row) for row in given if isinstance(row, list))} != {
        width
    }:
        raise invalid(f"its covariance must be {width}×{width}, {width} variances, or one, to match its mean")
    covariance = np.array(given)
    variances = covariance.diagonal() if covariance.ndim == 2 else covariance
    if (variances < 0).any():
        raise invalid("its covariance has a negative variance, so it is not positive semi-definite")
    spreads: Array = np.sqrt(variances)
    if covariance.ndim < 2:
        return spreads
    scales = np.where(spreads > 0, spreads, 1)
    with np.errstate(over="ignore"):
        correlation = np.clip(covariance / scales / scales[:, None], -2, 2)
    if len(cells := np.argwhere(np.abs(correlation - correlation.T) > _ROUNDING)):
        raise invalid(f"its covariance is not symmetric at row {cells[0, 0]}, column {cells[0, 1]}")
    values, vectors = np.linalg.eigh(correlation)
    if values[0] < -_ROUNDING * width or covariance[spreads == 0].any():
        raise invalid("its covariance is not positive semi-definite")
    values[values < 8 * width * np.finfo(float).eps * values[-1]] = 0
    # The symmetric root, unlike the eigenvectors, is the same under every LAPACK.
    factor: Array = (vectors * np.sqrt(values)) @ vectors.T * spreads
    return factor
