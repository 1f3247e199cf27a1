"""What the log says at start: the devices, the address, and how to get in."""

import getpass
import logging
import shlex
import socket
import sys
from contextlib import suppress

from service.accounts.local import announce
from service.core.problems import counted, in_bytes
from service.lifespan import AppState

log = logging.getLogger(__name__)


def greet(parts: AppState, port: int) -> None:
    _describe_devices(parts)
    settings = parts.settings
    host = "127.0.0.1" if settings.host in ("0.0.0.0", "::") else settings.host
    host = f"[{host}]" if ":" in host else host
    url = f"http://{host}:{port}"
    try:
        announce(parts.directory, url)
    except OSError as error:  # A full disk must not keep the server from starting.
        log.warning("`julei users` will need `julei login`, as the address was not saved: %s", error.strerror)
    log.info("Listening on %s (try the API at /docs). Data is in %s.", url, parts.directory.root)

    julei, options, login = "docker compose exec julei julei", "", "USER@SERVER"
    if not settings.in_container:
        # The environment that this runs in need not be on the user's PATH.
        julei = shlex.join([sys.executable, "-m", "julei"])
        options = " " + shlex.join(["--data-dir", str(parts.directory.root)])
        with suppress(KeyError, OSError):  # A user id may have no name.
            login = f"{getpass.getuser()}@{socket.gethostname()}"
    page = str(settings.public_url or url).removesuffix("/")
    log.info("To sign in, open %s/ and paste the token that this prints: %s token%s", page, julei, options)
    log.info("To add a user: %s users add NAME%s", julei, options)
    if not settings.public_url:
        tunnel = f"ssh -L {port}:{host}:{port} {login}"
        log.info("From a laptop: %s, then open http://localhost:%d/", tunnel, port)


def _describe_devices(parts: AppState) -> None:
    settings, search = parts.settings, parts.gpu_search
    log.info(
        "CPU: %s of %s, and %s of memory for jobs.",
        counted(settings.workers, "worker"),
        counted(parts.threads, "thread"),
        in_bytes(parts.dispatcher.memory.budget),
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
