"""A private server for one command: on loopback, with a token and a data directory of its own.

The command starts this module as a supervisor, in a session of its own, and holds its standard input.
However the command ends, kill -9 too, the supervisor reads the end of that pipe, stops the server and removes
the directory.
"""

import ctypes
import json
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from julei.errors import JuleiError

# The settings that limit resources. The others, such as a database's URL, belong to a real server.
_KEPT_SETTINGS = re.compile(r"JULEI_(DEVICE|WORKERS|THREADS|JOB_SECONDS|(GPU|MEMORY|MAX|PARSE|MIN_FREE).*)")
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


@contextmanager
def temporary_server() -> Iterator[Callable[[], tuple[str, str]]]:
    """Starts it in the background. Call what this yields to wait for its address and token."""
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith("JULEI_") or _KEPT_SETTINGS.fullmatch(name)
    }
    # -P keeps a user's own numpy.py or service/ in this folder from being imported.
    command = [sys.executable, "-P", "-m", __name__]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=env, start_new_session=True) as supervisor:

        def wait_for_address() -> tuple[str, str]:
            assert supervisor.stdout is not None
            answer = json.loads(supervisor.stdout.readline() or '{"error": "It was stopped."}')
            if "error" in answer:
                raise JuleiError(f"The temporary server did not start. {answer['error']}")
            return answer["url"], answer["token"]

        yield wait_for_address


def _supervise() -> None:
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda number, frame: sys.exit(1))
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # So that the server's orphans can be waited for.
    with tempfile.TemporaryDirectory(prefix="julei-") as folder:
        log_reader, log_writer = os.pipe()
        if not (server := os.fork()):
            _serve(Path(folder), log_writer)
        os.close(log_writer)
        try:
            _watch(log_reader, Path(folder))
        finally:
            # Nothing here needs saving. Its children die with it, but for those still starting, and for
            # multiprocessing's tracker, which ignores SIGTERM and removes their semaphores.
            os.kill(server, signal.SIGKILL)
            with suppress(ProcessLookupError):
                os.killpg(server, signal.SIGTERM)
            with suppress(ChildProcessError):
                while True:
                    os.wait()


def _watch(log_reader: int, folder: Path) -> None:
    """Pass on the address, and return when the command or the server has gone."""
    log, has_answered = "", False
    while sys.stdin not in select.select([sys.stdin, log_reader], [], [])[0]:
        logged = os.read(log_reader, 1 << 16).decode(errors="replace")
        if not has_answered:
            log += logged
            if address := re.search(r"Listening on (http://127\.0\.0\.1:\d+)\D", log):
                token = (folder / "data" / "admin.token").read_text().strip()
                has_answered = _answer(url=address[1], token=token)
            elif not logged:
                _answer(error=log.strip().rpartition("\n")[2].removeprefix("Error: "))
        if not logged:
            return


def _answer(**fields: str) -> bool:
    with suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), json.dumps(fields).encode() + b"\n")
    return True


def _serve(folder: Path, log_writer: int) -> NoReturn:
    try:
        os.setpgid(0, 0)
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(log_writer, 1)
        os.dup2(log_writer, 2)
        options = ["--host", "127.0.0.1", "--port", "0", "--data-dir", str(folder / "data")]
        command = [sys.executable, "-P", "-m", "julei", "serve", *options]
        os.execve(sys.executable, command, os.environ | {"TMPDIR": str(folder)})
    finally:
        os._exit(1)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value)


if __name__ == "__main__":
    _supervise()
