import asyncio
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from sqlalchemy.orm import Session

from service.api import examples
from service.api.dependencies import Caller, Services
from service.api.paging import Page, PageQuery, fetch_page
from service.datasets.ingest import ingest
from service.datasets.readers.common import Limits
from service.datasets.schemas import Dataset, ReadOptions, Rows, RowsQuery
from service.datasets.tables import DatasetRecord
from service.datasets.upload import receive_file
from service.exports.rows import rows_as_json
from service.storage import publish, remove

router = APIRouter(prefix="/v1/datasets", tags=["datasets"])


async def _dataset(
    dataset_id: Annotated[str, Path(examples=[examples.DATASET_ID])], caller: Caller, services: Services
) -> DatasetRecord:
    return await services.database.read(DatasetRecord.require, caller.id, dataset_id)


OwnDataset = Annotated[DatasetRecord, Depends(_dataset)]


@router.post("", status_code=201, openapi_extra={"requestBody": examples.UPLOAD_BODY})
async def upload_dataset(
    options: Annotated[ReadOptions, Query()],
    request: Request,
    response: Response,
    caller: Caller,
    services: Services,
) -> Dataset:
    """Upload a CSV, TSV, `.npy` or JSON file: as the body with `?filename=`, or as the form field `file`.

    Without a file name, the body is a JSON table.
    """
    directory = services.directory
    size = int(request.headers.get("content-length", 0))
    directory.require_room(size, "This upload", "Delete datasets or jobs to make room.")
    limits = Limits(services.settings.max_columns, services.dispatcher.memory_budget, services.threads)
    staged = directory.new_staging_path()
    try:
        await asyncio.to_thread(staged.mkdir)
        form_filename = await receive_file(request, staged / "upload")
        options.filename = options.filename or form_filename
        fields = await services.pool.run(ingest, staged / "upload", options, limits)
        record = DatasetRecord(id=staged.name, owner_id=caller.id, **fields)
        await asyncio.to_thread(publish, staged, directory.datasets / record.id)
        await services.database.write(Session.add, record)
    except Exception:
        for folder in (staged, directory.datasets / staged.name):
            await asyncio.to_thread(remove, folder)
        raise
    response.headers["Location"] = f"{router.prefix}/{record.id}"
    return Dataset.model_validate(record)


@router.get("")
async def list_datasets(
    query: Annotated[PageQuery, Query()], caller: Caller, services: Services
) -> Page[Dataset]:
    """Your datasets, newest first."""
    records, cursor = await fetch_page(services.database, DatasetRecord, caller, query)
    return Page(items=[Dataset.model_validate(record) for record in records], next=cursor)


@router.get("/{dataset_id}")
async def read_dataset(dataset: OwnDataset) -> Dataset:
    """How the file was read: each column's type and role, and the reader's notes."""
    return Dataset.model_validate(dataset)


@router.get("/{dataset_id}/rows", response_model=Rows)
async def read_rows(
    dataset: OwnDataset, query: Annotated[RowsQuery, Query()], services: Services
) -> Response:
    """Some of the rows, with null for a missing or infinite cell."""
    stored = dataset.stored(services.directory)
    content = await services.pool.run(rows_as_json, stored, query.offset, query.limit)
    return Response(content, media_type="application/json")


@router.delete("/{dataset_id}", status_code=204)
async def delete_dataset(dataset: OwnDataset, services: Services) -> None:
    """Remove the dataset and its files. Its finished jobs keep their arrays and can still `predict`."""
    services.dispatcher.require_unused(dataset.id)
    await services.database.write(DatasetRecord.delete, dataset.owner_id, dataset.id)
    await asyncio.to_thread(remove, services.directory.datasets / dataset.id)
    await services.cluster.evict_deleted_datasets()
