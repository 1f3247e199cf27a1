"""What the log says at start: the devices, the address, and how to get in."""

import getpass
import logging
import shlex
import socket
import sys
from contextlib import suppress

from service.parts import Parts
from service.problems import counted, in_bytes

log = logging.getLogger(__name__)


def greet(parts: Parts, port: int) -> None:
    _describe_devices(parts)
    settings = parts.settings
    host = "127.0.0.1" if settings.host in ("0.0.0.0", "::") else settings.host
    host = f"[{host}]" if ":" in host else host
    log.info(
        "Listening on http://%s:%d (try the API at /docs). Data is in %s.", host, port, parts.directory.root
    )
    token_command, login = "docker compose exec julei julei token", "USER@SERVER"
    if not settings.in_container:
        # The environment that this runs in need not be on the user's PATH.
        command = [sys.executable, "-m", "julei", "token", "--data-dir", str(parts.directory.root)]
        token_command = shlex.join(command)
        with suppress(KeyError, OSError):  # A user id may have no name.
            login = f"{getpass.getuser()}@{socket.gethostname()}"
    log.info("To print the admin token: %s", token_command)
    log.info(
        "From a laptop: ssh -L %d:%s:%d %s, then open http://localhost:%d/docs", port, host, port, login, port
    )


def _describe_devices(parts: Parts) -> None:
    settings, search = parts.settings, parts.gpu_search
    log.info(
        "CPU: %s of %s, and %s of memory for jobs.",
        counted(settings.workers, "worker"),
        counted(parts.threads, "thread"),
        in_bytes(parts.dispatcher.memory_budget),
    )
    for gpu in search.gpus:
        log.info("GPU cuda:%d: %s, %s.", gpu.number, gpu.name, in_bytes(gpu.total_memory))
    if search.problem:
        log.error("The GPU set-up is broken: %s", search.problem)
    if settings.device == "cpu":
        log.info("No GPU was looked for, as the device setting is cpu.")
    elif not search.gpus:
        log.info("No GPU found: jobs run on the CPU.")
        if settings.in_container:
            log.info("To hand this container the host's GPUs, put CONTAINER_RUNTIME=nvidia in .env.")
