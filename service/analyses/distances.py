import math
from typing import Literal

import numpy as np
from pydantic import Field

from gpu_kernels import distances, distances_layout
from service import npy
from service.analyses.base import Cost, Id, JobSpec, Outcome, References, Run, Sources
from service.analyses.labels import notes_on_dominance
from service.preparation import matching
from service.preparation.pipeline import preparation_bytes, prepare
from service.preparation.selection import Selection, select
from service.problems import Note


class DistancesSpec(JobSpec):
    """Measure every pair of rows, or every row against every row of a second dataset."""

    algorithm: Literal["distances"]
    against: Id | None = Field(
        None, description="A second dataset, prepared with the first one's statistics."
    )

    def references(self) -> References:
        return References(self.dataset, against=self.against)

    def cost(self, selection: Selection, sources: Sources) -> Cost:
        other = self._select_against(selection, sources)
        shape, dtype = self._layout(selection, other)
        memory = 3 * 8 * selection.n_cells
        if other:
            memory += 3 * 8 * other.n_cells + preparation_bytes(other, self, self.distance.embedding)
        n_pairs = math.prod(shape)
        return Cost(memory, disk=n_pairs * dtype.itemsize, work=n_pairs * (selection.n_columns + 20), steps=1)

    def advice_if_too_large(self) -> str:
        return "Choose fewer `rows`, or measure a part at a time with `against`."

    def run(self, run: Run) -> Outcome:
        selection, against = run.prepared.selection, None
        outcome = Outcome(notes=notes_on_dominance(self, run))
        if other := self._select_against(selection, run.sources):
            prepared = prepare(other, self, self.distance.embedding, run.prepared.statistics, run.progress)
            other, against = prepared.selection, prepared.values
            outcome.arrays["against_rows"] = other.row_numbers()
            for note in matching.notes_on_match(selection.columns, other.columns) + other.notes:
                outcome.notes.append(Note(code=note["code"], message=f"In `against`: {note['message']}"))
        out = npy.allocate(run.folder / "distances.npy", *self._layout(selection, other))
        distances(run.data, self.distance, against=against, out=out, progress=run.progress)
        outcome.arrays["distances"] = out
        return outcome

    def _select_against(self, first: Selection, sources: Sources) -> Selection | None:
        if sources.against is None:
            return None
        width = matching.headerless_width(first.dataset)
        columns = matching.match_columns(first.columns, width, sources.against)
        return select(sources.against, self.model_copy(update={"rows": None, "columns": columns}))

    def _layout(
        self, first: Selection, other: Selection | None
    ) -> tuple[tuple[int, ...], np.dtype[np.floating]]:
        if other is None:
            return distances_layout(first.n_rows, None, first.dtype, self.distance)
        dtype = np.promote_types(first.dtype, other.dtype)
        return distances_layout(first.n_rows, other.n_rows, dtype, self.distance)
