"""What the server does now and then: refill the reserve, save what was used, and expire the rest."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta

from service.core.problems import ServiceError, problem_from
from service.datasets.tables import DatasetRecord
from service.jobs.dispatcher import Dispatcher
from service.jobs.tables import JobRecord
from service.maintenance.expiry import forget_deleted, note_unfinished_used, save_uses, unused_since
from service.storage.database import Database, now
from service.storage.directory import DataDirectory, remove
from service.storage.intent_markers import intent_marked
from service.workers.server.cluster import Cluster

log = logging.getLogger(__name__)

_PERIOD_SECONDS = 60.0
_LONGEST = timedelta(days=100 * 365)


@dataclass(frozen=True)
class PeriodicMaintenance:
    database: Database
    directory: DataDirectory
    dispatcher: Dispatcher
    cluster: Cluster
    expire_days: float | None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        task = asyncio.create_task(self._repeat())
        try:
            yield
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
            with suppress(OSError, ServiceError):
                await self._save_uses()

    async def _repeat(self) -> None:
        days = self.expire_days
        lifetime = timedelta(days=min(days, _LONGEST.days)) if days else _LONGEST
        while True:
            try:
                await asyncio.to_thread(self.directory.finish_deleting)  # if a backup was killed
                await asyncio.to_thread(self.directory.reserve.refill)
                await self._save_uses()
                await self.database.write(forget_deleted)
                if days:
                    await self._expire(lifetime)
            except Exception as error:
                log.warning("Maintenance failed, and will be tried again: %s", problem_from(error)["detail"])
            await asyncio.sleep(min(_PERIOD_SECONDS, lifetime.total_seconds() / 4))

    async def _save_uses(self) -> None:
        used = [self.database.used.pop() for _ in range(len(self.database.used))]
        try:
            await self.database.write(save_uses, used)
        except BaseException:
            self.database.used.update(used)
            raise

    async def _expire(self, lifetime: timedelta) -> None:
        database, directory = self.database, self.directory
        await database.write(note_unfinished_used)
        for kind, parent in ((JobRecord, directory.jobs), (DatasetRecord, directory.datasets)):
            for owner_id, record_id in await database.read(unused_since, kind, now() - lifetime):
                if record_id in database.used:
                    continue
                try:
                    async with intent_marked(directory, [record_id]):
                        self.dispatcher.require_unused(record_id)
                        await database.write(kind.delete, owner_id, record_id)
                        await asyncio.to_thread(remove, parent / record_id)
                except ServiceError:  # A job needs it, which is a use, or its owner has just deleted it.
                    database.used.add(record_id)
                    continue
                log.info("The %s %s expired (JULEI_EXPIRE_DAYS).", kind.noun, record_id)
        await self.cluster.evict_deleted_datasets()
