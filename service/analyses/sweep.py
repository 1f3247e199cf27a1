"""Choosing k: fit each value of a list to the same rows, score the fits, and keep the best."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from gpu_kernels import InputError
from gpu_kernels.algorithms.driver import Cost
from gpu_kernels.algorithms.silhouette import DistanceCache
from gpu_kernels.algorithms.tendency import tendency_cost
from service.analyses import labels, structure
from service.analyses.base import JobSpec, Outcome, Run
from service.analyses.starts import Count
from service.core.problems import Note, listed
from service.preparation.selection import Selection

MAX_VALUES = 100
Counts = (
    Count
    | Annotated[
        list[Count], Field(min_length=1, max_length=MAX_VALUES), AfterValidator(lambda ks: sorted(set(ks)))
    ]
)
Criterion = Literal["silhouette", "bic"]

# These say nothing against the other values of k.
_ERRORS_OF_ONE_K = ("too_few_distinct_rows", "singular_covariance")
_SCORES = ("objective", "silhouette", "bic")
_DETAILS = ("log_likelihood", "aic", "n_iter", "converged")


def values_of(k: int | list[int]) -> list[int]:
    """Ascending."""
    return k if isinstance(k, list) else [k]


def cost(
    spec: JobSpec,
    selection: Selection,
    k: int | list[int],
    cost_of: Callable[[int], Cost],
    criterion: Criterion = "silhouette",
) -> Cost:
    """The fits run one after another, while the labels of the best so far are kept."""
    if isinstance(k, int):
        return labels.scored_cost(cost_of(k), spec, selection, k)
    scored, shape = _scored_for(criterion, spec), selection.shape
    costs = [labels.scored_cost(cost_of(value), scored, selection, value) for value in k]
    total = reduce(Cost.then, costs, tendency_cost(shape, spec.distance, k[-1]))
    best = 4 * selection.n_entries + (len(k) > 1) * cost_of(k[-1]).disk
    cache = (
        DistanceCache.host_bytes(shape)
        if scored.scores and DistanceCache.pays(shape.n_features, len(k))
        else 0
    )
    return replace(total, memory=total.memory + best + cache, disk=costs[-1].disk)


def fit(
    spec: JobSpec,
    run: Run,
    k: int | list[int],
    fit_one: Callable[[int, Run], Outcome],
    criterion: Criterion = "silhouette",
) -> Outcome:
    """Return the scored outcome for one k, or for the best of a list.

    Every fit and every silhouette starts from the job's seed. So the silhouettes share one sample of rows,
    and the outcome is that of a job with the chosen k alone.
    """
    if isinstance(k, int):
        outcome = fit_one(k, run)
        labels.add_silhouette(outcome, spec, run)
        return outcome

    scored = _scored_for(criterion, spec)
    # A GPU measures a sample again faster than it could fetch the distances.
    is_cached = run.data.backend.name == "cpu" and DistanceCache.pays(run.data.n_features, len(k))
    cache = DistanceCache() if is_cached else None
    entries, errors, unscored = [], {}, {}
    best: tuple[int, Outcome] | None = None
    for value in k:
        part = replace(run, progress=_progress_of(value, k, run))
        try:
            outcome = fit_one(value, part)
        except InputError as error:
            if error.code not in _ERRORS_OF_ONE_K:
                raise
            errors[value] = error
            entries.append(_entry(value, Outcome()))
            continue
        labels.add_silhouette(outcome, scored, part, cache, is_needed=criterion == "silhouette")
        for note in outcome.notes:
            if note["code"] == "no_silhouette" and value > 1:
                unscored[value] = note
        entries.append(_entry(value, outcome))
        if best is None or _rank(outcome, criterion) > _rank(best[1], criterion):
            best = value, outcome
        del outcome  # Frees its labels before the next fit.
    if best is None:
        raise errors[k[0]]

    chosen, outcome = best
    # Cached distances are summed in another order, which can change the last digits.
    if cache and outcome.result["silhouette"] is not None:
        rescored = replace(outcome, result={}, notes=[])
        labels.add_silhouette(rescored, scored, part, is_needed=True)
        outcome.result |= rescored.result
        entries[k.index(chosen)] = _entry(chosen, outcome)
    outcome.result |= {"k": chosen, "chosen_by": criterion, "sweep": entries}
    unscored.pop(chosen, None)  # It has its own note.
    outcome.notes += _notes_on_errors(errors) + _notes_on_unscored(unscored)
    outcome.notes += structure.notes(spec, part, k, outcome)
    if len(k) > 1:
        outcome.notes += _notes_on_range(chosen, k, criterion, run)
    return outcome


def _scored_for(criterion: Criterion, spec: JobSpec) -> JobSpec:
    """`scores: false` cannot skip the score that makes the choice."""
    return spec.model_copy(update={"scores": True}) if criterion == "silhouette" else spec


def _progress_of(value: int, ks: list[int], run: Run) -> Callable[[str, float], None]:
    """A fit's own stages each count from 0, so the sweep's fraction counts whole fits, weighed by their k."""
    done = sum(k for k in ks if k < value) / sum(ks)
    return lambda stage, fraction: run.progress("sweep", done)


def _entry(k: int, outcome: Outcome) -> dict[str, Any]:
    found = {"objective": outcome.objective} | outcome.result
    scores = {name: found.get(name) for name in _SCORES}
    return {"k": k} | scores | {name: found[name] for name in _DETAILS if name in found}


def _rank(outcome: Outcome, criterion: Criterion) -> tuple[bool, float]:
    """Of equals, the smaller k stays."""
    if criterion == "bic":
        return True, -(outcome.result["bic"] + outcome.bic_penalty)
    silhouette = outcome.result["silhouette"]
    return silhouette is not None, silhouette or 0.0


def _notes_on_errors(errors: dict[int, InputError]) -> list[Note]:
    if not errors:
        return []
    message = f"No fit was possible for k = {listed(list(errors))}. {errors[min(errors)].message}"
    return [Note(code="k_skipped", message=message)]


def _notes_on_unscored(unscored: dict[int, Note]) -> list[Note]:
    if not unscored:
        return []
    message = f"For k = {listed(list(unscored))}: {unscored[min(unscored)]['message']}"
    return [Note(code="k_unscored", message=message)]


def _notes_on_range(chosen: int, ks: list[int], criterion: Criterion, run: Run) -> list[Note]:
    fewest_scored = 1 if criterion == "bic" else 2
    if chosen == ks[-1] and chosen < run.data.n_rows:
        end, advice = "largest", "larger"
    elif chosen == ks[0] and chosen > fewest_scored:
        end, advice = "smallest", "smaller"
    else:
        return []
    message = f"The chosen k = {chosen} is the {end} that was tried, so a {advice} one may be better still."
    return [Note(code="k_at_end_of_range", message=message)]
