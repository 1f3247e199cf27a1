"""HTTP requests to one server: the token, retries, and error responses as exceptions."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import httpx

from julei.errors import RequestError, UnreachableError
from julei.logins import Login

T = TypeVar("T")

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
# What a proxy returns while the server behind it restarts, and the server itself while it stops.
_RETRYABLE_STATUSES = (502, 503, 504)
_FIRST_CONTACT_SECONDS = 1.0


class Connection:
    def __init__(self, login: Login, retry_seconds: float) -> None:
        self.url, self.retry_seconds = login.url, retry_seconds
        self._has_responded = False
        url = httpx.URL(login.url)
        self._http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {login.token}"},
            # Reading a large file or writing a workbook may keep the server silent for many minutes.
            timeout=httpx.Timeout(10, read=3600, write=300, pool=None),
            trust_env=url.host not in _LOOPBACK,  # HTTP_PROXY must not get a local server's token.
            verify=url.scheme == "https",  # Loading certificates takes longer than a small job.
        )

    def close(self) -> None:
        self._http.close()

    @contextmanager
    def without_retries(self) -> Iterator[None]:
        previous, self.retry_seconds = self.retry_seconds, 0
        try:
            yield
        finally:
            self.retry_seconds = previous

    def json(self, method: str, path: str, **options: Any) -> Any:
        """The decoded response, or None if it is empty. The options are those of httpx."""
        return self.receive(self._decoded, method, path, **options)

    def items(self, path: str, **query: Any) -> Iterator[Any]:
        """Every item of a list, fetched a page at a time."""
        while True:
            page = self.json("GET", path, params=query)
            yield from page["items"]
            if not page.get("next"):
                return
            query["cursor"] = page["next"]

    def receive(
        self,
        read: Callable[[httpx.Response], T],
        method: str,
        path: str,
        *,
        is_idempotent: bool = False,
        **options: Any,
    ) -> T:
        """Pass the streamed response to `read`. If the connection fails, retry where that is safe."""
        if not httpx.URL(path).is_relative_url:
            raise ValueError("Give a path, such as /v1/system. The token goes to no other server.")
        is_idempotent |= method != "POST" or "Idempotency-Key" in options.get("headers", {})
        deadline, backoff = None, 0.05
        while True:
            try:
                with self._http.stream(method, path, **options) as response:
                    if response.is_success:
                        self._has_responded = True
                        return read(response)
                    if method == "DELETE" and response.status_code == 404 and deadline:
                        return read(httpx.Response(204))  # An earlier attempt deleted it.
                    raise self._request_error(response)
            except RequestError as error:
                # A request that crashed a helper process would crash the next one too.
                if error.status not in _RETRYABLE_STATUSES or error.code == "helper_died":
                    raise
                reason, may_retry = error.detail, is_idempotent
            except httpx.TransportError as error:
                reason = str(error) or type(error).__name__
                may_retry = is_idempotent or isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            # A server that has never answered is more likely misspelled or off than restarting.
            retry_limit = self.retry_seconds if self._has_responded else _FIRST_CONTACT_SECONDS
            deadline = deadline or time.monotonic() + min(retry_limit, self.retry_seconds)
            if not may_retry or time.monotonic() + backoff > deadline:
                raise UnreachableError(f"Cannot reach {self.url}: {reason.rstrip('.')}.")
            time.sleep(backoff)
            backoff = min(2 * backoff, 2)

    def _decoded(self, response: httpx.Response) -> Any:
        try:
            return response.json() if response.read() else None
        except ValueError:
            raise self._unexpected_response(response) from None

    def _request_error(self, response: httpx.Response) -> RequestError:
        response.read()
        try:
            problem = response.json()
            return RequestError(problem["detail"], problem["code"], response.status_code)
        except (ValueError, KeyError, TypeError):
            return self._unexpected_response(response)

    def _unexpected_response(self, response: httpx.Response) -> RequestError:
        """A response from a proxy, or from some other program."""
        detail = (
            f"{self.url} answered {response.status_code} {response.reason_phrase}, but not as Julei does."
        )
        if response.has_redirect_location:  # Following it would hand the token to another address.
            detail += f" It points to {response.headers['location']}."
        advice = "Check the address, and any proxy in front of the server."
        return RequestError(f"{detail} {advice}", "unexpected_answer", response.status_code)
