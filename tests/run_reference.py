"""Run an outside checker against a fresh server: python -m tests.run_reference CHECKER [ARGUMENT ...]."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.service.server import Server

if __name__ == "__main__":
    checker, *arguments = sys.argv[1:]
    with TemporaryDirectory() as folder, Server(Path(folder)) as server:
        command = [sys.executable, checker, server.url, server.data_dir / "admin.token", *arguments]
        status = subprocess.run(command).returncode
    sys.exit(status)
