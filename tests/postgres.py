"""A throwaway PostgreSQL on loopback. `python -m tests.postgres COMMAND...` runs a command beside one.

While JULEI_TEST_POSTGRES holds its URL, every server that the tests start gets a database of its own there.
"""

import hashlib
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.programs import find

VARIABLE = "JULEI_TEST_POSTGRES"


class Postgres:
    """Its time zone is not UTC, and it demands a password, as a real one might."""

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="julei-postgres-"))
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
        self.password = secrets.token_hex(12)
        (self._folder / "password").write_text(self.password)
        if self._user:
            for path in (self._folder, self._folder / "password"):
                shutil.chown(path, self._user)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._port = listener.getsockname()[1]
        self.url = f"postgresql://julei:{self.password}@127.0.0.1:{self._port}/postgres"
        self._run(
            "initdb", "-U", "julei", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-sync"
        )
        self.start()
        return self

    def __exit__(self, *error):
        with suppress(subprocess.CalledProcessError):
            self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-h 127.0.0.1 -p {self._port} -k '' -F -c timezone=Asia/Shanghai"
        self._run("pg_ctl", "start", "--wait", "--log", "log", "-o", options)

    def stop(self):
        """As in a crash."""
        self._run("pg_ctl", "stop", "--mode", "immediate")

    def _run(self, program, *arguments):
        command = [find(program), "--pgdata", "data", *arguments]
        env = os.environ | {"LC_ALL": "C.UTF-8"}
        subprocess.run(
            command, cwd=self._folder, user=self._user, env=env, check=True, stdout=subprocess.DEVNULL
        )


def database_for(data_dir, server_url):
    """The URL of this data directory's own database, which is made at the first call."""
    import psycopg

    name = f"julei_{hashlib.sha256(bytes(data_dir)).hexdigest()[:20]}"
    with (
        psycopg.connect(server_url, autocommit=True) as connection,
        suppress(psycopg.errors.DuplicateDatabase),
    ):
        connection.execute(f"CREATE DATABASE {name}")
    return f"{server_url.rpartition('/')[0]}/{name}"


def database_setting(data_dir):
    """What to add to a server's environment."""
    server_url = os.environ.get(VARIABLE)
    return {"JULEI_DATABASE_URL": database_for(data_dir, server_url)} if server_url else {}


if __name__ == "__main__":
    if not find("initdb"):
        sys.exit("PostgreSQL is not installed. On Debian: apt-get install postgresql")
    with Postgres() as postgres:
        sys.exit(subprocess.call(sys.argv[1:], env=os.environ | {VARIABLE: postgres.url}))
