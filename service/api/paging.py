"""Lists, newest first. A cursor stays valid while records come and go."""

import asyncio
import json
from collections.abc import Iterable, Sequence
from typing import Any, Generic, TypeVar

from fastapi import Response
from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement
from sqlalchemy.orm import QueryableAttribute

from service.accounts.tables import User
from service.core.validation import RequestModel
from service.storage.database import Database
from service.storage.records import Owned

Item = TypeVar("Item")
Schema = TypeVar("Schema", bound=BaseModel)
Record = TypeVar("Record", bound=Owned)


class PageQuery(RequestModel):
    limit: int = Field(100, ge=1, le=1000)
    cursor: str | None = Field(None, pattern="^[0-9]{1,18}$", description="The `next` of the page before.")
    shared: bool = Field(False, description="List what others have shared with you, instead of your own.")


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None


async def fetch_page(
    database: Database,
    table: type[Record],
    owner: User,
    query: PageQuery,
    *conditions: ColumnElement[bool],
    unread: Sequence[QueryableAttribute[Any]] = (),
) -> tuple[list[Record], str | None]:
    before = int(query.cursor) if query.cursor else None
    records = await database.read(
        table.newest, owner.id, before, query.limit + 1, *conditions, shared=query.shared, unread=unread
    )
    page = records[: query.limit]
    return page, str(page[-1].serial) if len(records) > len(page) else None


def described(schema: type[Schema], record: Owned, **instead: object) -> Schema:
    """The record as `schema` shows it. Its attributes that are given `instead` are not read."""
    fields = {name: getattr(record, name) for name in schema.model_fields if name not in instead}
    return schema.model_validate(fields | instead)


async def page_response(items: Iterable[BaseModel], cursor: str | None) -> Response:
    """A `Page` of wide tables or their jobs takes seconds to write. So that is done on a thread, and item by
    item, as pydantic holds the GIL. `items` is read on that thread too."""

    def as_json() -> bytes:
        listed = b",".join(item.model_dump_json().encode() for item in items)
        return b'{"items":[%b],"next":%b}' % (listed, json.dumps(cursor).encode())

    return Response(await asyncio.to_thread(as_json), media_type="application/json")
