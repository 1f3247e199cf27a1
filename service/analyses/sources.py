"""The datasets and earlier jobs that a spec names, and what a later job may take from an earlier one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpu_kernels import InputError
from gpu_kernels.common import Array
from service.analyses.fields import JobFields
from service.core.problems import listed
from service.datasets.stored import StoredDataset
from service.preparation.recipe import MIXED_METRICS, Recipe, step_fields
from service.preparation.selection import Centers
from service.storage import npy

# In a job's folder, this sets `Outcome.model_arrays` apart from the arrays that users can fetch.
MODEL_PREFIX = "model."


class References(NamedTuple):
    """The ids that a spec names. Each is checked against the caller's own records."""

    dataset: str | None
    against: str | None = None
    job: str | None = None
    split: str | None = None  # the job in `rows`
    merged: str | None = None  # `centers_of`


@dataclass(frozen=True)
class Parent:
    """A job that succeeded, for another to build on."""

    id: str
    spec: JobFields
    model: dict[str, Any]
    folder: Path

    @property
    def n_clusters(self) -> int:
        """Of a partition, whose spec may hold a list of values."""
        return len(npy.mapped(self.folder / ("centers.npy" if self.has("centers") else "medoid_rows.npy")))

    def has(self, name: str) -> bool:
        return (self.folder / f"{name}.npy").exists()

    def array(self, name: str) -> Array:
        return npy.mapped(self.folder / f"{name}.npy").copy()

    def model_array(self, name: str) -> Array:
        """Mapped, as it may be as large as the dataset."""
        return npy.mapped(self.folder / f"{MODEL_PREFIX}{name}.npy")

    def table_rows(self) -> Array:
        """The rows of the dataset that it read."""
        return self.model_array("table_rows").copy() if self.spec.transpose else self.array("rows")

    def labels_for(self, child: Recipe, dataset: StoredDataset) -> Array:
        if not self.has("labels"):
            advice = " Make a `cut` of it, and name that job." if self.has("linkage") else ""
            raise InputError("no_labels", f"Job {self.id} ({self.spec.algorithm}) has no labels.{advice}")
        labels = self.array("labels")
        if self.spec.transpose:
            self.require_same(child, ("transpose", "columns"), "labels columns")
        n_rows = self.model["n_dataset_rows"]
        if n_rows != dataset.n_rows:
            message = (
                f"Job {self.id} ran on a dataset of {n_rows:,} rows, and this one has {dataset.n_rows:,}."
            )
            raise InputError("dataset_mismatch", f"{message} To label new rows, use `predict`.")
        return labels

    def members_for(self, child: Recipe, dataset: StoredDataset, cluster: int) -> Array:
        labels = self.labels_for(child, dataset)
        if not len(members := np.flatnonzero(labels == cluster)):
            message = f"Job {self.id} has no rows in cluster {cluster}. Its highest label is {labels.max()}."
            raise InputError("unknown_cluster", message)
        return members

    def centers_for(self, child: Recipe) -> Centers:
        if not self.has("centers") or child.metric in MIXED_METRICS or child.is_supervised:
            raise InputError(
                "no_centers",
                "`centers_of` clusters the numeric centres of a kmeans, gmm, kmedoids or lvq job. Neither "
                "job can use gower, minkovdm or a dataset of distances, and centres have no classes.",
            )
        self.require_same(
            child, ("dataset", *step_fields("columns", "scaling", "transpose")), "found its centres"
        )
        return Centers(self.array("centers"), self.array("labels"))

    def changed_in(self, child: Recipe, names: tuple[str, ...]) -> list[str]:
        return [name for name in names if getattr(child, name) != getattr(self.spec, name)]

    def require_same(self, child: Recipe, names: tuple[str, ...], did: str) -> None:
        if changed := self.changed_in(child, names):
            message = f"Job {self.id} {did} with another {listed(changed)}. Leave that out, to inherit it."
            raise InputError("preparation_mismatch", message)


@dataclass(frozen=True)
class Sources:
    """What the `References` stand for."""

    dataset: StoredDataset
    against: StoredDataset | None = None
    parent: Parent | None = None
    split: Parent | None = None
    merged: Parent | None = None

    @property
    def ancestor(self) -> Parent | None:
        """The job to inherit from."""
        return self.parent or self.merged or self.split
