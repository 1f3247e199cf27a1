"""`julei serve`: run everything in one process tree until Ctrl-C or SIGTERM."""

import os
import signal
import socket

import uvicorn
import uvloop

from service.app import create_app
from service.greeting import greet
from service.jobs.dispatcher import Dispatcher
from service.parts import started
from service.problems import StartError
from service.processes import configure_logging
from service.settings import Settings
from service.storage import DataDirectory

_SECONDS_FOR_OPEN_REQUESTS = 3


class _HttpServer(uvicorn.Server):
    dispatcher: Dispatcher

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await self.dispatcher.close()  # Ends the waits and event streams, which would hold the server up.
        await super().shutdown(sockets)


def serve(settings: Settings) -> None:
    configure_logging()
    os.umask(0o077)
    directory = DataDirectory(settings.data_dir)
    with directory.claimed(), _listen(settings) as listener:
        uvloop.run(_serve(settings, directory, listener))


def _listen(settings: Settings) -> socket.socket:
    """Take the port before the slow parts start."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        message = (
            f"Cannot listen on {settings.host}:{settings.port}: {reason}. Choose another --port or --host."
        )
        raise StartError(message) from error


async def _serve(settings: Settings, directory: DataDirectory, listener: socket.socket) -> None:
    # uvicorn handles the signals while it serves, then raises them again. Until and after that, they
    # must not cut short the starting or the stopping of the parts.
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, frame: signals.append(number))

    async with started(settings, directory) as parts:
        config = uvicorn.Config(
            create_app(parts),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=_SECONDS_FOR_OPEN_REQUESTS,
        )
        server = _HttpServer(config)
        server.dispatcher = parts.dispatcher
        greet(parts, listener.getsockname()[1])
        with server.capture_signals():
            if not signals:
                await server.serve([listener])
