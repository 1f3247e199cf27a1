"""The headers that every response gets."""

from urllib.parse import quote, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.types import Message, Send

_EVERYWHERE = {
    b"x-content-type-options": b"nosniff",
    b"x-frame-options": b"DENY",
    b"referrer-policy": b"same-origin",
    b"cross-origin-resource-policy": b"same-origin",
}
# An SVG figure that is opened by itself needs its styles and embedded images, and may run nothing.
_ON_DATA = _EVERYWHERE | {
    b"cache-control": b"no-store",
    b"content-security-policy": b"default-src 'none'; style-src 'unsafe-inline'; img-src data:",
}


def with_headers(send: Send, prefix: str, *, is_public: bool) -> Send:
    """Add the security headers that a route has not set itself, and put `Location` under the sub-path."""
    defaults = _EVERYWHERE if is_public else _ON_DATA

    async def send_with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            own = dict(message["headers"])
            message["headers"] = [*message["headers"], *(h for h in defaults.items() if h[0] not in own)]
            if location := own.get(b"location"):
                MutableHeaders(scope=message)["location"] = _public(location.decode("latin-1"), prefix)
        await send(message)

    return send_with_headers


def _public(location: str, prefix: str) -> str:
    url = urlsplit(location)
    if url.netloc:  # The router's redirect from a trailing slash has the sub-path, but the inner host.
        return url._replace(scheme="", netloc="").geturl()
    return quote(prefix) + location if location.startswith("/") else location
