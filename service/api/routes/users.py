"""Managing users and their tokens."""

from pathlib import Path as FilePath
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Body, Depends, Path, Response
from fastapi.openapi.models import Example
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from service.accounts import tokens
from service.accounts.audit import log_act
from service.accounts.authentication import Authenticator
from service.accounts.schemas import (
    Account,
    AccountInUse,
    AdminIssuedTokenInfo,
    NewAccount,
    NewToken,
    TokenInfo,
    TokenList,
    TokenRequest,
    UserChange,
    UserRequest,
)
from service.accounts.tables import AdminIssuedToken, Token, User
from service.api.dependencies import Admin, Auth, Caller, Services, UserInPath, require_admin
from service.api.paging import Page
from service.api.user_removal import remove_with_data
from service.core.problems import ServiceError, quoted
from service.jobs.disk_usage import used_bytes
from service.storage.database import now
from service.storage.directory import new_id

router = APIRouter(prefix="/v1", tags=["accounts"])

MAX_TOKENS = 100

_USER_EXAMPLES = {"user": Example(summary="An ordinary user", value={"name": "user1"})}
_CHANGE_EXAMPLES = {"limit": Example(summary="Allow 50 GB", value={"max_disk_bytes": 50_000_000_000})}
_TOKEN_EXAMPLES = {"laptop": Example(summary="For a laptop", value={"name": "laptop"})}


async def _self_or_any_for_admins(user: UserInPath, caller: Caller) -> str:
    if user != caller.name:
        await require_admin(caller)
    return user


ManagedUser = Annotated[str, Depends(_self_or_any_for_admins)]


@router.get("/me")
async def read_me(caller: Caller, services: Services) -> AccountInUse:
    """The user whom your token stands for."""
    return await services.database.read(_in_use, caller.name)


@router.post("/users", status_code=201)
async def add_user(
    body: Annotated[UserRequest, Body(openapi_examples=_USER_EXAMPLES)],
    response: Response,
    admin: Admin,
    auth: Auth,
) -> NewAccount:
    """Add a user, and answer with their first token. For admins."""
    account = await auth.change(_add, body, admin)
    log_act(admin, f"added the user {account.name}, with a first token: {_stated(body)}")
    response.headers["Location"] = f"/v1/users/{quote(account.name)}"
    return account


@router.get("/users")
async def list_users(_admin: Admin, services: Services) -> Page[AccountInUse]:
    """Every user, newest first. For admins."""
    return Page(items=await services.database.read(_all_in_use), next=None)


@router.get("/users/{user}")
async def read_user(name: ManagedUser, services: Services) -> AccountInUse:
    """Yourself or, for admins, anyone."""
    return await services.database.read(_in_use, name)


@router.patch("/users/{user}")
async def change_user(
    user: UserInPath,
    body: Annotated[UserChange, Body(openapi_examples=_CHANGE_EXAMPLES)],
    admin: Admin,
    auth: Auth,
) -> Account:
    """Disable or enable a user, make them an admin, or set their limits. For admins."""
    return Account.model_validate(await _change_and_log(user, body, admin, auth))


@router.delete("/users/{user}", status_code=204)
async def remove_user(user: UserInPath, admin: Admin, auth: Auth, services: Services) -> None:
    """Remove a user with all their datasets, jobs and tokens, for good. For admins."""
    if user == admin.name != tokens.ADMIN:
        raise ServiceError(409, "own_account", "You cannot remove yourself. Ask another admin.")
    disabled = await _change_and_log(user, UserChange(disabled=True), admin, auth)
    await remove_with_data(disabled, auth, services)
    log_act(admin, f"removed the user {user}")


@router.post("/users/{user}/tokens", status_code=201)
async def issue_token(
    name: ManagedUser,
    body: Annotated[TokenRequest, Body(openapi_examples=_TOKEN_EXAMPLES)],
    response: Response,
    caller: Caller,
    auth: Auth,
) -> NewToken:
    """Another token for yourself or, for admins, for anyone."""
    token = await auth.change(_issue, name, body.name, caller)
    log_act(caller, f"issued the token {token.id}, {quoted(token.name)}, to {name}")
    response.headers["Location"] = f"/v1/users/{quote(name)}/tokens/{token.id}"
    return token


