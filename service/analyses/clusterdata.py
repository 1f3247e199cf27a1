from typing import Literal

from pydantic import Field

from gpu_kernels.algorithms.cuts import clusterdata_cut
from gpu_kernels.interface.hierarchy import Linkage
from service.analyses.about import About
from service.analyses.hierarchical import CITATION, AgglomerativeSpec
from service.analyses.trees import KERNEL_FAMILIES, CutRuleSpec


class ClusterdataSpec(AgglomerativeSpec):
    """Build a tree and cut it by one number, as MATLAB's `clusterdata` does."""

    about = About(
        title="Tree with one cutoff",
        purpose="The same clusters as a MATLAB script",
        inputs=("table", "distances"),
        outputs=("tree", "labels"),
        citations=(CITATION,),
        rank=80,
        main_fields=("linkage",),
        kernel_families=KERNEL_FAMILIES,
        examples={"MATLAB's clusterdata(X, 2)": {"cutoff": 2}},
    )

    algorithm: Literal["clusterdata"]
    cutoff: float = Field(
        gt=0, lt=2**31, description="Below 2, an inconsistency; otherwise a whole number of clusters."
    )
    linkage: Linkage = Field("single", description="How the distance between two clusters is measured.")

    def cut_rule(self) -> CutRuleSpec:
        return CutRuleSpec(**vars(clusterdata_cut(self.cutoff)))
