"""What every job with labels reports: sizes, the silhouette, and notes on the fit."""

import numpy as np

from gpu_kernels import InputError, Metric, silhouette_score
from gpu_kernels.algorithms.silhouette import SAMPLE_ROWS
from gpu_kernels.common import Array
from gpu_kernels.embeddings import Embedding
from service.analyses.base import Cost, JobSpec, Outcome, Run
from service.preparation.selection import LEFT_OUT, Selection
from service.problems import Note, problem_from, quoted

_DOMINANT_SHARE = 0.9
_DOMINANCE_SAMPLE_ROWS = 2000


def labelled(run: Run, labels: Array, sizes: Array) -> Outcome:
    result = {"n_clusters": len(sizes), "sizes": sizes.tolist()}
    return Outcome(result, {"labels": run.prepared.selection.spread(labels, LEFT_OUT)})


def labels_cost(spec: JobSpec, selection: Selection) -> Cost:
    cost = Cost(memory=4 * selection.dataset.n_rows, disk=4 * selection.dataset.n_rows)
    if not spec.scores:
        return cost
    sample_cells = min(selection.n_rows, SAMPLE_ROWS) * selection.n_columns
    return cost + Cost(
        memory=8 * selection.n_rows + 32 * sample_cells,
        work=sample_cells * min(selection.n_rows, SAMPLE_ROWS),
    )


def add_silhouette(outcome: Outcome, spec: JobSpec, run: Run, metric: Metric) -> None:
    """A score that fails never loses the labels."""
    if not spec.scores:
        return
    rows, labels = run.prepared.selection.rows, outcome.arrays["labels"]
    labels = labels if rows is None else labels[rows]
    try:
        score = silhouette_score(run.data, labels, metric, seed=spec.seed, progress=run.progress)
    except Exception as error:  # A cancellation is no `Exception`, and passes.
        outcome.result["silhouette"] = None
        message = f"There is no silhouette. {problem_from(error)['detail']}"
        outcome.notes.append(Note(code="no_silhouette", message=message))
        return
    outcome.result["silhouette"] = score.value
    if score.n_rows < len(labels):
        message = f"The silhouette is estimated from a sample of {score.n_rows:,} of {len(labels):,} rows."
        outcome.notes.append(Note(code="sampled_silhouette", message=message))


def require_clusterable(k: int, selection: Selection) -> None:
    if k > selection.n_rows:
        left_out = selection.dataset.n_rows - selection.n_rows
        raise InputError(
            "invalid_k",
            f"k is {k}, but the job has only {selection.n_rows} rows"
            + (f" ({left_out} more are left out)" if left_out else "")
            + ". Ask for fewer clusters.",
        )


def notes_on_convergence(converged: bool, max_iter: int) -> list[Note]:
    message = f"The fit had not converged after max_iter = {max_iter} updates. Raise max_iter or tol."
    return [] if converged else [Note(code="not_converged", message=message)]


def notes_on_dominance(spec: JobSpec, run: Run) -> list[Note]:
    """Warn when one unscaled column all but decides the distances."""
    values, metric = run.prepared.values, spec.distance
    ignores_scale = metric.embedding is not Embedding.NONE or metric.name in ("hamming", "jaccard")
    if ignores_scale or spec.standardize != "none" or values.shape[1] < 2:
        return []
    with np.errstate(all="ignore"):
        variances = values[:: -(-len(values) // _DOMINANCE_SAMPLE_ROWS)].var(axis=0, dtype=np.float64)
        share = variances.max() / variances.sum()
    if not share >= _DOMINANT_SHARE:
        return []
    message = (
        f"Column {quoted(run.prepared.selection.columns[variances.argmax()])} holds {share:.0%} of the "
        "variance, so it dominates the distances. If the columns have different units, set `standardize`."
    )
    return [Note(code="dominant_column", message=message)]
