"""A real filesystem of a few megabytes. It is mounted in a namespace of its own, which needs no privilege."""

import errno
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.service.server import Server


class SmallDisk:
    def __init__(self, folder, holder):
        self._folder = folder
        self.enter = (
            "nsenter",
            "--user",
            "--mount",
            "--preserve-credentials",
            "--wd=.",
            f"--target={holder.pid}",
        )
        self.path = Path(f"/proc/{holder.pid}/root{folder}/disk")  # as seen from outside

    def server(self, env):
        """Its log stays outside."""
        server = Server(
            self._folder, "--device", "cpu", command=(*self.enter, sys.executable, "-m", "julei"), env=env
        )
        server.command[server.command.index("--data-dir") + 1] = str(self._folder / "disk" / "data")
        server.data_dir = self.path / "data"
        return server

    def fill(self):
        """Take every last byte, as another program might."""
        with (self.path / "filler").open("ab", buffering=0) as file:
            try:
                while True:
                    file.write(bytes(1 << 20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise

    def clear(self):
        (self.path / "filler").unlink(missing_ok=True)


@contextmanager
def small_disk(folder, size):
    (folder / "disk").mkdir()
    script = f'mount -t tmpfs -o size={size} small "$0" && echo mounted && exec cat'
    command = ("unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script, folder / "disk")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this machine allows no user namespaces, so no small disk can be mounted")
        yield SmallDisk(folder, holder)
