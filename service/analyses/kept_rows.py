"""What a job keeps of its rows, so that later jobs work once the dataset is deleted."""

from gpu_kernels.algorithms.driver import Cost
from gpu_kernels.common import Array
from gpu_kernels.row_transforms import RowTransform
from service.analyses.base import JobSpec, ModelSpec
from service.analyses.sources import Sources
from service.preparation.cells import Cells
from service.preparation.matching import packed_names
from service.preparation.selection import Centers, Selection


def scales_by_fitted_rows(spec: JobSpec) -> bool:
    """Whether the metric takes column statistics from every fitted row."""
    return spec.distance.row_transform in (RowTransform.ZSCORE, RowTransform.WHITE)


def cost_of_keeping(selection: Selection) -> Cost:
    """The dataset's own file is hard-linked, which is free while the dataset exists."""
    return Cost(disk=0 if selection.is_the_stored_file else selection.n_cells * selection.dtype.itemsize)


def table_row_arrays(spec: JobSpec, selection: Selection, sources: Sources) -> dict[str, Array]:
    """For a transposed job: the table's rows that it read and, for `predict` to match, their names."""
    if not spec.transpose:
        return {}
    reader = selection.source if isinstance(selection.source, Cells) else sources.ancestor
    assert reader is not None
    rows = reader.row_numbers() if isinstance(reader, Cells) else reader.table_rows()
    if isinstance(spec, ModelSpec) and (names := sources.dataset.row_names()) is not None:
        return {"table_rows": rows, "row_names": packed_names(names.take(rows))}
    return {"table_rows": rows}


def cost_of_row_records(spec: JobSpec, selection: Selection, sources: Sources) -> Cost:
    """Of the arrays in which every job says what it used."""
    size = 12 * selection.n_entries + sum(
        array.nbytes for array in table_row_arrays(spec, selection, sources).values()
    )
    if isinstance(selection.source, Centers):
        size += selection.source.values.nbytes
    return Cost(memory=size, disk=size)
