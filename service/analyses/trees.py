"""What the jobs with a tree share: the rule for a cut, and everything that is reported of a tree."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from gpu_kernels.algorithms import cophenetic, cuts
from gpu_kernels.algorithms.driver import Cost
from gpu_kernels.algorithms.tree import has_inversions
from gpu_kernels.common import Array
from service.analyses import labels, sweep
from service.analyses.about import Sweep
from service.analyses.base import JobSpec, Outcome, Run
from service.analyses.reporting_cost import then_reporting
from service.analyses.starts import Count
from service.core.problems import Note, problem_from
from service.preparation.recipe import StrictSpec
from service.preparation.selection import Selection

SWEEP = Sweep("cut.k", "Height of the highest link kept")
KERNEL_FAMILIES = "hierarchy", "neighbors"  # Single linkage is a search for neighbours.
_BYTES_PER_ROW = 2 * 4 * 8  # of a tree and its inconsistency
MATRIX_ADVICE = (
    "It holds the distance of every pair. Single linkage needs no such matrix, nor do ward, centroid and "
    "median under a Euclidean metric. Or run kmeans with a few thousand clusters, and build the tree with "
    "`centers_of`."
)


class CutRuleSpec(StrictSpec):
    """One of `k`, `height` and `inconsistency`. A link equal to the cutoff is kept."""

    k: sweep.Counts | None = Field(None, description="Exactly this many clusters, or the best of a list.")
    height: float | None = Field(None, ge=0, description="Undo the links above this height.")
    inconsistency: float | None = Field(None, ge=0, description="Undo the links with a higher coefficient.")
    depth: Count = Field(cuts.DEFAULT_DEPTH, description="The levels of links that a coefficient covers.")

    @model_validator(mode="after")
    def _one_of_the_three(self) -> Self:
        if [self.k, self.height, self.inconsistency].count(None) != 2:
            raise ValueError("give one of `k`, `height` and `inconsistency`")
        return self

    @property
    def rule(self) -> cuts.Cut:
        """Of a cut that is not by `k`."""
        if self.inconsistency is not None:
            return cuts.InconsistencyCut(self.inconsistency, self.depth)
        return cuts.HeightCut(self.height or 0.0)


OptionalCut = Annotated[CutRuleSpec | None, Field(description="Without a cut, the job gives only the tree.")]


def check_cut(cut: CutRuleSpec | None, selection: Selection) -> None:
    if cut and cut.k:
        labels.require_clusterable(sweep.values_of(cut.k)[-1], selection)


def cut_cost(spec: JobSpec, cut: CutRuleSpec | None, selection: Selection) -> Cost:
    n_rows = selection.n_rows
    cutting = cuts.cut_cost(n_rows, cut.depth if cut else cuts.DEFAULT_DEPTH) + Cost(
        disk=_BYTES_PER_ROW * n_rows
    )
    return cutting if cut is None else sweep.cost(spec, selection, cut.k or n_rows, lambda k: cutting)


def new_tree_cost(building: Cost, spec: JobSpec, cut: CutRuleSpec | None, selection: Selection) -> Cost:
    reporting = Cost(cuts.cut_cost(selection.n_rows).memory)
    if spec.scores:
        tree = Cost(_BYTES_PER_ROW * selection.n_rows)
        reporting = reporting.then(tree + cophenetic.cophenetic_cost(selection.shape, spec.distance))
    return then_reporting(building, reporting, spec, selection).then(cut_cost(spec, cut, selection))


def describe_tree(spec: JobSpec, cut: CutRuleSpec | None, run: Run, tree: Array) -> Outcome:
    outcome = Outcome()
    if cut and cut.k:
        outcome = sweep.fit(spec, run, cut.k, lambda k, part: _cut(tree, cuts.CountCut(k), part))
    elif cut:
        outcome = _cut(tree, cut.rule, run)
        labels.add_silhouette(outcome, spec, run)
    if has_inversions(tree):
        message = (
            "The tree has inversions: some link is lower than one beneath it, as centroid and median linkage "
            "allow. `linkage` keeps the order of the merges, and a cut by `k` undoes the last ones."
        )
        outcome.notes.append(Note(code="inversions", message=message))
    depth = cut.depth if cut else cuts.DEFAULT_DEPTH
    outcome.arrays |= {
        "linkage": tree,
        "inconsistency": cuts.inconsistency(tree, depth, progress=run.progress),
    }
    return outcome


def describe_new_tree(spec: JobSpec, cut: CutRuleSpec | None, run: Run, tree: Array) -> Outcome:
    outcome = describe_tree(spec, cut, run, tree)
    outcome.notes += labels.notes_on_dominance(spec, run)
    if spec.scores:
        _add_cophenetic(outcome, spec, run, tree)
    return outcome


def _cut(tree: Array, rule: cuts.Cut, run: Run) -> Outcome:
    found = cuts.cut_tree(tree, rule, progress=run.progress)
    outcome, k = labels.labelled_by_size(run, found.labels, found.sizes), len(found.sizes)
    outcome.objective = float(tree[: len(tree) + 1 - k, 2].max(initial=0))
    if found.splits_tie:
        message = (
            f"The cut into {k} clusters splits a tie: it undoes one link of height "
            f"{tree[1 - k, 2]:g} and keeps another, so another partition is as good."
        )
        outcome.notes.append(Note(code="cut_splits_tie", message=message))
    return outcome


def _add_cophenetic(outcome: Outcome, spec: JobSpec, run: Run, tree: Array) -> None:
    """A score that fails never loses the tree."""
    try:
        score = cophenetic.cophenetic(run.data, run.metric, tree, seed=spec.seed, progress=run.progress)
    except Exception as error:
        labels.add_no_score(outcome, "cophenetic", problem_from(error)["detail"])
        return
    outcome.result["cophenetic"] = score.value
    if score.value is None:
        labels.add_no_score(outcome, "cophenetic", "It needs distances that differ, and heights that differ.")
    elif score.n_rows < run.data.n_rows:
        message = (
            f"The cophenetic correlation is estimated from a sample of {score.n_rows:,} of "
            f"{run.data.n_rows:,} rows."
        )
        outcome.notes.append(Note(code="sampled_cophenetic", message=message))
