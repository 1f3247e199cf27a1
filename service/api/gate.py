"""Checks the token and the size before anything reads a body: FastAPI parses it ahead of dependencies."""

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service.accounts.tokens import find_user
from service.api.errors import problem_response
from service.parts import Parts
from service.problems import in_bytes, problem

DOCS_ASSETS = "/docs/assets"
_PUBLIC = frozenset({"/", "/healthz", "/readyz", "/docs", "/openapi.json"})


class Gate:
    def __init__(self, app: ASGIApp, parts: Parts) -> None:
        self._app, self._parts = app, parts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] in _PUBLIC or scope["path"].startswith(f"{DOCS_ASSETS}/"):
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        scheme, _, token = headers.get("authorization", "").partition(" ")
        user = (
            await self._parts.database.read(find_user, token.strip()) if scheme.lower() == "bearer" else None
        )
        if user is None:
            detail = "Send a valid token as `Authorization: Bearer TOKEN`. `julei token` prints the admin's."
            refusal = problem_response(problem(401, "unauthorized", detail), {"WWW-Authenticate": "Bearer"})
            return await refusal(scope, receive, send)
        scope.setdefault("state", {})["user"] = user

        setting = "max_upload" if scope["path"] == "/v1/datasets" else "max_request"
        limit, received = getattr(self._parts.settings, setting), 0

        def too_large() -> str:
            return (
                f"The body is larger than this server's limit of {in_bytes(limit)} (JULEI_{setting.upper()})."
            )

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > limit:
                raise HTTPException(413, too_large())  # FastAPI would turn any other exception into a 400.
            return message

        if int(headers.get("content-length", 0)) > limit:
            return await problem_response(problem(413, "too_large", too_large()))(scope, receive, send)
        return await self._app(scope, receive_within_limit, send)
