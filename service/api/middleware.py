"""Checks address, token and size before anything reads a body: FastAPI parses it ahead of dependencies."""

import asyncio

from starlette.datastructures import Headers
from starlette.requests import cookie_parser
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service.accounts.authentication import Authenticator, Credential, OpenRequest, unauthorized
from service.accounts.tokens import digest
from service.api.cookies import SessionScope
from service.api.errors import Refusal, problem_response
from service.api.headers import with_headers
from service.api.site import Site
from service.core.fair_semaphore import current_user
from service.core.problems import ServiceError, in_bytes, problem_from
from service.lifespan import AppState

DOCS_ASSETS = "/docs/assets"
_PUBLIC = frozenset({"/", "/healthz", "/readyz", "/docs", "/openapi.json"})
_PUBLIC_FOLDERS = ("/assets/", f"{DOCS_ASSETS}/")


class GuardMiddleware:
    def __init__(self, app: ASGIApp, services: AppState) -> None:
        self._app, self._settings = app, services.settings
        self._site, self._auth = Site(services.settings), Authenticator(services.database)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        site, headers = self._site, Headers(scope=scope)
        session, route = SessionScope.split(site.route_of(scope["path"]))
        scope["root_path"], scope["path"] = site.prefix, site.prefix + route
        is_public = route in _PUBLIC or route.startswith(_PUBLIC_FOLDERS)
        send = with_headers(send, site.prefix, is_public=is_public)
        if not route:  # The page's relative links need the slash.
            return await RedirectResponse("/")(scope, receive, send)
        try:
            await site.require_host(headers, for_session=bool(session) or route == "/v1/session")
            site.require_origin(headers)
            open_request = (
                None
                if is_public
                else OpenRequest(await self._auth.identify(_credential(headers, session)), route)
            )
            receive = self._within_limit(receive, route, headers)
        except (ServiceError, OSError) as error:
            return await problem_response(problem_from(error))(scope, receive, send)
        if open_request is None:
            return await self._app(scope, receive, send)
        scope.setdefault("state", {}).update(
            open_request=open_request, auth=self._auth, session_scope=session
        )
        self._auth.open_requests.add(open_request)
        current_user.set(open_request.identity.user.id)
        try:
            serve = self._serve_reading if scope["method"] == "GET" else self._serve_writing
            return await serve(open_request, scope, receive, send)
        finally:
            self._auth.open_requests.remove(open_request)

    async def _serve_reading(
        self, open_request: OpenRequest, scope: Scope, receive: Receive, send: Send
    ) -> None:
        """A wait, a stream or a download is cancelled as soon as the request is interrupted."""
        last_sent: Message = {}
        is_event_stream = False

        async def send_and_note(message: Message) -> None:
            nonlocal last_sent, is_event_stream
            if not last_sent:
                is_event_stream = "event-stream" in Headers(scope=message).get("content-type", "")
            await send(message)
            last_sent = message

        async with open_request.interruptible():
            await self._app(scope, receive, send_and_note)
        # A download is left unfinished, which breaks the connection: it must not look complete.
        if open_request.refusal and not last_sent:
            await problem_response(open_request.refusal.problem)(scope, receive, send)
        elif open_request.refusal and is_event_stream and last_sent.get("more_body", "status" in last_sent):
            await send({"type": "http.response.body"})

    async def _serve_writing(
        self, open_request: OpenRequest, scope: Scope, receive: Receive, send: Send
    ) -> None:
        """A change is never cancelled half way. Once interrupted, it reads no more and shows no result."""
        is_replaced = False

        async def receive_unless_interrupted() -> Message:
            async with open_request.interruptible():
                message = await receive()
            if open_request.refusal:
                raise Refusal(open_request.refusal)
            return message

        async def send_unless_interrupted(message: Message) -> None:
            nonlocal is_replaced
            if (
                open_request.refusal
                and scope["method"] == "POST"
                and message["type"] == "http.response.start"
            ):
                is_replaced = True
                await problem_response(open_request.refusal.problem)(scope, receive, send)
            if not is_replaced:
                await send(message)

        await self._app(scope, receive_unless_interrupted, send_unless_interrupted)

    def _within_limit(self, receive: Receive, route: str, headers: Headers) -> Receive:
        setting = "max_upload" if route == "/v1/datasets" else "max_request"
        limit, received = getattr(self._settings, setting), 0
        patience: float | None = self._settings.stall_seconds

        def too_large() -> ServiceError:
            allowed = f"{in_bytes(limit)} (JULEI_{setting.upper()})"
            return ServiceError(
                413, "too_large", f"The body is larger than this server's limit of {allowed}."
            )

        async def receive_within_limit() -> Message:
            nonlocal received, patience
            try:
                async with asyncio.timeout(patience):
                    message = await receive()
            except TimeoutError:
                detail = f"No more of the body came for {patience:g} s (JULEI_STALL_SECONDS). Send it again."
                raise Refusal(ServiceError(408, "stalled", detail)) from None
            if not message.get("more_body"):
                patience = None  # A further call only listens for the client to leave.
            if (received := received + len(message.get("body", b""))) > limit:
                raise Refusal(too_large())
            return message

        if int(headers.get("content-length", 0)) > limit:
            raise too_large()
        return receive_within_limit


def _credential(headers: Headers, session: SessionScope | None) -> Credential:
    if session:
        return session.credential(
            cookie_parser("; ".join(headers.getlist("cookie"))).get(session.cookie_name, "")
        )
    scheme, _, token = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise unauthorized()
    return Credential(digest(token.strip()), is_session=False)
