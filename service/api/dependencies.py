"""What routes ask for. These are `async`, or FastAPI would send each through its thread pool."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import Depends, Header, Path, Request, Security
from fastapi.security import HTTPBearer
from sqlalchemy.orm import Session

from service.accounts.authentication import Authenticator, OpenRequest
from service.accounts.tables import User
from service.core.problems import ServiceError
from service.lifespan import AppState
from service.storage.records import Owned

# Only tells OpenAPI about the token. The middleware has checked it before a body is read.
_bearer = HTTPBearer(auto_error=False, description="`julei token` prints the admin's.")


async def _services(request: Request) -> AppState:
    services: AppState = request.app.state.services
    return services


async def _auth(request: Request) -> Authenticator:
    auth: Authenticator = request.state.auth
    return auth


async def _caller(request: Request, _credentials: Annotated[object, Security(_bearer)]) -> User:
    open_request: OpenRequest = request.state.open_request
    return open_request.identity.user


Services = Annotated[AppState, Depends(_services)]
Caller = Annotated[User, Depends(_caller)]
Auth = Annotated[Authenticator, Depends(_auth)]


async def require_admin(caller: Caller) -> User:
    if not caller.is_admin:
        raise ServiceError(403, "forbidden", "Only an admin may do this.")
    return caller


Admin = Annotated[User, Depends(require_admin)]


def record_in_path(noun: str, require: Callable[[Session, str, str], Owned]) -> Any:
    """The record that `{NOUN_id}` names, if `require` allows it to the caller."""
    in_path = Path(alias=f"{noun}_id", examples=[f"{noun.upper()}_ID"])

    async def look_up(record_id: Annotated[str, in_path], caller: Caller, services: Services) -> Owned:
        return await services.database.read(require, caller.id, record_id)

    return Depends(look_up)


IdempotencyKey = Annotated[
    str | None,
    Header(min_length=1, max_length=255, description="A retry with it returns what the first try made."),
]
UserInPath = Annotated[str, Path(description="The user's name.", examples=["user1"])]
