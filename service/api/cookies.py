"""The cookie of a browser session.

A browser sends a cookie to every port of a host, so on a shared machine any other user's web server could
collect ours. Each session therefore has a random *scope*, and its cookie goes only to `/session/SCOPE/...`,
under which the whole API is served again. The page keeps the scope in its local storage, which is private to
the port. Neither half is a credential without the other.
"""

import re
import secrets
from dataclasses import dataclass
from typing import Self

from service.accounts.authentication import Credential
from service.accounts.tokens import digest

_SCOPED_PATH = re.compile("/session/([0-9a-f]{32})(/v1/.*)", re.DOTALL)


@dataclass(frozen=True)
class SessionScope:
    scope: str

    @classmethod
    def new(cls) -> Self:
        return cls(secrets.token_hex(16))

    @classmethod
    def split(cls, path: str) -> tuple[Self | None, str]:
        """The scope that a path lies under, if any, and the rest of the path."""
        match = _SCOPED_PATH.fullmatch(path)
        return (cls(match[1]), match[2]) if match else (None, path)

    @property
    def path(self) -> str:
        return f"/session/{self.scope}"

    @property
    def cookie_name(self) -> str:
        """Not a fixed name, which another port could shadow."""
        return f"julei_{self.scope}"

    def credential(self, cookie: str) -> Credential:
        return Credential(digest(self.scope + cookie), is_session=True)
