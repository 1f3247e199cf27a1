from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field

from gpu_kernels import DistancesOptions, InputError, distances, distances_layout
from gpu_kernels.algorithms.distances import distances_cost
from gpu_kernels.algorithms.driver import Cost
from service.analyses.about import About
from service.analyses.base import JobSpec, Outcome, Run
from service.analyses.labels import notes_on_dominance
from service.analyses.sources import References, Sources
from service.core.problems import Note
from service.datasets.stored import StoredDataset
from service.preparation import matching
from service.preparation.pipeline import preparation_bytes, prepare
from service.preparation.recipe import Id, Recipe
from service.preparation.selection import Selection, select
from service.storage import npy


class DistancesSpec(JobSpec):
    """Measure every pair of rows, or every row against every row of a second dataset."""

    about = About(
        title="Distances",
        purpose="A distance matrix to use elsewhere",
        inputs=("table", "distances"),
        outputs=("distances",),
        rank=210,
        kernel_families=(),
        examples={"City-block distances": {"metric": "cityblock"}},
    )

    algorithm: Literal["distances"]
    against: Id | None = Field(
        None, description="A second dataset, prepared with the first one's statistics."
    )

    def references(self) -> References:
        return super().references()._replace(against=self.against)

    def cost(self, selection: Selection, sources: Sources) -> Cost:
        if not sources.against:
            return distances_cost(selection.shape, None, self.distance)
        # Only its size is wanted, and under minkovdm the first dataset decides its width.
        recipe = self._recipe_for(sources.against, selection).model_copy(update={"metric": "hamming"})
        other = replace(select(sources.against, recipe, None, {}), n_columns=selection.n_columns)
        preparing = Cost(preparation_bytes(other, self) + 8 * other.n_rows, disk=8 * other.n_rows)
        return preparing + distances_cost(selection.shape, other.shape, self.distance)

    def advice_if_too_large(self) -> str:
        return "Choose fewer `rows`, or measure a part at a time with `against`."

    def run(self, run: Run) -> Outcome:
        selection, other, against = run.selection, None, None
        outcome = Outcome(notes=notes_on_dominance(self, run))
        if second := run.sources.against:
            recipe, known = self._recipe_for(second, selection), run.prepared.statistics
            prepared = prepare(
                select(second, recipe, None, known), recipe, known, run.progress, run.data.rows
            )
            other, against = prepared.selection, prepared.values
            outcome.arrays["against_rows"] = other.row_numbers()
            for note in matching.notes_on_match(selection.columns, other.columns) + other.notes:
                outcome.notes.append(Note(code=note["code"], message=f"In `against`: {note['message']}"))
        out = npy.allocate(run.folder / "distances.npy", *self._layout(selection, other))
        distances(run.data, DistancesOptions(run.metric, against, out), run.progress)
        outcome.arrays["distances"] = out
        return outcome

    def _recipe_for(self, second: StoredDataset, first: Selection) -> Recipe:
        if self.transpose or not (first.dataset.storage.has_coordinates and second.storage.has_coordinates):
            message = (
                "`against` measures the rows of two tables. It takes no `transpose` and no given matrix."
            )
            raise InputError("invalid_against", message)
        columns = matching.match_columns(first.columns, matching.headerless_width(first.dataset), second)
        types = {new: self.type_of(old) for old, new in zip(first.columns, columns, strict=True)}
        weights = self.weights and self.column_weights()
        return self.model_copy(update={"columns": columns, "types": types, "weights": weights})

    def _layout(
        self, first: Selection, other: Selection | None
    ) -> tuple[tuple[int, ...], np.dtype[np.floating]]:
        if other is None:
            return distances_layout(first.n_rows, None, first.dtype, self.distance)
        dtype = np.promote_types(first.dtype, other.dtype)
        return distances_layout(first.n_rows, other.n_rows, dtype, self.distance)
