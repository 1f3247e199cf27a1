"""What gives a row its colour: a cluster, a predicted class, or a column's level."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gpu_kernels.algorithms.numbering import NOISE
from gpu_kernels.common import Array
from service.core.problems import Note, counted
from service.exports.colors import NEUTRAL_COLOR, color_of, marker_of
from service.exports.finished import FinishedJob
from service.plots.schemas import LegendGroup
from service.preparation.columns import Levels
from service.preparation.selection import LEFT_OUT

_MAX_GROUPS = 10_000


@dataclass(frozen=True)
class Partition:
    legend: str | None
    groups: list[LegendGroup]
    places: Array  # of each entry asked about, in `groups`


def partition_of(job: FinishedJob, entries: Array) -> Partition:
    if "labels" in job.array_names:
        return by_cluster(job, job.array("labels")[entries])
    if "predictions" in job.array_names:
        return by_level("Predicted class", Levels(job.result["classes"], job.array("predictions")[entries]))
    return undivided(len(entries))


def by_cluster(job: FinishedJob, labels: Array) -> Partition:
    values = job.result.get("label_values")

    def name(label: int) -> str:
        return "Noise" if label == NOISE else str(values[label] if values else label)

    return _partition(job.spec.get("label_column") or "Cluster", labels, name, are_clusters=True)


def by_level(legend: str, levels: Levels) -> Partition:
    return _partition(legend, levels.codes, lambda code: "Missing" if code < 0 else str(levels.values[code]))


def undivided(n_rows: int) -> Partition:
    group = LegendGroup(name="All", cluster=None, size=n_rows, color=color_of(0), marker="circle")
    return Partition(None, [group], np.zeros(n_rows, np.int32))


def _partition(
    legend: str, codes: Array, name: Callable[[int], str], are_clusters: bool = False
) -> Partition:
    """The code -1 comes last. Past `_MAX_GROUPS`, the smallest groups become one."""
    sizes = np.roll(np.bincount(codes + 1), -1)
    shown = np.flatnonzero(sizes)
    n_lumped = max(0, len(shown) - _MAX_GROUPS)
    shown = np.sort(shown[np.argsort(-sizes[shown], kind="stable")[:_MAX_GROUPS]])
    shown[shown == len(sizes) - 1] = -1
    groups = [
        LegendGroup(
            name=name(code),
            cluster=code if are_clusters else None,
            size=sizes[code],
            color=color_of(code),
            marker=marker_of(code),
        )
        for code in shown.tolist()
    ]
    if n_lumped:
        size = len(codes) - sizes[shown].sum()
        groups.append(
            LegendGroup(name=f"{n_lumped:,} more", cluster=None, size=size, color=NEUTRAL_COLOR, marker="x")
        )
    places = np.full(len(sizes), len(shown), np.int32)
    places[shown] = np.arange(len(shown))
    return Partition(legend, groups, places[codes])


def used_entries(job: FinishedJob) -> Array:
    entries = job.array("rows")
    # `evaluate` reads rows that then turn out to have no label.
    return entries[job.array("labels")[entries] != LEFT_OUT] if "labels" in job.array_names else entries


def unit_of(job: FinishedJob) -> str:
    return "column" if job.is_transposed else "row"


def notes_on_left_out(n_left_out: int, unit: str, why: str = "that the job left out") -> list[Note]:
    message = f"Not shown: {counted(n_left_out, unit)} {why}."
    return [Note(code="rows_left_out", message=message)] if n_left_out else []
