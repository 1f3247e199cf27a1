from typing import Literal, Self

from gpu_kernels.algorithms.diana import DianaOptions, diana
from gpu_kernels.algorithms.driver import Cost
from service.analyses import labels, trees
from service.analyses.about import About
from service.analyses.base import JobSpec, Outcome, Run
from service.analyses.sources import Sources
from service.preparation.selection import Selection


class DianaSpec(JobSpec):
    """Build a tree from the top, by splitting the widest cluster in two, and cut it if asked."""

    about = About(
        title="Divisive tree (DIANA)",
        purpose="A tree whose first splits matter most",
        inputs=("table", "distances"),
        outputs=("tree", "labels"),
        sweep=trees.SWEEP,
        citations=("Kaufman, L. and Rousseeuw, P. J. (1990). Finding Groups in Data. Wiley.",),
        rank=70,
        main_fields=("cut",),
        kernel_families=trees.KERNEL_FAMILIES,
        examples={"A divisive tree, cut at a height": {"cut": {"height": 2}}},
    )
    fixed_arithmetic = "serial"

    algorithm: Literal["diana"]
    cut: trees.OptionalCut = None

    def complete(self, selection: Selection, sources: Sources) -> Self:
        trees.check_cut(self.cut, selection)
        return self

    def cost(self, selection: Selection, sources: Sources) -> Cost:
        return trees.new_tree_cost(
            DianaOptions(self.distance).cost(selection.shape), self, self.cut, selection
        )

    def advice_if_too_large(self) -> str:
        return trees.MATRIX_ADVICE

    def run(self, run: Run) -> Outcome:
        fit = diana(run.data, DianaOptions(run.metric), run.progress)
        outcome = trees.describe_new_tree(self, self.cut, run, fit.linkage)
        outcome.result["divisive_coefficient"] = fit.divisive_coefficient
        if fit.divisive_coefficient is None:
            labels.add_no_score(outcome, "divisive_coefficient", "No two rows are apart.")
        return outcome
