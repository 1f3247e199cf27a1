"""`preparation_bytes` against the measured peak of preparing the rows."""

import tracemalloc

import numpy as np
import pytest

from gpu_kernels.row_transforms import transform_rows
from service.datasets.ingest import numbered_features
from service.datasets.storage import FEATURES
from service.datasets.stored import INCOMPLETE, StoredDataset
from service.preparation.pipeline import preparation_bytes, prepare
from service.preparation.recipe import Recipe
from service.preparation.rules import defaults_for
from service.preparation.selection import select

# For the blocks that one thread works on, whatever the table's size.
ALLOWANCE = 8 << 20
RECIPES = {
    "as stored": {},
    "scaled": {"standardize": "zscore"},
    "some rows": {"rows": list(range(0, 40_000, 2))},
    "gaps dropped": {"has_gaps": True},
    "means": {"has_gaps": True, "missing": "mean"},
    "medians": {"has_gaps": True, "missing": "median"},
    "cosine": {"metric": "cosine"},
    "gower": {"metric": "gower"},
    "transposed": {"transpose": True},
    "transposed correlation": {"transpose": True, "metric": "correlation"},
    "transposed spearman": {"transpose": True, "metric": "spearman"},
    "transposed with scaled rows": {"transpose": True, "standardize": "zscore", "standardize_axis": "rows"},
}


def estimate_and_peak(folder, shape, *, has_gaps=False, **fields):
    values = np.random.default_rng(0).random(shape, np.float32)
    incomplete = np.arange(0, len(values) * has_gaps, 100)
    values[incomplete, 1] = np.nan
    np.save(folder / FEATURES, values)
    np.save(folder / INCOMPLETE, incomplete)
    dataset = StoredDataset("id", folder, len(values), "float32", False, numbered_features(shape[1]))
    recipe = Recipe(**fields)
    recipe = recipe.model_copy(update=defaults_for(dataset, recipe))
    selection = select(dataset, recipe, recipe.rows and np.array(recipe.rows), {})
    transform = recipe.distance.row_transform
    transform_rows(values[1:3], transform, np.float32)  # Imports and compiling are not measured.
    tracemalloc.start()
    try:
        prepared = prepare(selection, recipe, {})
        transform_rows(prepared.values, transform, prepared.values.dtype)
        return preparation_bytes(selection, recipe), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("shape", [(40_000, 100), (800_000, 5)])
@pytest.mark.parametrize("name", RECIPES)
def test_the_estimate_lies_between_the_peak_and_twice_it(tmp_path, name, shape):
    estimate, peak = estimate_and_peak(tmp_path, shape, **RECIPES[name])
    assert peak - ALLOWANCE <= estimate <= 2 * peak + ALLOWANCE
