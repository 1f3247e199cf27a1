import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import psutil
import pytest

from tests.service.server import eventually, is_running

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("towns")]


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setenv("JULEI_DEVICE", "cpu")
    return scratch


def start(line):
    command = [sys.executable, "-P", "-m", "julei", *line.split()]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True)


def test_it_serves_one_command_and_touches_no_real_server(scratch, monkeypatch):
    monkeypatch.setenv("JULEI_DATA_DIR", "real")
    monkeypatch.setenv("JULEI_DATABASE_URL", "sqlite:///real.db")
    Path("numpy.py").write_text("raise SystemExit('A file in the working folder was imported.')")
    process = start("run kmeans towns.csv --k 3 --output out.csv --json")
    output, errors = process.communicate()
    assert (process.returncode, errors) == (0, b"Saved out.csv\n")
    assert json.loads(output)["result"]["sizes"] == pd.read_csv("out.csv")["cluster"].value_counts().tolist()
    assert {str(path) for path in Path().rglob("*") if path.is_file()} == {"numpy.py", "out.csv", "towns.csv"}
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_it_is_private_and_leaves_nothing_however_the_command_ends(scratch, how):
    process = start("run gmm towns.csv --k 3 --tol 0 --max-iter 1000000000")
    eventually(lambda: process.poll() is not None or list(scratch.glob("*/data/datasets/*")), "the upload")
    family = psutil.Process(process.pid).children(recursive=True)
    listening = {link.laddr for link in family[1].net_connections() if link.status == psutil.CONN_LISTEN}
    assert {address.ip for address in listening} == {"127.0.0.1"}
    [folder] = scratch.iterdir()
    assert folder.stat().st_mode & 0o777 == 0o700
    maps = Path(f"/proc/{family[1].pid}/maps").read_text().splitlines()
    semaphores = {int(line.split()[4]) for line in maps if "/dev/shm/sem." in line}  # by inode
    assert semaphores
    os.killpg(process.pid, how)
    assert process.communicate() == (b"", b"")  # The keeper holds these pipes until it is done.
    assert process.returncode == (130 if how == signal.SIGINT else -how)
    assert not list(scratch.iterdir())
    assert not semaphores & {entry.inode() for entry in os.scandir("/dev/shm")}
    eventually(lambda: not any(map(is_running, family)), "the processes to end")


def test_a_server_that_cannot_start_says_why(command, scratch, monkeypatch):
    monkeypatch.setenv("JULEI_THREADS", "many")
    assert "did not start. JULEI_THREADS" in command("run kmeans towns.csv --k 3", 1).stderr
    assert "needs a server that keeps it" in command("run evaluate --job earlier", 1).stderr
    assert not list(scratch.iterdir())
