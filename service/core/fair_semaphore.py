"""Sharing a few helper processes between users, so that one person's long requests stall nobody else's."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar

# Whose request is being served. The gate sets it, and the server's own work has none.
current_user: ContextVar[str] = ContextVar("current_user", default="")


class FairSemaphore:
    """`size` at once, and whoever holds the fewest goes next. Half as many more are for users with none."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._held = Counter[str]()
        self._waiting: dict[asyncio.Event, str] = {}  # in order of arrival

    @asynccontextmanager
    async def taken(self) -> AsyncIterator[None]:
        turn, user = asyncio.Event(), current_user.get()
        self._waiting[turn] = user
        try:
            self._hand_out()
            await turn.wait()
            yield
        finally:
            if turn.is_set():
                self._held[user] -= 1
                self._hand_out()
            else:
                del self._waiting[turn]

    def _hand_out(self) -> None:
        while self._waiting:
            turn, user = min(self._waiting.items(), key=lambda item: self._held[item[1]])
            if self._held.total() >= self._size + (0 if self._held[user] else self._size // 2):
                return
            del self._waiting[turn]
            self._held[user] += 1
            turn.set()
