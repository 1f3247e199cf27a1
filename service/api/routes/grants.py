"""Granting users the folders that they may import from."""

import asyncio
import os
from datetime import datetime
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Body, Response
from fastapi import Path as PathParameter
from fastapi.openapi.models import Example
from pydantic import BaseModel, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from gpu_kernels import InputError
from service.accounts.audit import log_act
from service.accounts.paths import ServerPath
from service.accounts.tables import GrantRecord, User
from service.api.dependencies import Admin, Caller, Services
from service.api.paging import Page
from service.core.problems import ServiceError, quoted
from service.core.validation import RequestModel
from service.storage.directory import DataDirectory, new_id

router = APIRouter(prefix="/v1/grants", tags=["accounts"])

_EXAMPLES = {"folder": Example(summary="Import from /srv", value={"user": "admin", "path": "/srv"})}


class GrantRequest(RequestModel):
    user: str = Field(max_length=255, description="The user's name.")
    path: ServerPath = Field(description="A folder on the server.")


class Grant(BaseModel):
    id: str
    user: str
    path: str
    created_at: datetime


@router.post("", status_code=201)
async def grant_folder(
    body: Annotated[GrantRequest, Body(openapi_examples=_EXAMPLES)],
    response: Response,
    admin: Admin,
    services: Services,
) -> Grant:
    """Let a user import every file beneath a folder that the server can read. For admins."""
    folder = await asyncio.to_thread(_resolved_folder, body.path, services.directory)
    grant = await services.database.write(_grant, body.user, folder)
    log_act(admin, f"granted {grant.user} the folder {grant.path!r}")
    response.headers["Location"] = f"{router.prefix}/{grant.id}"
    return grant


@router.get("")
async def list_grants(caller: Caller, services: Services) -> Page[Grant]:
    """The folders that you may import from. An admin sees everyone's."""
    return Page(items=await services.database.read(_visible_to, caller), next=None)


@router.delete("/{grant_id}", status_code=204)
async def revoke_grant(
    grant_id: Annotated[str, PathParameter(examples=["GRANT_ID"])], admin: Admin, services: Services
) -> None:
    """Stop further imports. Datasets that were imported stay. For admins."""
    grant = await services.database.write(_revoke, grant_id)
    log_act(admin, f"revoked the grant of {grant.path!r} to {grant.user}")


def _resolved_folder(path: str, directory: DataDirectory) -> str:
    folder = Path(os.path.realpath(path))
    if not os.path.isdir(folder):  # noqa: PTH112  (`Path.is_dir` raises at a name that is too long.)
        raise InputError("invalid_path", f"{quoted(path, 200)} is not a folder that the server can see.")
    if folder.is_relative_to(directory.root):
        raise InputError("invalid_path", "The server's data directory cannot be granted.")
    return str(folder)


def _described(record: GrantRecord) -> Grant:
    return Grant(id=record.id, user=record.owner.name, path=record.path, created_at=record.created_at)


def _grant(session: Session, name: str, path: str) -> Grant:
    if not (user := User.named(session, name)):
        raise InputError("unknown_user", f"There is no user {quoted(name)}.")
    record = session.scalar(select(GrantRecord).filter_by(owner_id=user.id, path=path))
    if record is None:
        session.add(record := GrantRecord(id=new_id(), owner=user, path=path))
        session.flush()
    return _described(record)


def _visible_to(session: Session, user: User) -> list[Grant]:
    query = select(GrantRecord).order_by(GrantRecord.serial.desc())
    return list(
        map(_described, session.scalars(query if user.is_admin else query.filter_by(owner_id=user.id)))
    )


def _revoke(session: Session, grant_id: str) -> Grant:
    if not (record := GrantRecord.with_id(session, grant_id)):
        raise ServiceError(
            404, "grant_not_found", f"There is no grant {quoted(grant_id)}. GET /v1/grants lists them."
        )
    session.delete(record)
    return _described(record)
