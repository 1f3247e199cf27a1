"""A finished job's downloads. Large ones are rendered a block at a time, so memory stays flat."""

from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.responses import FileResponse

from gpu_kernels import InputError
from service.analyses.base import algorithms_with
from service.api.delivery import CHUNK_BYTES, MEDIA_TYPES, Keeping, in_blocks, run_reserved, through_file
from service.api.dependencies import Services
from service.api.finished_jobs import open_finished, open_kept, with_model
from service.api.routes.jobs import ReadableJob
from service.core.problems import ServiceError, listed, quoted
from service.core.validation import RequestModel
from service.exports import matlab
from service.exports.arrays import ArrayExport, ArrayFormat
from service.exports.clusters import clusters_as_json
from service.exports.schemas import ArrayQuery, Clusters, ClustersQuery, Dendrogram, DendrogramQuery
from service.exports.table import RESULT_COLUMNS, ResultTable
from service.exports.table_csv import csv_block_height, render_csv
from service.exports.table_parquet import write_parquet
from service.exports.table_xlsx import require_sheet_shape, write_xlsx
from service.exports.text import BLOCK_CELLS
from service.exports.trees import TreeExport
from service.exports.typical import remoteness_bytes
from service.jobs.tables import JobRecord
from service.lifespan import AppState

router = APIRouter(prefix="/v1/jobs/{job_id}", tags=["results"])


def _download(*extensions: str) -> dict[str, Any]:
    content: dict[str, Any] = {MEDIA_TYPES[extension]: {} for extension in extensions}
    return {"response_class": Response, "responses": {200: {"content": content}}}


@router.get("/arrays/{name}.{extension}", **_download("npy", "json", "csv", "mat"))
async def download_array(
    job: ReadableJob,
    name: Annotated[str, Path(examples=["labels"])],
    extension: Annotated[ArrayFormat, Path(examples=["json"])],
    query: Annotated[ArrayQuery, Query()],
    services: Services,
    keep: Keeping,
) -> Response:
    """One of the job's `arrays`. JSON is a bare nested list, and CSV has no header."""
    job.require_success()
    if name not in job.arrays:
        detail = f"This job has no array {quoted(name)}. It has {listed(list(job.arrays))}."
        raise ServiceError(404, "array_not_found", detail)
    shape, side = tuple(job.arrays[name]["shape"]), None
    if query.form and (name != "distances" or len(shape) != 1):
        raise InputError("invalid_form", "`form` applies only to the distances within one dataset.")
    if query.form == "square":
        side = job.arrays["rows"]["shape"][0]
        shape = (side, side)
    path = services.directory.jobs / job.id / f"{name}.npy"
    if extension == "npy" and side is None:
        download = FileResponse(path, media_type=MEDIA_TYPES[extension], filename=path.name)
        download.chunk_size = CHUNK_BYTES
        return download
    if extension == "mat":
        matlab.require_fit(shape, job.arrays[name]["dtype"])
    export = ArrayExport(await keep(path.parent) / path.name, shape, extension, is_square=side is not None)
    height = max(1, BLOCK_CELLS // export.row_cells)
    return await in_blocks(services, export.render, export.n_rows, height, f"{name}.{extension}")


@router.get("/table.{extension}", **_download("csv", "xlsx", "parquet"))
async def download_table(
    job: ReadableJob,
    extension: Annotated[Literal["csv", "xlsx", "parquet"], Path(examples=["csv"])],
    _query: Annotated[RequestModel, Query()],
    services: Services,
    request: Request,
    keep: Keeping,
) -> Response:
    """The dataset's rows, in order, with their `cluster`, `predicted` class or `silhouette`."""
    _require_any(job, *RESULT_COLUMNS)
    finished, filename = await open_kept(job, services, keep), f"table.{extension}"
    if extension == "csv":
        height = await services.pool.run(csv_block_height, finished)
        return await in_blocks(services, partial(render_csv, finished), finished.n_entries, height, filename)
    if extension == "xlsx":
        require_sheet_shape(ResultTable(finished))
    write = write_xlsx if extension == "xlsx" else write_parquet
    return await through_file(services, request, partial(write, finished), filename, finished.n_entries)


@router.get("/clusters", response_model=Clusters)
async def read_clusters(
    job: ReadableJob, query: Annotated[ClustersQuery, Query()], services: Services
) -> Response:
    """Each cluster's members, its profile in original units against the whole, and what sets it apart."""
    _require_any(job, "labels")
    finished = await with_model(await open_finished(job, services), job, services)
    extra = remoteness_bytes(finished) if query.typical and query.columns != 0 else 0
    content = await run_reserved(
        services, finished.n_entries, clusters_as_json, finished, query, extra_bytes=extra
    )
    return Response(content, media_type="application/json")


@router.get("/dendrogram", response_model=Dendrogram)
async def read_dendrogram(
    job: ReadableJob, query: Annotated[DendrogramQuery, Query()], services: Services, request: Request
) -> Response:
    """What a drawing of the top of the tree needs."""
    tree = await _tree(job, services)
    write = partial(tree.write_dendrogram, query.leaves)
    return await through_file(services, request, write, "dendrogram.json", tree.job.n_entries)


@router.get("/tree.newick", **_download("newick"))
async def download_tree(
    job: ReadableJob, _query: Annotated[RequestModel, Query()], services: Services, request: Request
) -> Response:
    """The whole tree, with the rows' names. A branch is as long as the heights at its ends differ."""
    tree = await _tree(job, services)
    return await through_file(services, request, tree.write_newick, "tree.newick", tree.job.n_entries)


def _require_any(job: JobRecord, *arrays: str) -> None:
    job.require_success()
    if job.arrays.keys().isdisjoint(arrays):
        detail = f"This job has no clusters. Its arrays are {listed(list(job.arrays))}."
        advice = " Cut its tree with a `cut` job." if "linkage" in job.arrays else ""
        raise ServiceError(404, "no_clusters", detail + advice)


async def _tree(job: JobRecord, services: AppState) -> TreeExport:
    job.require_success()
    if "linkage" not in job.arrays:
        detail = f"This {job.spec['algorithm']} job has no tree. Run {algorithms_with('tree')}."
        raise ServiceError(404, "no_tree", detail)
    return TreeExport(await open_finished(job, services))
