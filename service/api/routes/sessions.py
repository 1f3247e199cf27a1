"""Signing a browser in and out."""

import secrets
from datetime import datetime, timedelta
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from service.accounts.authentication import Identity, unauthorized
from service.accounts.schemas import Account
from service.accounts.tables import BrowserSession, Token
from service.api.cookies import SessionScope
from service.api.dependencies import Auth, Caller, Services
from service.core.problems import ServiceError
from service.storage.database import now

router = APIRouter(prefix="/v1/session", tags=["accounts"])

_LIFETIME = timedelta(days=14)
_MAX_PER_TOKEN = 20


class SignedIn(BaseModel):
    base: str = Field(description="Put this path before `/v1/...`. The cookie is good only there.")
    user: Account
    expires_at: datetime


@router.post("", status_code=201)
async def sign_in(
    request: Request, response: Response, caller: Caller, auth: Auth, services: Services
) -> SignedIn:
    """Trade a bearer token for a cookie, so that a web page need not keep the token."""
    identity: Identity = request.state.open_request.identity
    if identity.credential.is_session:
        raise ServiceError(403, "forbidden", "A session cannot start another. Sign in with a token.")
    scope, cookie = SessionScope.new(), secrets.token_urlsafe(32)
    record = BrowserSession(
        sha256=scope.credential(cookie).sha256,
        token_sha256=identity.token.sha256,
        expires_at=now() + _LIFETIME,
    )
    await auth.change(_start, record)
    attributes = _cookie_attributes(scope, request, services)
    response.set_cookie(value=cookie, max_age=int(_LIFETIME.total_seconds()), **attributes)
    response.headers["Location"] = scope.path + router.prefix
    return SignedIn(
        base=attributes["path"], user=Account.model_validate(caller), expires_at=record.expires_at
    )


@router.delete("", status_code=204)
async def sign_out(
    request: Request, response: Response, _caller: Caller, auth: Auth, services: Services
) -> None:
    """End the session that this request came by. With a bearer token, end all of its sessions."""
    identity: Identity = request.state.open_request.identity
    await auth.change(_end, identity)
    if scope := request.state.session_scope:
        response.delete_cookie(**_cookie_attributes(scope, request, services))


def _cookie_attributes(scope: SessionScope, request: Request, services: Services) -> dict[str, Any]:
    # What the browser reports comes first: a server behind a TLS proxy may be reached by `ssh -L` too.
    address = request.headers.get("origin") or str(services.settings.public_url or request.url.scheme)
    return {
        "key": scope.cookie_name,
        "path": request.scope["root_path"] + scope.path,
        "secure": address.startswith("https"),
        "httponly": True,
        "samesite": "strict",
    }


def _start(session: Session, record: BrowserSession) -> None:
    if not session.get(Token, record.token_sha256):
        raise unauthorized()
    session.add(record)
    newest_first = BrowserSession.expires_at.desc()
    query = select(BrowserSession).filter_by(token_sha256=record.token_sha256).order_by(newest_first)
    for old in session.scalars(query.offset(_MAX_PER_TOKEN)).all():
        session.delete(old)


def _end(session: Session, identity: Identity) -> None:
    column = BrowserSession.sha256 if identity.credential.is_session else BrowserSession.token_sha256
    session.execute(delete(BrowserSession).where(column == identity.credential.sha256))
