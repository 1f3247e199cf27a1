from typing import Literal

from pydantic import Field

from gpu_kernels.algorithms.cuts import clusterdata_cut
from gpu_kernels.interface.hierarchy import Linkage
from service.analyses.hierarchical import AgglomerativeSpec
from service.analyses.trees import CutRuleSpec


class ClusterdataSpec(AgglomerativeSpec):
    """Build a tree and cut it by one number, as MATLAB's `clusterdata` does."""

    algorithm: Literal["clusterdata"]
    cutoff: float = Field(
        gt=0, lt=2**31, description="Below 2, an inconsistency; otherwise a whole number of clusters."
    )
    linkage: Linkage = "single"

    def cut_rule(self) -> CutRuleSpec:
        return CutRuleSpec(**vars(clusterdata_cut(self.cutoff)))
