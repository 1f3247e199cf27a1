"""The fitted rows that a model keeps for `predict`, which must work once the dataset is deleted."""

from gpu_kernels.algorithms.driver import Cost
from gpu_kernels.row_transforms import RowTransform
from service.analyses.base import JobSpec
from service.preparation.selection import Selection


def scales_by_fitted_rows(spec: JobSpec) -> bool:
    """Whether the metric takes column statistics from every fitted row."""
    return spec.distance.row_transform in (RowTransform.ZSCORE, RowTransform.WHITE)


def cost_of_keeping(selection: Selection) -> Cost:
    """The dataset's own file is linked, not copied."""
    return Cost(disk=0 if selection.is_the_stored_file else selection.n_cells * selection.dtype.itemsize)
