"""The order of a job's entries, for a dendrogram or one side of a heat map: by its tree, or by cluster."""

from dataclasses import dataclass

import numpy as np

from gpu_kernels.algorithms.tree import node_starts
from gpu_kernels.common import Array
from service.core.problems import counted
from service.exports.clustered_space import capitalized, distance_name
from service.exports.colors import NEUTRAL_COLOR, color_of
from service.exports.finished import FinishedJob
from service.exports.trees import TreeExport
from service.plots.content.groups import partition_of, unit_of, used_entries
from service.plots.schemas import Leaves, TreeGeometry

_VISIBLE_RUNS = 6  # A small group gets so many, if it has the rows.


@dataclass(frozen=True)
class LeafOrder:
    entries: Array  # ascending, on the job's own side
    leaf_of_entry: Array
    leaves: Leaves
    tree: TreeGeometry | None = None

    @property
    def n_leaves(self) -> int:
        return len(self.leaves.sizes)


def leaf_order(job: FinishedJob, most_leaves: int) -> LeafOrder:
    return _by_tree(job, most_leaves) if "linkage" in job.array_names else _by_group(job, most_leaves)


def runs(groups: Array, most_leaves: int) -> tuple[Array, Array]:
    """Cut each group into runs of neighbours. Returns each entry's run, and each run's first entry."""
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    counts = np.minimum(sizes, np.clip(most_leaves // (4 * len(sizes)), 1, _VISIBLE_RUNS))
    spare = min(most_leaves, len(groups)) - counts.sum()
    counts += (sizes - counts) * spare // max(1, len(groups) - counts.sum())
    rank = np.arange(len(groups)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    in_order = np.repeat(np.cumsum(counts) - counts, sizes) + rank * np.repeat(counts, sizes) // np.repeat(
        sizes, sizes
    )
    run_of_entry = np.empty(len(groups), np.int64)
    run_of_entry[order] = in_order
    return run_of_entry, order[np.flatnonzero(np.diff(in_order, prepend=-1))]


def _by_group(job: FinishedJob, most_leaves: int) -> LeafOrder:
    entries = used_entries(job)
    partition = partition_of(job, entries)
    leaf_of_entry, firsts = runs(partition.places, max(most_leaves, len(partition.groups)))
    sizes = np.bincount(leaf_of_entry).tolist()
    groups = [partition.groups[place] for place in partition.places[firsts]]
    leaves = Leaves(
        labels=labels_for(job.names_or_numbers(entries[firsts]).to_pylist(), sizes, unit_of(job)),
        sizes=sizes,
        clusters=[group.cluster for group in groups],
        colors=[group.color for group in groups] if partition.legend else None,
    )
    return LeafOrder(entries, leaf_of_entry, leaves)


def labels_for(names: list[str | int | None], sizes: list[int], unit: str) -> list[str]:
    return [
        str(name) if size == 1 else f"({counted(size, unit)})"
        for name, size in zip(names, sizes, strict=True)
    ]


def _by_tree(job: FinishedJob, most_leaves: int) -> LeafOrder:
    top = TreeExport(job).top(most_leaves)
    names, sizes = top["leaf_names"].to_pylist(), top["leaf_sizes"].tolist()
    labels, clusters = labels_for(names, sizes, unit_of(job)), top["leaf_clusters"].to_pylist()
    if job.spec["centers_of"]:  # Its clusters are not the other job's.
        labels = [
            f"{name.replace('cluster', 'centre') if name else ''} ({counted(size, unit_of(job))})".strip()
            for name, size in zip(names, sizes, strict=True)
        ]
    is_cut = "labels" in job.array_names
    node_clusters = list(clusters)
    for left, right in top["children"].tolist():
        node_clusters.append(node_clusters[left] if node_clusters[left] == node_clusters[right] else None)
    node_colors = [NEUTRAL_COLOR if cluster is None else color_of(cluster) for cluster in node_clusters]
    tree = TreeGeometry(
        axis=capitalized(f"height ({distance_name(job.spec['metric'], job.spec['p'])})"),
        x=top["x"].tolist(),
        y=top["y"].tolist(),
        children=top["children"].tolist(),
        link_colors=node_colors[len(sizes) :],
        cut_height=_cut_height(job) if is_cut else None,
    )
    colors = node_colors[: len(sizes)] if is_cut else None
    leaves = Leaves(labels=labels, sizes=sizes, clusters=clusters, colors=colors)
    return LeafOrder(top["rows"], top["leaf_of_row"], leaves, tree)


def _cut_height(job: FinishedJob) -> float | None:
    """A level above every link that was kept, and below every link that was undone."""
    tree = job.array("linkage")
    labels = job.array("center_labels" if job.spec["centers_of"] else "labels")
    n_tips, starts = len(tree) + 1, node_starts(tree)
    in_order = np.empty(n_tips, np.int64)
    in_order[starts[:n_tips]] = labels[labels >= 0]
    firsts = starts[n_tips:]
    is_kept = in_order[firsts] == in_order[firsts + tree[:, 3].astype(np.int64) - 1]
    low, high = tree[is_kept, 2].max(initial=0), tree[~is_kept, 2].min(initial=np.inf)
    given = (job.spec.get("cut") or {}).get("height")
    if given is not None and low <= given < high:
        return float(given)
    return float(low + high) / 2 if low < high < np.inf else None
