"""How Dask is set up, in the server and in `julei worker` alike."""

import logging
import os
import signal
import threading
from multiprocessing import resource_tracker

import dask.config

from service.workers.common.dask_internals import skip_optional_versions

# Dask opens an HTTP port even with no routes. It is closed again at once.
DASHBOARD_ADDRESS = "127.0.0.1:0"

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
_DASK_CONFIG = {
    # Turning the dashboard off leaves these open to any local user, logs included.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # The dispatcher owns retries. A task for a worker that has gone must not wait for it.
    "distributed.scheduler.allowed-failures": 0,
    "distributed.scheduler.no-workers-timeout": "30s",
    # The default would hold every numeric library to one thread, and slow malloc.
    "distributed.nanny.pre-spawn-environ": {},
    # Each scratch folder has one user, and may lie on a network filesystem.
    "distributed.worker.use-file-locking": False,
    # Dask's logs of recent messages would hold the specs and results of the last thousand jobs.
    "distributed.admin.low-level-log-length": 1,
    # A job on a wide table carries its columns.
    "distributed.admin.large-graph-warning-threshold": "1GB",
    # None of this helps one job per worker, and it costs an idle server CPU.
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.tick.limit": "1h",
    "distributed.admin.system-monitor.interval": "2s",
    "distributed.admin.system-monitor.log-length": 10,
    "distributed.admin.system-monitor.disk": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.diagnostics.nvml": False,
}


def configure_dask(threads: int) -> None:
    """Call this once, before any worker starts."""
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(threads)))  # Children inherit these.
    _block_sigint_in_children()
    dask.config.set(_DASK_CONFIG)
    skip_optional_versions()
    # Dask logs a traceback when a port closes during a handshake.
    logging.getLogger("tornado.application").addFilter(
        lambda record: "non-started TCPListener" not in record.getMessage()
    )


def _block_sigint_in_children() -> None:
    """Ctrl-C reaches the whole group, and a process that is still importing has yet to ignore it.

    It inherits the signal mask of the thread that starts it. So this thread blocks the signal, and an idle
    one is left to receive it. Python runs the handler on the main thread all the same.
    """
    resource_tracker.ensure_running()  # Starting it later would unblock the signal.
    threading.Thread(target=threading.Event().wait, name="julei-signals", daemon=True).start()
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
