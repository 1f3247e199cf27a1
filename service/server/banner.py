"""What the log says at start: the devices, the address, and how to sign in."""

import getpass
import logging
import shlex
import socket
import sys
from contextlib import suppress

from service.accounts.local import announce
from service.lifespan import AppState
from service.workers.common.devices import log_devices

log = logging.getLogger(__name__)


def log_banner(state: AppState, port: int) -> None:
    settings = state.settings
    log_devices(settings, state.gpu_search, state.dispatcher.memory.budget)
    host = "127.0.0.1" if settings.host in ("0.0.0.0", "::") else settings.host
    host = f"[{host}]" if ":" in host else host
    url = f"http://{host}:{port}"
    try:
        announce(state.directory, url)
    except OSError as error:  # A full disk must not keep the server from starting.
        log.warning("`julei users` will need `julei login`, as the address was not saved: %s", error.strerror)
    log.info("Listening on %s (try the API at /docs). Data is in %s.", url, state.directory.root)

    julei, options, login = "docker compose exec julei julei", "", "USER@SERVER"
    if not settings.in_container:
        # The environment that this runs in need not be on the user's PATH.
        julei = shlex.join([sys.executable, "-m", "julei"])
        options = " " + shlex.join(["--data-dir", str(state.directory.root)])
        with suppress(KeyError, OSError):  # A user id may have no name.
            login = f"{getpass.getuser()}@{socket.gethostname()}"
    page = str(settings.public_url or url).removesuffix("/")
    log.info("To sign in, open %s/ and paste the token that this prints: %s token%s", page, julei, options)
    log.info("To add a user: %s users add NAME%s", julei, options)
    if not settings.public_url:
        tunnel = f"ssh -L {port}:{host}:{port} {login}"
        log.info("From a laptop: %s, then open http://localhost:%d/", tunnel, port)
