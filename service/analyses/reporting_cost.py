"""The cost of a job that fits by pairwise distances, and then reports."""

from gpu_kernels.algorithms.driver import Cost
from gpu_kernels.algorithms.pair_costs import points_cost
from service.analyses.base import JobSpec
from service.preparation.selection import Selection

_RESULT_BYTES_PER_ROW = 24


def then_reporting(fit: Cost, reporting: Cost, spec: JobSpec, selection: Selection) -> Cost:
    """The fit has freed its memory by then, but for the transformed rows and its result."""
    held = points_cost(selection.shape, spec.distance).memory + _RESULT_BYTES_PER_ROW * selection.n_rows
    return fit.then(reporting + Cost(held))
