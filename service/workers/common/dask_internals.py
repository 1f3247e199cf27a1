"""Every use of Dask that has no public API, and why. `pyproject.toml` caps `distributed` for these."""

import pickle
from collections.abc import Awaitable, Callable
from typing import Any

from distributed import Client, Nanny, Scheduler, Worker, versions


def disable_batching(node: Client | Scheduler | Worker) -> None:
    """Messages go in batches 2 to 10 ms apart, which no setting changes. A small job would wait for several.

    On the scheduler this covers the clients and workers that are connected now.
    """
    streams: list[Any]
    if isinstance(node, Scheduler):
        streams = [*node.client_comms.values(), *node.stream_comms.values()]
    else:
        streams = [node.scheduler_comm if isinstance(node, Client) else node.batched_stream]
    for stream in streams:
        stream.interval = 0.0


def close_http_port(node: Scheduler | Worker) -> None:
    """Dask listens for HTTP even with no dashboard and no routes."""
    node.http_server.stop()


def skip_optional_versions() -> None:
    """Dask would import pandas at every start, only to report its version."""
    versions.optional_packages.clear()


def add_handler(scheduler: Scheduler, op: str, handler: Callable[..., Awaitable[None]]) -> None:
    """A `Client` cannot hold a two-way stream, and a server of our own would need a second port."""
    scheduler.handlers[op] = handler


def has_process(nanny: Nanny) -> bool:
    """`pid` is None both before the nanny has reached the scheduler and while it spawns."""
    return nanny.process is not None


async def run_on_peer(worker: Worker, address: str, function: Callable[..., Any], *args: object) -> Any:
    """Like `Client.run`, which would pass every message between shards through the server."""
    reply = await worker.rpc(address).run(function=pickle.dumps(function), args=pickle.dumps(args))
    if reply["status"] != "OK":
        raise OSError(reply.get("exception_text"))
    return reply["result"]
