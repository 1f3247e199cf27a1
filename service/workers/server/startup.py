"""Starting the cluster with this machine's workers."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from service.core.settings import Settings
from service.storage.directory import DataDirectory
from service.workers.common.devices import GpuSearch, gpus_to_use
from service.workers.server.cluster import Cluster


@asynccontextmanager
async def started_cluster(
    settings: Settings, directory: DataDirectory
) -> AsyncIterator[tuple[Cluster, GpuSearch]]:
    async with Cluster(settings, directory) as cluster:
        cluster.supervisor.start_cpu_workers(settings.workers)  # They start up during the search.
        search = await gpus_to_use(settings)
        for gpu in search.gpus:
            cluster.supervisor.start_gpu_worker(gpu)
        yield cluster, search
