"""What each cluster is like, in the user's own names and units."""

from pathlib import Path

import numpy as np
from pydantic_core import to_json

from gpu_kernels.common import Array
from service import npy
from service.datasets.stored import NumericColumns, StoredDataset

_BLOCK_CELLS = 1 << 20


def clusters_as_json(
    dataset: StoredDataset, labels_file: Path, n_clusters: int, columns: list[str], max_members: int
) -> bytes:
    labels = npy.mapped(labels_file)
    order = np.argsort(labels, kind="stable")
    bounds = np.searchsorted(labels[order], np.arange(n_clusters + 1))
    source, names = NumericColumns(dataset, columns), dataset.row_names()
    height = max(1, _BLOCK_CELLS // max(1, len(dataset.feature_names)))
    items = []
    for cluster in range(n_clusters):
        rows = order[bounds[cluster] : bounds[cluster + 1]]
        shown = rows[:max_members]
        means = _means(source, rows, len(columns), height)
        items.append(
            {
                "cluster": cluster,
                "size": len(rows),
                "members": shown.tolist() if names is None else [names[row].as_py() for row in shown],
                "profile": dict(zip(columns, means.tolist(), strict=True)),
            }
        )
    return to_json({"items": items, "next": None}, inf_nan_mode="null")


def _means(source: NumericColumns, rows: Array, n_columns: int, height: int) -> Array:
    """Of the cells that were not missing; NaN where there are none."""
    sums, counts = np.zeros(n_columns), np.zeros(n_columns)
    with np.errstate(all="ignore"):
        for start in range(0, len(rows), height):
            values = source.take(rows[start : start + height])
            sums += np.nansum(values, axis=0, dtype=np.float64)
            counts += np.isfinite(values).sum(axis=0)
        return sums / counts
