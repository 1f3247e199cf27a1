"""Queries run on threads, so that the event loop never waits for the disk or the network."""

import asyncio
import errno
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Concatenate, ParamSpec, TypeVar

from sqlalchemy import URL, text
from sqlalchemy.exc import DataError, DBAPIError, OperationalError
from sqlalchemy.orm import Session, sessionmaker

from service.core.problems import ServiceError
from service.storage.database.engines import is_sqlite, open_engine
from service.storage.reserve import Reserve

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

# How long calls wait for PostgreSQL to come back. After that they fail at once, until it does.
_SECONDS_FOR_A_RESTART = 15
_SECONDS_BETWEEN_TRIES = 0.2
# SQLite says "full" for ENOSPC alone. A filesystem's quota is a failed write.
_SQLITE_DISK_FULL = ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE", "SQLITE_IOERR_WRITE")
_POSTGRES_DISK_FULL, _POSTGRES_OUT_OF_RANGE = "53100", "22003"


class DatabaseLostError(ServiceError):
    def __init__(self) -> None:
        detail = "The server cannot reach its database. Retry shortly; its log says more."
        super().__init__(503, "database_unavailable", detail)


def note_use(session: Session, record_id: str) -> None:
    """Put off the expiry of a dataset or a job. Reads must not write, so this is saved later."""
    session.info["used"].add(record_id)


class Database:
    """Each call is one transaction. Writes share one thread, so they happen in the order of the calls.

    A transaction that was rolled back by a full disk or a lost connection is run again.
    """

    def __init__(self, url: URL, reserve: Reserve) -> None:
        self.url, self._reserve = url, reserve
        self.used: set[str] = set()  # by `note_use`
        self.engine, self._reading_engine = open_engine(url, is_sole_writer=True), open_engine(url)
        self._writing, self._reading = (
            sessionmaker(engine, expire_on_commit=False, info={"used": self.used})
            for engine in (self.engine, self._reading_engine)
        )
        self._writer = ThreadPoolExecutor(1, "sql-write")
        self._readers = ThreadPoolExecutor(4, "sql-read")
        self._lost_at: float | None = None
        self._is_closing = threading.Event()

    def read(
        self, query: Callable[Concatenate[Session, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> asyncio.Future[T]:
        call = self._readers.submit(
            self._with_retries, self._read, lambda session: query(session, *args, **kwargs)
        )
        return asyncio.wrap_future(call)

    def write(
        self, change: Callable[Concatenate[Session, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> asyncio.Future[T]:
        """The change is queued at the call, and is on the disk when the future resolves."""
        call = self._writer.submit(
            self._with_retries, self._write, lambda session: change(session, *args, **kwargs)
        )
        return asyncio.wrap_future(call)

    def stop_waiting(self) -> None:
        """From now on no call waits for PostgreSQL to come back, so that none holds up a shutdown."""
        self._is_closing.set()

    def close(self) -> None:
        self.stop_waiting()
        self._writer.shutdown()
        self._readers.shutdown()
        self._reading_engine.dispose()
        self.engine.dispose()

    def _read(self, work: Callable[[Session], T]) -> T:
        with self._reading.begin() as session:
            return work(session)

    def _write(self, work: Callable[[Session], T]) -> T:
        with self._writing() as session:
            result = work(session)
            if is_sqlite(self.url):
                session.commit()
            else:
                self._commit_remotely(session)
            return result

    def _commit_remotely(self, session: Session) -> None:
        """A connection may break after PostgreSQL has committed. Callers remove files when a write fails, so
        the outcome is waited for, however long that takes."""
        session.flush()
        number = session.scalar(text("SELECT pg_current_xact_id()::text"))
        try:
            session.commit()
        except OperationalError:
            while (outcome := self._outcome_of(number)) is None:
                if self._is_closing.wait(_SECONDS_BETWEEN_TRIES):
                    raise asyncio.CancelledError from None  # The next start sees what was recorded.
            if outcome != "committed":
                raise

    def _outcome_of(self, number: str) -> str | None:
        try:
            with self._reading_engine.connect() as connection:
                outcome = connection.scalar(text("SELECT pg_xact_status(CAST(:n AS xid8))"), {"n": number})
        except OperationalError:
            return None
        except DataError:  # PostgreSQL crashed before it had logged anything of the transaction.
            return "aborted"
        return None if outcome == "in progress" else str(outcome)

    def _with_retries(
        self, transact: Callable[[Callable[[Session], T]], T], work: Callable[[Session], T]
    ) -> T:
        failed_at = None
        while True:
            try:
                result = transact(work)
            except OverflowError as error:
                if "SQLite" in str(error):
                    raise _too_large() from error
                raise
            except DBAPIError as error:
                self._recover_from(error, failed_at)
                failed_at = failed_at or time.monotonic()
            else:
                self._lost_at = None
                return result

    def _recover_from(self, error: DBAPIError, failed_at: float | None) -> None:
        """Returns if another try may succeed. `failed_at` is when an earlier try of this call failed."""
        state = getattr(error.orig, "sqlstate", None)
        if state == _POSTGRES_OUT_OF_RANGE:
            raise _too_large() from error
        is_disk_full = getattr(error.orig, "sqlite_errorname", None) in _SQLITE_DISK_FULL
        if is_disk_full and failed_at is None:
            # After a checkpoint SQLite writes its log from the start again, which takes no new space.
            with suppress(DBAPIError), self._reading_engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)")
            return
        if is_disk_full and self._reserve.shrink():
            return
        if is_disk_full or state == _POSTGRES_DISK_FULL:
            raise OSError(errno.ENOSPC, str(error.orig)) from error
        could_not_connect = isinstance(error, OperationalError) and error.statement is None
        if is_sqlite(self.url) or not (error.connection_invalidated or could_not_connect):
            raise error
        if (lost_at := self._lost_at) is None:
            self._lost_at = lost_at = time.monotonic()
            log.warning("The connection to PostgreSQL broke: %s", " ".join(str(error.orig).split()))
        if error.connection_invalidated and failed_at is None:
            return  # An old connection says nothing of whether a new one can be made.
        is_overdue = time.monotonic() > min(lost_at, failed_at or lost_at) + _SECONDS_FOR_A_RESTART
        if is_overdue or self._is_closing.wait(_SECONDS_BETWEEN_TRIES):
            raise DatabaseLostError from error


def _too_large() -> ServiceError:
    return ServiceError(422, "invalid_request", "A number in the request is too large.")
