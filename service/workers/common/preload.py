"""Dask imports this in each worker process, and calls `dask_setup` before the worker joins."""

import asyncio

from distributed import Worker

from service.core.processes import configure_logging, follow_parent
from service.workers.common import dask_internals

event_loop: asyncio.AbstractEventLoop  # the worker's, for its job's thread to send on


def dask_setup(worker: Worker) -> None:
    global event_loop
    event_loop = asyncio.get_running_loop()
    follow_parent()
    configure_logging()
    dask_internals.skip_optional_versions()
    dask_internals.disable_batching(worker)
    dask_internals.close_http_port(worker)
