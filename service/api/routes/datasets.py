import asyncio
import hashlib
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Body, Query, Request, Response
from fastapi.openapi.models import Example
from pydantic import Field

from service.accounts.tables import GrantRecord
from service.api import examples
from service.api.dependencies import Caller, IdempotencyKey, Services, record_in_path
from service.api.intake import create, limits_for, parse
from service.api.paging import Page, PageQuery, described, fetch_page, page_response
from service.api.upload import receive_file
from service.datasets.generate import Mixture, generate
from service.datasets.importing import copy_in
from service.datasets.ingest import UPLOAD, Fields
from service.datasets.rows import rows_as_json
from service.datasets.schemas import Dataset, DetailQuery, ImportRequest, ReadOptions, Rows, RowsQuery
from service.datasets.tables import DatasetRecord
from service.jobs.quota import UploadReservation
from service.storage.directory import remove
from service.storage.intent_markers import intent_marked

router = APIRouter(prefix="/v1/datasets", tags=["datasets"])

_IMPORT_EXAMPLES = {"file": Example(summary="An array on the server", value={"path": "/srv/embeddings.npy"})}
_GAUSSIANS = [
    {"mean": [0, 0], "covariance": [[1, 0.5], [0.5, 1]], "n": 20},
    {"mean": [5, 5], "covariance": [2, 0.5], "n": 10},
]
_MIXTURE_EXAMPLES = {"two": Example(summary="Two Gaussians", value={"components": _GAUSSIANS, "seed": 1})}


OwnDataset = Annotated[DatasetRecord, record_in_path("dataset", DatasetRecord.require)]
ReadableDataset = Annotated[DatasetRecord, record_in_path("dataset", DatasetRecord.require_readable)]


@router.post("", status_code=201, openapi_extra={"requestBody": examples.UPLOAD_BODY})
async def upload_dataset(
    options: Annotated[ReadOptions, Query()],
    request: Request,
    response: Response,
    caller: Caller,
    services: Services,
    idempotency_key: IdempotencyKey = None,
) -> Dataset:
    """Upload a table, workbook or array: as the body with `?filename=`, or as the form field `file`.

    Without a file name, the body is a JSON table.
    """
    size = int(request.headers.get("content-length", 0))
    # The body is not hashed, which would slow every upload. Its length catches most reuse of a key.
    described = f"{size} {options.model_dump_json(exclude_none=True)}"
    digest = hashlib.sha256(described.encode()).hexdigest() if idempotency_key else None
    if idempotency_key and (
        earlier := await services.database.read(DatasetRecord.earlier, caller.id, idempotency_key, digest)
    ):
        return _created(earlier, response)

    async def fill(folder: Path, reservation: UploadReservation) -> Fields:
        reservation.expect(size)
        form_filename = await receive_file(request, folder / UPLOAD, reservation)
        options.filename = options.filename or form_filename
        fields = await parse(folder / UPLOAD, options, reservation, services)
        return fields | {"idempotency_key": idempotency_key, "request_sha256": digest}

    return _created(await create(fill, caller, services), response)


@router.post("/import", status_code=201, openapi_extra={"x-precondition": "An admin has granted a folder."})
async def import_dataset(
    body: Annotated[ImportRequest, Body(openapi_examples=_IMPORT_EXAMPLES)],
    options: Annotated[ReadOptions, Query()],
    response: Response,
    caller: Caller,
    services: Services,
) -> Dataset:
    """Copy in a file that is already on the server, and read it as an upload. The file is left as it is."""
    granted = await services.database.read(GrantRecord.paths_of, caller.id)

    async def fill(folder: Path, reservation: UploadReservation) -> Fields:
        options.filename = options.filename or Path(body.path).name
        await services.pool.run(
            copy_in, body.path, granted, folder / UPLOAD, options, limits_for(services, reservation)
        )
        return await parse(folder / UPLOAD, options, reservation, services)

    return _created(await create(fill, caller, services), response)


@router.post("/generate", status_code=201)
async def generate_dataset(
    mixture: Annotated[Mixture, Body(openapi_examples=_MIXTURE_EXAMPLES)],
    response: Response,
    caller: Caller,
    services: Services,
) -> Dataset:
    """Draw rows from Gaussians, as MATLAB's `mvnrnd` does. The column `component` says from which."""

    async def fill(folder: Path, reservation: UploadReservation) -> Fields:
        return await services.pool.run(generate, mixture, folder, limits_for(services, reservation))

    return _created(await create(fill, caller, services), response)


def _created(record: DatasetRecord, response: Response) -> Dataset:
    response.headers["Location"] = f"{router.prefix}/{record.id}"
    return described(Dataset, record)


class DatasetsQuery(PageQuery, DetailQuery):
    key: str | None = Field(
        None, pattern="^[ -~]{1,255}$", description="Only the one uploaded with this `Idempotency-Key`."
    )


def _described(record: DatasetRecord, query: DetailQuery) -> Dataset:
    return described(Dataset, record, columns=[] if query.brief else record.columns)


@router.get("", response_model=Page[Dataset])
async def list_datasets(
    query: Annotated[DatasetsQuery, Query()], caller: Caller, services: Services
) -> Response:
    """Your datasets, newest first."""
    if query.key:
        record = await services.database.read(DatasetRecord.with_key, caller.id, query.key)
        return await page_response([_described(record, query)] if record else [], None)
    unread = [DatasetRecord.columns] if query.brief else []
    records, cursor = await fetch_page(services.database, DatasetRecord, caller, query, unread=unread)
    return await page_response((_described(record, query) for record in records), cursor)


@router.get("/{dataset_id}")
async def read_dataset(dataset: ReadableDataset, query: Annotated[DetailQuery, Query()]) -> Dataset:
    """How the file was read: each column's type and role, and the reader's notes."""
    return _described(dataset, query)


@router.get("/{dataset_id}/rows", response_model=Rows)
async def read_rows(
    dataset: ReadableDataset, query: Annotated[RowsQuery, Query()], services: Services
) -> Response:
    """Some of the rows, with null for a missing or infinite cell."""
    stored = dataset.stored(services.directory)
    content = await services.pool.run(rows_as_json, stored, query)
    return Response(content, media_type="application/json")


@router.delete("/{dataset_id}", status_code=204)
async def delete_dataset(dataset: OwnDataset, services: Services) -> None:
    """Remove the dataset and its files. Its finished jobs keep their arrays and can still `predict`."""
    await services.dispatcher.release(dataset)
    async with intent_marked(services.directory, [dataset.id]):
        await services.database.write(DatasetRecord.delete, dataset.owner_id, dataset.id)
        await asyncio.to_thread(remove, services.directory.datasets / dataset.id)
    await services.cluster.evict_deleted_datasets()
