"""The server's long-lived parts, and the order in which they start and stop."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from service import host
from service.accounts.tokens import ensure_admin
from service.database import Database
from service.datasets.ingest import warm_up
from service.jobs.dispatcher import Dispatcher
from service.plots.making import warm_up as warm_up_drawing
from service.pool import Pool
from service.settings import Settings
from service.storage import DataDirectory
from service.upkeep.opening import opened_database
from service.upkeep.rounds import doing_rounds
from service.upkeep.space import Space
from service.workers.cluster import Cluster
from service.workers.devices import GpuSearch, hire_late_gpus
from service.workers.startup import started_cluster

# For the server, a worker, and the helpers that parse and draw.
_CORES_TO_START_ALL = 4
_SECONDS_BETWEEN_LOOKS = 0.2


@dataclass(frozen=True)
class Parts:
    settings: Settings
    directory: DataDirectory
    database: Database
    space: Space
    pool: Pool
    drawing: Pool  # apart, so that figures stay warm and never hold up an upload or a download
    cluster: Cluster
    dispatcher: Dispatcher
    gpu_search: GpuSearch
    threads: int  # per worker


@asynccontextmanager
async def started(settings: Settings, directory: DataDirectory) -> AsyncIterator[Parts]:
    """Yields once jobs can be accepted. The workers warm up behind that."""
    threads = host.threads_per_worker(settings)
    async with AsyncExitStack() as stack:
        database = await stack.enter_async_context(opened_database(settings, directory))
        await database.write(ensure_admin, directory.admin_token)
        space = Space(settings, directory, database)

        cluster, search = await stack.enter_async_context(started_cluster(settings, directory))

        pool = Pool(settings.helpers)
        stack.callback(pool.close)
        stack.callback(asyncio.create_task(pool.run(warm_up)).cancel)
        drawing = Pool(-(-settings.helpers // 2))
        stack.callback(drawing.close)
        stack.callback(asyncio.create_task(_warm_up_drawing(drawing, cluster)).cancel)
        dispatcher = Dispatcher(settings, database, directory, cluster, space)
        stack.push_async_callback(dispatcher.close)
        await dispatcher.open()
        hiring = hire_late_gpus(settings, search, cluster.crew.hire_gpu_worker, dispatcher.queue.wants_a_gpu)
        stack.callback(asyncio.create_task(hiring).cancel)
        parts = Parts(
            settings, directory, database, space, pool, drawing, cluster, dispatcher, search, threads
        )
        await stack.enter_async_context(doing_rounds(parts))
        yield parts


async def _warm_up_drawing(drawing: Pool, cluster: Cluster) -> None:
    """With few cores the workers go first, as a figure mostly follows a job."""
    while host.cpu_count() < _CORES_TO_START_ALL:
        if {worker.state for worker in cluster.workers} != {"starting"}:
            break
        await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
    await drawing.run(warm_up_drawing)
