"""Dask imports this in each worker process, and calls `dask_setup` before the worker joins."""

from typing import Any

from distributed import versions

from service.core.processes import configure_logging, follow_parent


def dask_setup(worker: Any) -> None:
    follow_parent()
    configure_logging()
    skip_optional_versions()
    send_at_once(worker.batched_stream)
    worker.http_server.stop()  # It has no routes, so it need not listen.


def send_at_once(stream: Any) -> None:
    """Dask sends messages in batches some milliseconds apart, and a small job would wait out several."""
    stream.interval = 0.0


def skip_optional_versions() -> None:
    """Dask would import pandas at every start, only to report its version."""
    versions.optional_packages.clear()
