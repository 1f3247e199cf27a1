"""All that a dataset or a job needs from its client: requests, and whether to show progress."""

from typing import Any, Self

from julei.connection import Connection
from julei.logins import find_login


class BaseClient:
    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        progress: bool | None = None,
        retry_seconds: float = 120,
    ) -> None:
        self.connection = Connection(find_login(url, token), retry_seconds)
        self.progress = progress

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the HTTP connections. Jobs and datasets stay on the server."""
        self.connection.close()

    def request(self, method: str, path: str, **options: Any) -> Any:
        """Call any route of the HTTP API.

        Parameters
        ----------
        method : str
            The HTTP method.
        path : str
            The route, such as ``"/v1/system"``. A full URL is rejected.
        **options
            Passed to httpx, such as `params` or `json`.

        Returns
        -------
        object
            The decoded JSON response, or None if it is empty.
        """
        return self.connection.json(method, path, **options)
