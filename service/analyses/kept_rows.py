"""The fitted rows that a model keeps for `predict`, which must work once the dataset is deleted."""

from gpu_kernels.embeddings import Embedding
from service.analyses.base import Cost, JobSpec
from service.preparation.selection import Selection


def scales_by_fitted_rows(spec: JobSpec) -> bool:
    """Whether the metric takes column statistics from every fitted row."""
    return spec.distance.embedding in (Embedding.ZSCORE, Embedding.WHITE)


def cost_of_keeping(selection: Selection) -> Cost:
    """The dataset's own file is linked, not copied."""
    return Cost(disk=0 if selection.is_the_stored_file else selection.n_cells * selection.dtype.itemsize)
