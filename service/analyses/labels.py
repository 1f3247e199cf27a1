"""What every job with labels reports: sizes, the silhouette, and notes on the fit."""

import numpy as np

from gpu_kernels import InputError, Metric, SilhouetteScoreOptions, silhouette_score
from gpu_kernels.algorithms.clusters import UndefinedIndexError
from gpu_kernels.algorithms.driver import Cost
from gpu_kernels.algorithms.numbering import NOISE, cluster_order
from gpu_kernels.algorithms.silhouette import (
    DistanceCache,
    silhouette_score_cost,
)
from gpu_kernels.common import Array, row_blocks
from gpu_kernels.row_transforms import RowTransform
from service.analyses.base import JobSpec, Outcome, Run
from service.analyses.reporting_cost import then_reporting
from service.core.problems import Note, counted, problem_from, quoted
from service.preparation.pipeline import LEVEL_METRICS
from service.preparation.selection import LEFT_OUT, Selection

_DOMINANT_SHARE = 0.9
_DOMINANCE_SAMPLE_ROWS = 2000


def labelled(run: Run, labels: Array, sizes: Array) -> Outcome:
    """`labels` and `sizes` count the rows that the algorithm saw."""
    arrays = {"labels": run.selection.spread(labels, LEFT_OUT)}
    if run.selection.unit == "centre":
        arrays["center_labels"] = run.selection.over_units(labels, LEFT_OUT)
        sizes = np.bincount(arrays["labels"][arrays["labels"] >= 0], minlength=len(sizes))
    return Outcome({"n_clusters": len(sizes), "sizes": sizes.tolist()}, arrays)


def renumbering(run: Run, labels: Array, k: int, *, given_start: bool = False) -> tuple[Array, Array]:
    """The clusters in their final order, and each one's final number.

    A fit orders its clusters by the rows that it saw. With `centers_of`, the rows behind those must decide.
    """
    order = np.arange(k)
    if run.selection.unit == "centre":
        rows = run.selection.spread(labels, LEFT_OUT)
        order = cluster_order(np.bincount(rows[rows >= 0], minlength=k), given_start=given_start)
    return order, np.argsort(order).astype(np.int32)


def labelled_by_size(run: Run, labels: Array, sizes: Array, *, given_start: bool = False) -> Outcome:
    """`labelled`, after `renumbering`."""
    if run.selection.unit == "centre":
        _, numbers = renumbering(run, labels, len(sizes), given_start=given_start)
        labels = np.append(numbers, np.int32(NOISE))[labels]
    return labelled(run, labels, sizes)


def add_noise(outcome: Outcome) -> None:
    outcome.result["noise"] = int(np.count_nonzero(outcome.arrays["labels"] == NOISE))


def labels_seen(outcome: Outcome, run: Run) -> Array:
    """The final label of each row that the algorithm saw."""
    return run.selection.gather(outcome.arrays.get("center_labels", outcome.arrays["labels"]))


def labels_cost(spec: JobSpec, selection: Selection, k: int | None = None) -> Cost:
    """Without `k`, for any number of clusters."""
    cost = Cost(memory=4 * selection.n_entries, disk=4 * selection.n_entries)
    return cost + silhouette_score_cost(selection.shape, spec.distance, k) if spec.scores else cost


def scored_cost(
    fitting: Cost, spec: JobSpec, selection: Selection, k: int | None, fitted: JobSpec | None = None
) -> Cost:
    """Of a fit, or a prediction by `fitted`, and then its score. What it will store is held meanwhile."""
    scoring = labels_cost(spec, selection, k) + Cost(fitting.disk)
    # k-means does not widen its transformed rows, so the preparation's estimate covers them.
    return (
        fitting.then(scoring)
        if (fitted or spec).has_metric_centers
        else then_reporting(fitting, scoring, spec, selection)
    )


def scoring_metric(spec: JobSpec, run: Run) -> Metric:
    return run.metric if spec.score_metric == spec.metric else Metric()


def add_silhouette(
    outcome: Outcome, spec: JobSpec, run: Run, cache: DistanceCache | None = None, *, is_needed: bool = False
) -> None:
    """A score that fails never loses the labels, unless it `is_needed` to choose among partitions."""
    if not spec.scores:
        return
    labels, metric = labels_seen(outcome, run), scoring_metric(spec, run)
    try:
        score = silhouette_score(
            run.data, SilhouetteScoreOptions(labels, metric, spec.seed, cache), run.progress
        )
    except Exception as error:  # A cancellation is no `Exception`, and passes.
        if is_needed and not isinstance(error, UndefinedIndexError):
            raise
        add_no_score(outcome, "silhouette", problem_from(error)["detail"])
        return
    outcome.result["silhouette"] = score.value
    outcome.notes += notes_on_noise(labels, "The silhouette leaves")
    if score.n_rows < (n_labelled := np.count_nonzero(labels >= 0)):
        message = f"The silhouette is estimated from a sample of {score.n_rows:,} of {n_labelled:,} rows."
        outcome.notes.append(Note(code="sampled_silhouette", message=message))


def add_no_score(outcome: Outcome, name: str, reason: str) -> None:
    outcome.result[name] = None
    outcome.notes.append(Note(code=f"no_{name}", message=f"There is no {name}. {reason}"))


def notes_on_noise(labels: Array, subject: str) -> list[Note]:
    if not (n_noise := int(np.count_nonzero(labels == NOISE))):
        return []
    share = n_noise / np.count_nonzero(labels >= NOISE)
    message = f"{subject} out the noise: {counted(n_noise, 'row')}, or {share:.1%} of those used."
    return [Note(code="noise_left_out", message=message)]


def require_clusterable(k: int, selection: Selection) -> None:
    if k > selection.n_rows:
        left_out = selection.n_units - selection.n_rows
        raise InputError(
            "invalid_k",
            f"k is {k}, but the job has only {counted(selection.n_rows, selection.unit)}"
            + (f" ({left_out} more are left out)" if left_out else "")
            + ". Ask for fewer clusters.",
        )


def require_distinct_rows(k: int, values: Array) -> None:
    distinct = set()
    for row in values:
        distinct.add((row + 0).tobytes())  # Adding turns -0.0 into 0.0.
        if len(distinct) == k:
            return
    message = f"k is {k}, but the data has only {counted(len(distinct), 'distinct row')}."
    raise InputError("too_few_distinct_rows", f"{message} Ask for fewer clusters.")


def notes_on_convergence(converged: bool, max_iter: int) -> list[Note]:
    message = f"The fit had not converged after max_iter = {max_iter} updates. Raise max_iter or tol."
    return [] if converged else [Note(code="not_converged", message=message)]


def notes_on_dominance(spec: JobSpec, run: Run) -> list[Note]:
    """Warn when one unscaled column all but decides the distances."""
    values = run.prepared.values
    ignores_scale = run.metric.row_transform is not RowTransform.NONE or spec.metric in LEVEL_METRICS
    if ignores_scale or spec.standardize != "none" or spec.transpose or values.shape[1] < 2:
        return []
    with np.errstate(all="ignore"):
        columns = values[:: -(-len(values) // _DOMINANCE_SAMPLE_ROWS)].T
        variances = np.concatenate(
            [columns[block].var(axis=1, dtype=np.float64) for block in row_blocks(columns)]
        )
        share = variances.max() / variances.sum()
    if not share >= _DOMINANT_SHARE:
        return []
    message = (
        f"Column {quoted(run.selection.columns[variances.argmax()])} holds {share:.0%} of the "
        "variance, so it dominates the distances. If the columns have different units, set `standardize`."
    )
    return [Note(code="dominant_column", message=message)]
