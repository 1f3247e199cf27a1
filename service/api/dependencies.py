"""What routes ask for. These are `async`, or FastAPI would send each through its thread pool."""

from typing import Annotated

from fastapi import Depends, Request, Security
from fastapi.security import HTTPBearer

from service.accounts.tables import User
from service.parts import Parts

# Only tells OpenAPI about the token. The gate has checked it before a body is read.
_bearer = HTTPBearer(auto_error=False, description="`julei token` prints the admin's.")


async def _services(request: Request) -> Parts:
    parts: Parts = request.app.state.parts
    return parts


async def _caller(request: Request, _credentials: Annotated[object, Security(_bearer)]) -> User:
    user: User = request.state.user
    return user


Services = Annotated[Parts, Depends(_services)]
Caller = Annotated[User, Depends(_caller)]
