"""What runs in a helper process: from a request to the bytes of a figure."""

import numpy as np

from gpu_kernels import SilhouetteOptions, silhouette
from gpu_kernels.algorithms.dendrogram import dendrogram
from service.core.problems import Note
from service.datasets.stored import StoredDataset
from service.exports.clustered_space import most_rows, on_cpu
from service.exports.finished import FinishedJob
from service.plots.content.curves import k_distance_figure, sweep_figure
from service.plots.content.dendrogram import dendrogram_figure
from service.plots.content.heatmap import heatmap_figure
from service.plots.content.scatter import dataset_scatter, job_scatter
from service.plots.content.silhouette import silhouette_figure
from service.plots.options import MAX_PIXELS, Appearance, DatasetOptions, Format, JobOptions, ScatterOptions
from service.plots.schemas import AnyFigure, KDistance, Kind, ScatterKind


def memory_needed(
    dataset: StoredDataset, extension: Format, appearance: Appearance, *, is_transposed: bool = False
) -> int:
    """A few float64 copies of the cells that are read, some indices for each row, and the pixels."""
    width = dataset.storage.row_length(dataset.n_rows, len(dataset.columns))
    n_cells = width * (dataset.n_rows if is_transposed else min(dataset.n_rows, most_rows(width)))
    n_pixels = min((appearance.width or 10) * (appearance.height or 10) * appearance.dpi**2, MAX_PIXELS)
    return 40 * n_cells + 100 * dataset.n_rows + (0 if extension == "json" else int(12 * n_pixels))


def make_job_figure(
    job: FinishedJob,
    notes: list[Note],
    column_job: FinishedJob | None,
    kind: Kind,
    extension: Format,
    options: JobOptions,
) -> bytes:
    figure: AnyFigure
    match kind:
        case "scatter" | "scatter3d":
            figure = job_scatter(job, kind, options)
        case "silhouette":
            figure = silhouette_figure(job)
        case "dendrogram":
            figure = dendrogram_figure(job, options.leaves)
        case "heatmap":
            figure = heatmap_figure(job, column_job, options)
        case "sweep":
            figure = sweep_figure(job, notes)
        case "k_distance":
            figure = k_distance_figure(job)
    return _encoded(figure, extension, options)


def make_dataset_figure(
    dataset: StoredDataset, name: str, kind: ScatterKind, extension: Format, options: DatasetOptions
) -> bytes:
    return _encoded(dataset_scatter(dataset, name, kind, options), extension, options)


def warm_up() -> None:
    """Load matplotlib, the fonts and Numba before the first figure is asked for."""
    _encoded(
        KDistance(title="", notes=[], axes=["", ""], ranks=[0], distances=[0], eps=0),
        "png",
        ScatterOptions.model_validate({}),
    )
    dendrogram(np.array([[0.0, 1, 1, 2]]))
    silhouette(on_cpu(np.eye(3)), SilhouetteOptions(np.array([0, 0, 1])))


def _encoded(figure: AnyFigure, extension: Format, options: ScatterOptions) -> bytes:
    if options.title is not None:
        figure.title = options.title
    if extension == "json":
        return figure.model_dump_json().encode()
    from service.plots.drawing.files import drawn

    return drawn(figure, extension, options)