@router.get("/users/{user}/tokens")
async def list_tokens(name: ManagedUser, services: Services) -> TokenList:
    """A user's tokens, newest first. The tokens themselves are not kept, so they cannot be shown."""
    return await services.database.read(_token_list, name)


@router.delete("/users/{user}/tokens/{token_id}", status_code=204)
async def revoke_token(
    name: ManagedUser,
    token_id: Annotated[str, Path(examples=["TOKEN_ID"])],
    caller: Caller,
    auth: Auth,
    services: Services,
) -> None:
    """End a token at once, with its sessions and streams. The one in `admin.token` is replaced there."""
    await auth.change(_revoke, name, token_id, services.directory.admin_token)
    log_act(caller, f"revoked the token {token_id} of {name}")


async def _change_and_log(name: str, change: UserChange, admin: User, auth: Authenticator) -> User:
    user = await auth.change(_change, name, change)
    log_act(admin, f"changed the user {name}: {_stated(change)}")
    return user


def _stated(request: UserChange) -> str:
    return request.model_dump_json(exclude_unset=True)


def _in_use(session: Session, name: str) -> AccountInUse:
    return _with_usage(session, User.require(session, name))


def _with_usage(session: Session, user: User) -> AccountInUse:
    return AccountInUse(**dict(Account.model_validate(user)), used_disk_bytes=used_bytes(session, user.id))


def _all_in_use(session: Session) -> list[AccountInUse]:
    users = session.scalars(select(User).order_by(User.created_at.desc())).all()
    return [_with_usage(session, user) for user in users]


def _add(session: Session, request: UserRequest, admin: User) -> NewAccount:
    for taken in session.scalars(select(User.name)).all():
        if taken.casefold() == request.name.casefold():
            detail = f"There is already a user {quoted(taken)}. Choose another name, or issue them a token."
            raise ServiceError(409, "name_taken", detail)
    session.add(user := User(id=new_id(), **request.model_dump()))
    session.flush()
    first = _issue(session, user.name, "first", admin)
    return NewAccount(**dict(Account.model_validate(user)), token=first.token)


def _change(session: Session, name: str, change: UserChange) -> User:
    user = User.require(session, name)
    for field, value in change.model_dump(exclude_unset=True).items():
        setattr(user, field, value)
    if name == tokens.ADMIN and (user.disabled or not user.is_admin):
        detail = (
            "The user admin cannot be disabled, demoted or removed, so that there is always a way in. "
            "To shut someone out of it, revoke its tokens."
        )
        raise ServiceError(409, "built_in_admin", detail)
    return user


def _tokens_of(session: Session, name: str) -> list[Token]:
    query = select(Token).filter_by(user_id=User.require(session, name).id)
    return list(session.scalars(query.order_by(Token.created_at.desc())))


def _token_list(session: Session, name: str) -> TokenList:
    query = select(AdminIssuedToken).filter_by(user_id=User.require(session, name).id)
    issued = session.scalars(query.order_by(AdminIssuedToken.created_at.desc()))
    return TokenList(
        issued_by_admins=list(map(AdminIssuedTokenInfo.model_validate, issued)),
        items=list(map(TokenInfo.model_validate, _tokens_of(session, name))),
    )


def _issue(session: Session, name: str, purpose: str, issuer: User) -> NewToken:
    if len(_tokens_of(session, name)) >= MAX_TOKENS:
        raise ServiceError(409, "too_many_tokens", f"A user can have {MAX_TOKENS} tokens. Revoke one first.")
    record, secret = tokens.issue(session, User.require(session, name), purpose)
    described = dict(TokenInfo.model_validate(record))
    if issuer.id != record.user_id:
        session.add(AdminIssuedToken(**described, user_id=record.user_id, issued_by=issuer.name))
    return NewToken(**described, token=secret)


def _revoke(session: Session, name: str, token_id: str, admin_token: FilePath) -> None:
    if not (token := next((token for token in _tokens_of(session, name) if token.id == token_id), None)):
        # The id is not repeated, in case the token itself was sent in its place.
        detail = f"{name} has no token with this id. GET /v1/users/{name}/tokens lists the ids."
        raise ServiceError(404, "token_not_found", detail)
    session.delete(token)
    session.execute(update(AdminIssuedToken).filter_by(id=token_id).values(revoked_at=now()))
    session.flush()
    if token_id == tokens.ADMIN_TOKEN_ID:
        tokens.ensure_admin(session, admin_token)
