"""An algorithm that the product lacks. `test_new_algorithm.py` adds this file to a copy of `analyses/`."""

from typing import Literal

import numpy as np
from pydantic import Field

from gpu_kernels.algorithms.driver import Cost
from service.analyses import labels
from service.analyses.about import About
from service.analyses.base import JobSpec


class ToySpec(JobSpec):
    """Deal the rows into clusters in turn."""

    about = About(
        title="Round robin",
        purpose="Clusters of equal size",
        inputs=("table",),
        outputs=("labels",),
        citations=("The citation of this test.",),
        main_fields=("n_piles",),
        examples={"Three piles": {"n_piles": 3}},
    )

    algorithm: Literal["toy"]
    n_piles: int = Field(2, ge=1, le=9, description="How many clusters to deal into.")

    def cost(self, selection, sources):
        return Cost(work=selection.n_rows) + labels.labels_cost(self, selection, self.n_piles)

    def run(self, run):
        found = np.arange(run.data.n_rows, dtype=np.int32) % self.n_piles
        return labels.labelled(run, found, np.bincount(found))
