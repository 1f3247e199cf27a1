"""Refusing a job that would leave out most of its rows, unless its request states `missing`.

Only a request is checked. A stored spec always has a `missing`, so it cannot tell whether that was stated.
"""

from gpu_kernels import InputError
from service.analyses.base import JobSpec
from service.analyses.fields import JobFields
from service.analyses.sources import Sources
from service.preparation.cells import Cells
from service.preparation.selection import Selection


def refuse_losing_most_rows(request: JobSpec, spec: JobSpec, selection: Selection, sources: Sources) -> None:
    """`spec` is the request with all that it inherits."""
    if "missing" in request.model_fields_set or not isinstance(cells := selection.source, Cells):
        return
    # A prediction for one row does not depend on how many others were left out.
    if spec.places_new_rows or (sources.ancestor and _reads_as(sources.ancestor.spec, spec)):
        return
    n_complete = cells.shape[0]
    n_used = selection.n_rows if selection.unit == "row" else n_complete
    if 2 * n_used >= cells.n_chosen:
        return
    causes = [cells.advice_on_gaps()] if cells.gaps else []
    if n_undefined := n_complete - n_used:
        causes.append(f"The metric is undefined for {n_undefined:,} of them. Choose another `metric`.")
    raise InputError(
        "too_many_missing",
        f"Only {n_used:,} of {cells.n_chosen:,} rows would be used. {' '.join(causes)} "
        "To go on with those rows alone, set `missing` to drop.",
    )


def _reads_as(parent: JobFields, child: JobSpec) -> bool:
    """Whether the child's gaps are all ones that its parent was already allowed."""
    is_alike = (child.dataset, child.missing) == (parent.dataset, parent.missing)
    return is_alike and set(child.columns or ()) <= set(parent.columns or ())
