"""The server's long-lived objects, and the order in which they start and stop."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from service.accounts.tokens import ensure_admin
from service.core import host
from service.core.pool import Pool
from service.core.settings import Settings
from service.datasets.ingest import warm_up
from service.jobs.dispatcher import Dispatcher
from service.jobs.quota import DiskQuota
from service.maintenance.periodic import PeriodicMaintenance
from service.maintenance.startup import opened_database
from service.plots.render import warm_up as warm_up_drawing
from service.storage.database import Database
from service.storage.directory import DataDirectory
from service.workers.common.devices import GpuSearch, gpus_to_use, start_late_gpus
from service.workers.server.cluster import Cluster

# For the server, a worker, and the helpers that parse and draw.
_CORES_TO_START_ALL = 4
_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class AppState:
    settings: Settings
    directory: DataDirectory
    database: Database
    quota: DiskQuota
    pool: Pool
    drawing: Pool  # apart, so that figures stay warm and never hold up an upload or a download
    cluster: Cluster
    dispatcher: Dispatcher
    gpu_search: GpuSearch
    threads: int  # per worker


@asynccontextmanager
async def started(settings: Settings, directory: DataDirectory) -> AsyncIterator[AppState]:
    """Yields once jobs can be accepted. The workers warm up behind that."""

    threads = host.threads_per_worker(settings)
    async with AsyncExitStack() as stack:
        database = await stack.enter_async_context(opened_database(settings, directory))
        await database.write(ensure_admin, directory.admin_token)
        quota = DiskQuota(settings, directory, database)

        cluster = await stack.enter_async_context(Cluster(settings, directory))
        cluster.supervisor.start_cpu_workers(settings.workers)  # They start up during the search.
        search = await gpus_to_use(settings)
        for gpu in search.gpus:
            cluster.supervisor.start_gpu_worker(gpu)

        pool = Pool(settings.helpers)
        stack.callback(pool.close)
        stack.callback(asyncio.create_task(pool.run(warm_up)).cancel)
        drawing = Pool(-(-settings.helpers // 2))
        stack.callback(drawing.close)
        stack.callback(asyncio.create_task(_warm_up_drawing(drawing, cluster)).cancel)
        dispatcher = Dispatcher(settings, database, directory, cluster, quota)
        stack.push_async_callback(dispatcher.close)
        await dispatcher.open()
        late_gpus = start_late_gpus(
            settings, search, cluster.supervisor.start_gpu_worker, dispatcher.queue.needs_gpu
        )
        stack.callback(asyncio.create_task(late_gpus).cancel)
        maintenance = PeriodicMaintenance(database, directory, dispatcher, cluster, settings.expire_days)
        await stack.enter_async_context(maintenance.running())
        yield AppState(
            settings, directory, database, quota, pool, drawing, cluster, dispatcher, search, threads
        )


async def _warm_up_drawing(drawing: Pool, cluster: Cluster) -> None:
    """With few cores the workers go first, as a figure mostly follows a job."""
    while host.cpu_count() < _CORES_TO_START_ALL:
        if {worker.state for worker in cluster.workers} != {"starting"}:
            break
        await asyncio.sleep(_POLL_SECONDS)
    await drawing.run(warm_up_drawing)
