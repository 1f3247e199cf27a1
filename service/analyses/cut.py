from dataclasses import replace
from typing import Literal, Self

from pydantic import Field

from gpu_kernels import InputError
from gpu_kernels.algorithms.driver import Cost
from service.analyses import trees
from service.analyses.about import JOB_ID, About
from service.analyses.base import JobSpec, Outcome, Run, algorithms_with
from service.analyses.sources import Parent, References, Sources
from service.analyses.trees import CutRuleSpec
from service.preparation.recipe import Id, Recipe
from service.preparation.selection import Centers, Selection, select, select_centers

_OF_THE_TREE = ("dataset", *Recipe.model_fields)


class CutSpec(JobSpec):
    """Cut a stored tree again, without rebuilding it. The rows and their preparation are the tree's."""

    about = About(
        title="Cut of a tree",
        purpose="Other clusters from a tree that is already built",
        inputs=("table", "distances", "job"),
        outputs=("tree", "labels"),
        sweep=trees.SWEEP,
        rank=240,
        keeps_preparation=True,
        kernel_families=(),
        examples={"Cut a stored tree again": {"job": JOB_ID, "cut": {"k": 3}}},
    )

    algorithm: Literal["cut"]
    job: Id = Field(description="A job with a tree.")
    cut: CutRuleSpec = Field(description="Where to cut it.")

    def references(self) -> References:
        """The tree's job holds all that it took from other jobs, which may be gone."""
        return References(self.dataset, job=self.job)

    def inherit(self, sources: Sources) -> Self:
        tree = _tree_job(sources)
        stated = (name for name in _OF_THE_TREE if name in self.model_fields_set)
        tree.require_same(
            self, tuple(name for name in stated if getattr(self, name) is not None), "built its tree"
        )
        return self.model_copy(update={name: getattr(tree.spec, name) for name in _OF_THE_TREE})

    def select(self, sources: Sources) -> Selection:
        tree = _tree_job(sources)
        if self.centers_of:
            centers = Centers(tree.model_array("centers").copy(), tree.array("center_of_row"))
            return select_centers(sources.dataset, self, centers)
        selection = select(sources.dataset, self, tree.table_rows(), self.known_statistics(sources))
        return replace(selection, rows=tree.array("rows")) if self.transpose else selection

    def complete(self, selection: Selection, sources: Sources) -> Self:
        trees.check_cut(self.cut, selection)
        return self

    def cost(self, selection: Selection, sources: Sources) -> Cost:
        return trees.cut_cost(self, self.cut, selection)

    def run(self, run: Run) -> Outcome:
        return trees.describe_tree(self, self.cut, run, _tree_job(run.sources).array("linkage"))


def _tree_job(sources: Sources) -> Parent:
    assert sources.parent is not None
    if not sources.parent.has("linkage"):
        message = f"A `{sources.parent.spec.algorithm}` job has no tree to cut."
        raise InputError("not_a_tree", f"{message} Name a {algorithms_with('tree')} job.")
    return sources.parent
