"""Sharing a few helper processes between users, so that one person's long requests stall nobody else's."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar

# Whose request is being served. The middleware sets it, and the server's own work has none.
current_user: ContextVar[str] = ContextVar("current_user", default="")


class FairSemaphore:
    """`size` at once, and whoever holds the fewest goes next. Half as many more are for users with none."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._held = Counter[str]()
        self._waiting: dict[asyncio.Event, str] = {}  # in order of arrival

    @asynccontextmanager
    async def acquired(self) -> AsyncIterator[None]:
        granted, user = asyncio.Event(), current_user.get()
        self._waiting[granted] = user
        try:
            self._grant()
            await granted.wait()
            yield
        finally:
            if granted.is_set():
                self._held[user] -= 1
                self._grant()
            else:
                del self._waiting[granted]

    def _grant(self) -> None:
        while self._waiting:
            granted, user = min(self._waiting.items(), key=lambda item: self._held[item[1]])
            if self._held.total() >= self._size + (0 if self._held[user] else self._size // 2):
                return
            del self._waiting[granted]
            self._held[user] += 1
            granted.set()
