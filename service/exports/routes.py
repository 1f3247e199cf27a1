"""A finished job's downloads. Large ones are rendered a block at a time, so memory stays flat."""

from collections.abc import AsyncIterator, Callable
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Path, Query, Response
from fastapi.responses import FileResponse, StreamingResponse

from gpu_kernels import InputError
from service.api.dependencies import Services
from service.api.paging import Page
from service.datasets.stored import StoredDataset
from service.datasets.tables import DatasetRecord
from service.exports.arrays import ArrayExport
from service.exports.clusters import clusters_as_json
from service.exports.rows import TableExport
from service.jobs.routes import OwnJob
from service.jobs.schemas import ArrayQuery, ClustersQuery, ClusterSummary
from service.jobs.tables import JobRecord
from service.problems import ServiceError, listed, quoted

router = APIRouter(prefix="/v1/jobs/{job_id}", tags=["results"])

_MEDIA_TYPES = {"npy": "application/octet-stream", "json": "application/json", "csv": "text/csv"}
_BLOCK_CELLS = 1 << 19


async def _labelled_dataset(job: OwnJob, services: Services) -> StoredDataset:
    _require_array(job, "labels")
    record = await services.database.read(DatasetRecord.find, job.owner_id, job.spec["dataset"])
    if record is None:
        raise ServiceError(410, "dataset_deleted", "The job's dataset was deleted. Its arrays remain.")
    return record.stored(services.directory)


LabelledDataset = Annotated[StoredDataset, Depends(_labelled_dataset)]


@router.get(
    "/arrays/{name}.{extension}",
    response_class=Response,
    responses={200: {"content": {media_type: {} for media_type in _MEDIA_TYPES.values()}}},
)
async def download_array(
    job: OwnJob,
    name: Annotated[str, Path(examples=["labels"])],
    extension: Annotated[Literal["npy", "json", "csv"], Path(examples=["json"])],
    query: Annotated[ArrayQuery, Query()],
    services: Services,
) -> Response:
    """One of the job's `arrays`. JSON is a bare nested list, and CSV has no header."""
    _require_array(job, name)
    shape, side = tuple(job.arrays[name]["shape"]), None
    if query.form and (name != "distances" or len(shape) != 1):
        raise InputError("invalid_form", "`form` applies only to the distances within one dataset.")
    if query.form == "square":
        side = job.arrays["rows"]["shape"][0]
        shape = (side, side)
    path = services.directory.jobs / job.id / f"{name}.npy"
    if extension == "npy" and side is None:
        download = FileResponse(path, media_type=_MEDIA_TYPES[extension], filename=path.name)
        download.chunk_size = 1 << 20
        return download
    export = ArrayExport(path, shape, extension, is_square=side is not None)
    return await _stream(services, export.render, shape[0], export.row_cells, name, extension)


@router.get("/table.csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
async def download_table(job: OwnJob, dataset: LabelledDataset, services: Services) -> Response:
    """The dataset's rows, in order, with a `cluster` column that is empty for a row left out."""
    export = TableExport(dataset, services.directory.jobs / job.id / "labels.npy")
    return await _stream(services, export.render, dataset.n_rows, len(dataset.columns) + 1, "table", "csv")


@router.get("/clusters", response_model=Page[ClusterSummary])
async def read_clusters(
    job: OwnJob, dataset: LabelledDataset, query: Annotated[ClustersQuery, Query()], services: Services
) -> Response:
    """Each cluster's size, first members, and mean of each clustered column in its original units."""
    assert job.result is not None
    labels, n_clusters = services.directory.jobs / job.id / "labels.npy", job.result["n_clusters"]
    content = await services.pool.run(
        clusters_as_json, dataset, labels, n_clusters, job.spec["columns"], query.members
    )
    return Response(content, media_type="application/json")


def _require_array(job: JobRecord, name: str) -> None:
    job.require_success()
    if name not in job.arrays:
        detail = f"This job has no array {quoted(name)}. It has {listed(list(job.arrays))}."
        raise ServiceError(404, "array_not_found", detail)


async def _stream(
    services: Services,
    render: Callable[[int, int], bytes],
    n_rows: int,
    row_cells: int,
    name: str,
    extension: str,
) -> Response:
    height = max(1, _BLOCK_CELLS // row_cells)
    first = await services.pool.run(render, 0, min(height, n_rows))  # An error can still be an answer.

    async def blocks() -> AsyncIterator[bytes]:
        yield first
        for start in range(height, n_rows, height):
            yield await services.pool.run(render, start, min(start + height, n_rows))

    headers = {"Content-Disposition": f'attachment; filename="{name}.{extension}"'}
    if height >= n_rows:
        return Response(first, media_type=_MEDIA_TYPES[extension], headers=headers)
    return StreamingResponse(blocks(), media_type=_MEDIA_TYPES[extension], headers=headers)
