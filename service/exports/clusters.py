"""What each cluster is like, in the user's own names and units."""

from itertools import islice
from typing import Any

import numpy as np
from pydantic_core import to_json

from gpu_kernels.algorithms.numbering import NOISE
from gpu_kernels.common import Array
from service.exports import profiles
from service.exports.colors import color_of
from service.exports.finished import FinishedJob
from service.exports.profiles import Grouping, Moments, Numbers
from service.exports.schemas import ClustersQuery
from service.exports.typical import remoteness
from service.exports.variables import NO_NUMBERS, nominal_names, read_numbers
from service.preparation.columns import read_levels
from service.preparation.selection import LEFT_OUT

_N_DISTINCTIVE = 5
_N_LEVELS = 10
_PAGE_VALUES = 1 << 20  # profile values and shares, roughly
_VALUES_PER_CLUSTER = 50  # what the other fields cost

Json = dict[str, Any]


def clusters_as_json(job: FinishedJob, query: ClustersQuery) -> bytes:
    labels, numbers, nominal = job.array("labels"), read_numbers(job), nominal_names(job)
    if query.columns == 0:  # Members alone need no pass over the table.
        numbers, nominal, query = NO_NUMBERS, [], query.model_copy(update={"typical": 0})
    fitting = max(1, _PAGE_VALUES // (_VALUES_PER_CLUSTER + len(numbers.names) + _N_LEVELS * len(nominal)))
    n_clusters = job.result["n_clusters"]
    page = range(n_clusters)[int(query.cursor or 0) :][: min(fitting, query.limit or fitting)]
    grouping = _grouping(labels, page)
    bounds = grouping.bounds.tolist()

    moments = profiles.moments(numbers, grouping)
    shown = _most_distinguishing(moments, np.diff(bounds), query.columns)
    items = [
        {"cluster": cluster, "color": color_of(cluster), "size": bounds[group + 1] - bounds[group]}
        | _profile(numbers, moments, group, shown)
        for group, cluster in enumerate([*page, NOISE])
    ]
    overall = {"size": len(grouping.entries), **_profile(numbers, moments, -1, shown)}
    _add_numeric_contrasts(items, numbers, moments)
    for name in nominal:
        _add_levels(items, overall, job, name, grouping)

    members, typical = [], []
    ranks = remoteness(job, grouping, page) if query.typical else np.empty(0)
    for group, item in enumerate(items):
        span = slice(bounds[group], bounds[group + 1])
        entries = grouping.entries[span]
        members.append(entries[: query.members])
        typical.append(entries[_least(ranks[span], query.typical)])
        item["typical_rows"] = typical[-1].tolist()
        item["distinctive"] = sorted(item["distinctive"], key=lambda c: -abs(c["effect"]))[:_N_DISTINCTIVE]
    _add_names(items, "members", members, job)
    _add_names(items, "typical", typical, job)

    for item in (*items, overall):
        item["levels"] = dict(islice(item["levels"].items(), query.columns))

    noise = items.pop()
    answer = {
        "items": items,
        "next": str(page.stop) if page.stop < n_clusters else None,
        "overall": overall,
        "noise": noise if noise["size"] else None,
        "n_left_out": len(labels) - len(grouping.entries),
    }
    return to_json(answer, inf_nan_mode="null")


def _grouping(labels: Array, page: range) -> Grouping:
    """The page's clusters, then noise, then all other clusters as one group, which counts in the whole."""
    entries = np.flatnonzero(labels != LEFT_OUT)
    labels = labels[entries]
    groups = np.where((labels >= page.start) & (labels < page.stop), labels - page.start, len(page) + 1)
    groups[labels == NOISE] = len(page)
    # A stable sort of 16-bit keys is a radix sort.
    order = np.argsort(groups.astype(np.min_scalar_type(len(page) + 1)), kind="stable")
    return Grouping(entries[order], groups[order], len(page) + 2)


def _most_distinguishing(moments: Moments, sizes: Array, count: int | None) -> Array:
    """The columns, in their own order, with the greatest share of their variance between the groups."""
    if count is None:
        return np.arange(moments.means.shape[1])
    with np.errstate(all="ignore"):
        effects = (moments.means[:-1] - moments.means[-1]) / moments.spreads[-1]
    return np.sort(_least(-(sizes @ np.nan_to_num(effects, posinf=0, neginf=0) ** 2), count))


def _profile(numbers: Numbers, moments: Moments, group: int, columns: Array) -> Json:
    names = [numbers.names[column] for column in columns.tolist()]
    return {
        "profile": dict(zip(names, moments.means[group, columns].tolist(), strict=True)),
        "spread": dict(zip(names, moments.spreads[group, columns].tolist(), strict=True)),
        "levels": {},
    }


def _contrast(column: str, level: str | None, value: float, overall: float, effect: float) -> Json:
    return {"column": column, "level": level, "value": value, "overall": overall, "effect": effect}


def _add_numeric_contrasts(items: list[Json], numbers: Numbers, moments: Moments) -> None:
    overall = moments.means[-1]
    with np.errstate(all="ignore"):
        all_effects = (moments.means[: len(items)] - overall) / moments.spreads[-1]
    all_effects[~np.isfinite(all_effects)] = 0
    for item, means, effects in zip(items, moments.means, all_effects, strict=False):
        item["distinctive"] = [
            _contrast(numbers.names[column], None, means[column], overall[column], effects[column])
            for column in _least(-np.abs(effects), _N_DISTINCTIVE).tolist()
            if effects[column]
        ]


def _add_levels(items: list[Json], overall: Json, job: FinishedJob, name: str, grouping: Grouping) -> None:
    """Describe one nominal column."""
    column = read_levels(job.dataset, name)
    found = profiles.shares(column.codes, grouping)
    levels, bounds = [str(level) for level in column.values], found.bounds.tolist()
    # A level counts as a column of zeros and ones.
    with np.errstate(invalid="ignore"):
        effects = np.nan_to_num((found.shares - found.overall) / np.sqrt(found.overall * (1 - found.overall)))
    for group, item in (*enumerate(items), (grouping.n_groups, overall)):
        start, stop = bounds[group], bounds[group + 1]
        shown = range(start, stop)[:_N_LEVELS]
        item["levels"][name] = {levels[found.codes[at]]: found.shares[at] for at in shown}
        if shown and item is not overall and effects[at := start + int(effects[start:stop].argmax())] > 0:
            level = levels[found.codes[at]]
            item["distinctive"].append(
                _contrast(name, level, found.shares[at], found.overall[at], effects[at])
            )


def _least(values: Array, count: int) -> Array:
    """The places of the `count` least values, least first. Ties go to the lowest place."""
    if len(values) <= count:
        return np.argsort(values, kind="stable")
    places = np.flatnonzero(values <= np.partition(values, count)[count])
    return places[np.argsort(values[places], kind="stable")[:count]]


def _add_names(items: list[Json], field: str, entries: list[Array], job: FinishedJob) -> None:
    names, start = job.names_or_numbers(np.concatenate(entries)).to_pylist(), 0
    for item, part in zip(items, entries, strict=True):
        item[field], start = names[start : start + len(part)], start + len(part)
