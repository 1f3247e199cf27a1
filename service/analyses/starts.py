"""The fields that partitions share: the number of clusters, and where they start."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from gpu_kernels import InputError
from gpu_kernels.algorithms.starts import checked_centers
from gpu_kernels.common import Array
from service.core.problems import counted
from service.preparation.pipeline import Prepared
from service.preparation.recipe import Name, RowNumber, StrictSpec
from service.preparation.selection import Selection

Count = Annotated[int, Field(ge=1, lt=2**31)]
Restarts = Annotated[
    Count | None,
    Field(description="Starts to take the best of. The default suits the table and the algorithm."),
]
MaxUpdates = Annotated[int, Field(ge=0, lt=2**31, description="The most updates in a run.")]
Rows = Annotated[list[RowNumber | Name], Field(min_length=1, description="Row numbers or row names.")]


class StartRowsSpec(StrictSpec):
    """A start from given rows. The clusters are numbered in their order."""

    rows: Rows

    def positions(self, k: int, selection: Selection) -> Array:
        if len(self.rows) != k:
            raise InputError("invalid_init", f"k is {k}, but `init` names {counted(len(self.rows), 'row')}.")
        if len(np.unique(positions := selection.positions_of(self.rows))) < k:
            raise InputError("invalid_init", "`init` names a row twice.")
        return positions


class StartSpec(StrictSpec):
    """A given start: `rows` or `centers`. The clusters are numbered in its order."""

    rows: Rows | None = Field(None, description="Row numbers or row names.")
    centers: list[list[float]] | None = Field(None, min_length=1, description="In the space being clustered.")

    @model_validator(mode="after")
    def _one_of_the_two(self) -> Self:
        if (self.rows is None) == (self.centers is None):
            raise ValueError("give either `rows` or `centers`")
        return self

    def check(self, k: int, selection: Selection) -> Array:
        """Return the centres. Start rows are not prepared yet, so zeros stand in for them."""
        if self.rows is None:
            return checked_centers(as_array(self.centers, "centers"), k, selection.n_columns)
        StartRowsSpec(rows=self.rows).positions(k, selection)
        return np.zeros((k, selection.n_columns))

    def centers_in(self, prepared: Prepared) -> Array:
        if self.rows is None:
            return as_array(self.centers, "centers")
        return prepared.values[prepared.selection.positions_of(self.rows)].astype(np.float64)


def as_array(nested: Any, field: str) -> Array:
    try:
        return np.array(nested, np.float64)
    except ValueError as error:
        raise InputError("invalid_init", f"The lists in the start's `{field}` differ in length.") from error
