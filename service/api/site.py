"""The addresses that the server answers to: its names, its origins and its sub-path."""

import asyncio
import ipaddress
import re
import socket
from fnmatch import fnmatchcase
from functools import cache
from urllib.parse import unquote

from starlette.datastructures import Headers

from service.core.problems import ServiceError, quoted
from service.core.settings import Settings

_PORT = re.compile(r":[0-9]*$")
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip")
_full_name = cache(socket.getfqdn)


class Site:
    def __init__(self, settings: Settings) -> None:
        url = settings.public_url
        self.prefix = unquote(url.path or "").rstrip("/") if url else ""
        self._public_origin = "/".join(str(url).split("/")[:3]) if url else None
        stated = [
            *settings.allowed_hosts.replace(",", " ").split(),
            *([url.host] if url and url.host else []),
        ]
        own = ["127.0.0.1", "localhost", "*.localhost", socket.gethostname(), settings.host]
        self._names = [_bare(name) for name in own + stated]
        self._names_are_stated = bool(stated)
        self._is_on_loopback = settings.host in ("localhost", "::1") or settings.host.startswith("127.")

    def route_of(self, path: str) -> str:
        """A proxy may or may not have stripped the sub-path."""
        return path.removeprefix(self.prefix) if f"{path}/".startswith(f"{self.prefix}/") else path

    async def require_host(self, headers: Headers, *, for_session: bool) -> None:
        """Against DNS rebinding, in which a hostile site points its own name at this server.

        That takes a name, so any IP address will do. A server on the network or behind a proxy cannot know
        its names until it is told. Till then it is strict only with browser sessions: such a site has no
        token to send.
        """
        name = _bare(headers.get("host", "localhost"))
        if any(fnmatchcase(name, pattern) for pattern in self._names) or _is_address(name):
            return
        is_exposed = not self._is_on_loopback or any(header in headers for header in _PROXY_HEADERS)
        if is_exposed and not self._names_are_stated and not for_session:
            return
        if name != (await asyncio.to_thread(_full_name)).lower():
            detail = (
                f"This server does not answer to the name {quoted(name)}. If it should, add that name to "
                "JULEI_ALLOWED_HOSTS, or set JULEI_PUBLIC_URL to the address that people use."
            )
            raise ServiceError(403, "host_not_allowed", detail)

    def require_origin(self, headers: Headers) -> None:
        """Against requests that another site's page makes. Another port is another site."""
        origin = headers.get("origin")
        if (
            origin is None
            or origin == self._public_origin
            or origin.partition("://")[2] == headers.get("host")
            or headers.get("sec-fetch-site") == "same-origin"  # holds even if a proxy has rewritten Host
        ):
            return
        detail = (
            f"Pages at {quoted(origin)} may not call this server. If that is the server's own address, "
            "behind a proxy, set JULEI_PUBLIC_URL to it."
        )
        raise ServiceError(403, "origin_not_allowed", detail)


def _bare(host: str) -> str:
    return _PORT.sub("", host).strip("[]").removesuffix(".").lower()


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
