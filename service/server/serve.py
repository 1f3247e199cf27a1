"""`julei serve`: run everything in one process tree until Ctrl-C or SIGTERM."""

import asyncio
import logging
import os
import resource
import signal
import socket
import threading
import time
from types import FrameType

import uvicorn
import uvloop

from service.api.routes.metrics import MeasuredRequests
from service.core.problems import StartError
from service.core.processes import configure_logging
from service.core.settings import Settings
from service.lifespan import AppState, started
from service.server.app import create_app
from service.server.banner import log_banner
from service.storage.directory import DataDirectory

log = logging.getLogger(__name__)

_SECONDS_FOR_OPEN_REQUESTS = 3
_POLL_SECONDS = 0.1
_SECONDS_TO_STOP = 30
_OPEN_FILES = 1 << 16


class _HttpServer(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, state: AppState) -> None:
        super().__init__(config)
        self._state, self._signals = state, list[int]()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._signals.append(sig)
        super().handle_exit(sig, frame)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await self._drain()
        watchdog = threading.Timer(_SECONDS_TO_STOP, _exit_at_once)
        watchdog.daemon = True
        watchdog.start()
        # Ends the waits and event streams, which would hold the server up.
        await self._state.dispatcher.close()
        await super().shutdown(sockets)

    async def _drain(self) -> None:
        """Go on answering while the running jobs finish. Ctrl-C, or a second signal, cuts that short."""
        seconds = self._state.settings.drain_seconds if self._signals == [signal.SIGTERM] else 0
        log.info("Stopping. Jobs that do not finish within %g s will resume at the next start.", seconds)
        draining, deadline = asyncio.create_task(self._state.dispatcher.drain()), time.monotonic() + seconds
        while len(self._signals) == 1 and time.monotonic() < deadline and not draining.done():
            await asyncio.wait([draining], timeout=_POLL_SECONDS)
        draining.cancel()


def _exit_at_once() -> None:
    """A database or a disk that never answers holds a thread for ever. This is as safe as `kill -9`."""
    log.error("Stopping took over %d s, so the server exits now. No job is lost.", _SECONDS_TO_STOP)
    os._exit(1)


def serve(settings: Settings) -> None:
    configure_logging()
    os.umask(0o077)
    _allow_many_connections()
    directory = DataDirectory(settings.data_dir)
    with directory.claimed(), _listen(settings) as listener:
        uvloop.run(_serve(settings, directory, listener))


def _allow_many_connections() -> None:
    """Each wait and stream holds a file descriptor, and one user's could take all of the usual 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:  # Negative is unlimited.
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 <= hard < _OPEN_FILES else _OPEN_FILES, hard))


def _listen(settings: Settings) -> socket.socket:
    """Take the port before the slow steps of start-up."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        message = (
            f"Cannot listen on {settings.host}:{settings.port}: {reason}. Choose another --port or --host."
        )
        raise StartError(message) from error
    # Connections inherit this. The kernel drops one that takes nothing, which frees what its download holds.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(1000 * settings.stall_seconds))
    return listener


async def _serve(settings: Settings, directory: DataDirectory, listener: socket.socket) -> None:
    # uvicorn handles the signals while it serves, then raises them again. Until and after that, they
    # must not cut short the starting or the stopping of the server.
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, frame: signals.append(number))

    async with started(settings, directory) as state:
        config = uvicorn.Config(
            MeasuredRequests(create_app(state)),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=_SECONDS_FOR_OPEN_REQUESTS,
        )
        server = _HttpServer(config, state)
        log_banner(state, listener.getsockname()[1])
        with server.capture_signals():
            if not signals:
                await server.serve([listener])
