"""The dendrogram: the top of a job's tree, with its names and its cut."""

from gpu_kernels.algorithms.dendrogram import DEFAULT_LEAVES
from service.core.problems import Note
from service.exports.colors import palette
from service.exports.finished import FinishedJob
from service.plots.content.groups import notes_on_left_out, partition_of, unit_of
from service.plots.content.leaf_order import leaf_order
from service.plots.content.titles import title_of
from service.plots.schemas import DendrogramFigure

_MAX_LEAVES = 20_000  # far more than any page or screen can tell apart


def dendrogram_figure(job: FinishedJob, leaves: int | None) -> DendrogramFigure:
    side = leaf_order(job, DEFAULT_LEAVES if leaves is None else min(leaves or _MAX_LEAVES, _MAX_LEAVES))
    assert side.tree is not None
    notes, n_tips = [], len(job.array("linkage")) + 1
    if side.n_leaves < n_tips:
        message = f"The top of a tree of {n_tips:,} leaves, drawn as {side.n_leaves:,} branches."
        notes.append(Note(code="top_of_tree", message=message))
    if job.result.get("n_clusters", 0) > 1 and side.tree.cut_height is None:
        notes.append(
            Note(code="uneven_cut", message="No one height gives these clusters. Colours show the cut.")
        )
    if side.leaves.colors and None in side.leaves.clusters:
        notes.append(Note(code="cut_below_leaves", message="A grey leaf holds several clusters."))
    return DendrogramFigure(
        title=title_of(job),
        notes=notes + notes_on_left_out(job.n_entries - len(side.entries), unit_of(job)),
        tree=side.tree,
        leaves=side.leaves,
        groups=partition_of(job, side.entries).groups if side.leaves.colors else [],
        palette=palette(),
    )
