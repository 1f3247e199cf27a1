"""Starting the cluster with this machine's workers."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from service.settings import Settings
from service.storage import DataDirectory
from service.workers.cluster import Cluster
from service.workers.devices import GpuSearch, gpus_to_use


@asynccontextmanager
async def started_cluster(
    settings: Settings, directory: DataDirectory
) -> AsyncIterator[tuple[Cluster, GpuSearch]]:
    async with Cluster(settings, directory) as cluster:
        cluster.crew.hire_cpu_workers(settings.workers)  # They start up during the search.
        search = await gpus_to_use(settings)
        for gpu in search.gpus:
            cluster.crew.hire_gpu_worker(gpu)
        yield cluster, search
