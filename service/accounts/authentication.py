"""Authenticating tokens and browser sessions, and interrupting their requests once they are revoked.

Identities are cached, so that a request costs one hash and no query. That is sound because one process
serves a data directory, and every change to users, tokens and sessions goes through `Authenticator.change`.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Concatenate, NamedTuple, ParamSpec, TypeVar

from sqlalchemy import update
from sqlalchemy.orm import Session

from service.accounts.tables import AdminIssuedToken, BrowserSession, Token, User
from service.core.problems import ServiceError
from service.storage.database import Database, now

P = ParamSpec("P")
T = TypeVar("T")

_LAST_USE_RESOLUTION = timedelta(minutes=1)


class Credential(NamedTuple):
    sha256: str
    is_session: bool


@dataclass
class Identity:
    credential: Credential
    user: User
    token: Token
    expires_at: datetime | None


@dataclass(eq=False)
class OpenRequest:
    """A request in progress. The middleware ends it once it has a `refusal`."""

    identity: Identity
    path: str
    refusal: ServiceError | None = None
    _deadline: asyncio.Timeout | None = None

    @asynccontextmanager
    async def interruptible(self) -> AsyncIterator[None]:
        """Within this, `interrupt` cancels what is awaited. The caller goes on, and finds the `refusal`."""
        try:
            async with asyncio.timeout(0 if self.refusal else None) as self._deadline:
                yield
        except TimeoutError:
            if not self.refusal:
                raise
        finally:
            self._deadline = None

    def interrupt(self, refusal: ServiceError) -> None:
        if self._deadline and not self.refusal:
            self._deadline.reschedule(0)
        self.refusal = refusal


def unauthorized(*, is_session: bool = False) -> ServiceError:
    if is_session:
        return ServiceError(401, "unauthorized", "This browser session has ended. Sign in again.")
    detail = (
        "Send a valid token as `Authorization: Bearer TOKEN`. An admin issues them with `julei users`, "
        "and `julei token` prints the admin's."
    )
    return ServiceError(401, "unauthorized", detail)


class Authenticator:
    def __init__(self, database: Database) -> None:
        self.open_requests: set[OpenRequest] = set()
        self._database = database
        self._known: dict[Credential, Identity] = {}

    async def identify(self, credential: Credential) -> Identity:
        """Raises a 401, unless the credential is valid at the moment when this returns."""
        while (identity := self._known.get(credential)) is None:
            known = self._known  # A change replaces it, and so discards what was read meanwhile.
            known[credential] = await self._database.read(_look_up, credential)
        moment, token = now(), identity.token
        if identity.expires_at and identity.expires_at < moment:
            raise unauthorized(is_session=True)
        if not token.last_used_at or moment - token.last_used_at > _LAST_USE_RESOLUTION:
            token.last_used_at = moment
            # Not awaited, and free to fail: a full disk must not stop a user from deleting things.
            noted = self._database.write(_note_last_use, token, moment)
            noted.add_done_callback(lambda done: done.cancelled() or done.exception())
        return identity

    async def change(
        self, change: Callable[Concatenate[Session, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Write a change to the accounts. On return it applies to the open requests too."""
        try:
            result = await self._database.write(change, *args, **kwargs)
        finally:  # A commit may have succeeded though its reply was lost.
            self._known = {}
        for open_request in list(self.open_requests):
            try:
                await self.identify(open_request.identity.credential)
            except ServiceError as refusal:
                open_request.interrupt(refusal)
        return result


def _look_up(session: Session, credential: Credential) -> Identity:
    token_sha256, expires_at = credential.sha256, None
    if credential.is_session:
        if not (browser := session.get(BrowserSession, credential.sha256)):
            raise unauthorized(is_session=True)
        token_sha256, expires_at = browser.token_sha256, browser.expires_at
    token = session.get(Token, token_sha256)
    if not token or not (user := session.get(User, token.user_id)):
        if credential.is_session:
            raise unauthorized(is_session=True)
        detail = (
            "This server does not know that token. Check that it is whole, or ask an admin for a new one."
        )
        raise ServiceError(401, "unauthorized", detail)
    if user.disabled:
        raise ServiceError(401, "user_disabled", f"The user {user.name} is disabled. An admin can enable it.")
    return Identity(credential, user, token, expires_at)


def _note_last_use(session: Session, token: Token, moment: datetime) -> None:
    session.execute(update(Token).filter_by(sha256=token.sha256).values(last_used_at=moment))
    session.execute(update(AdminIssuedToken).filter_by(id=token.id).values(last_used_at=moment))
