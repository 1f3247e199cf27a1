"""The server as a process: what it exposes, how it stops, and what survives."""

import os
import signal
import socket
import ssl
import stat
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from tests.service.helpers import SEEMS_LONG, blobs, cancel, start_endless
from tests.service.server import Server, eventually, is_running

pytestmark = pytest.mark.slow


def julei(*arguments, **env):
    command = [sys.executable, "-m", "julei", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, env=os.environ | env)


def test_secrets_are_private(server):
    modes = {
        name: stat.S_IMODE((server.data_dir / name).stat().st_mode)
        for name in (".", "admin.token", "cluster.pem")
    }
    assert modes == {".": 0o700, "admin.token": 0o600, "cluster.pem": 0o600}
    for path in (server.log_file, *server.data_dir.glob("julei.db*")):
        assert server.token.encode() not in path.read_bytes()


def test_the_token_command(server, tmp_path):
    assert f"julei token --data-dir {server.data_dir}" in server.log
    assert julei("token", JULEI_DATA_DIR=str(server.data_dir)).stdout == f"{server.token}\n"
    assert "julei serve" in julei("token", "--data-dir", tmp_path).stderr


def test_the_command_line_loads_nothing_heavy():
    code = "import sys, julei.cli; print(*{'numpy', 'fastapi', 'pydantic', 'service'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "\n"


def test_what_stops_a_start_is_said_plainly(server, tmp_path):
    port = server.url.rpartition(":")[2]
    for arguments, cause in (
        (["--data-dir", server.data_dir, "--port", 0], "Another server is using"),
        (["--data-dir", tmp_path, "--port", port], "Address already in use"),
        (["--data-dir", tmp_path, "--workers", -1], "JULEI_WORKERS"),
    ):
        ended = julei("serve", *arguments)
        assert (ended.returncode, cause in ended.stderr, "Traceback" in ended.stderr) == (1, True, False)


def test_every_other_port_demands_the_clusters_certificate(server):
    addresses = {
        connection.laddr
        for process in server.processes()
        for connection in process.net_connections("tcp")
        if connection.status == psutil.CONN_LISTEN
    }
    assert {address.ip for address in addresses} == {"127.0.0.1"}
    dask_addresses = [address for address in addresses if not server.url.endswith(f":{address.port}")]
    assert len(dask_addresses) == 3  # the scheduler, a nanny and its worker

    def greeting(address, certificate):
        context = ssl.create_default_context(cafile=server.data_dir / "cluster.pem")
        context.check_hostname = False
        if certificate:
            context.load_cert_chain(server.data_dir / "cluster.pem")
        with (
            suppress(ssl.SSLError, ConnectionError),
            context.wrap_socket(socket.create_connection(address, 60)) as tls,
        ):
            return tls.recv(1)
        return b""

    for address in dask_addresses:
        assert greeting(address, certificate=True)
        assert not greeting(address, certificate=False)


def test_jobs_survive_every_way_of_stopping_and_nothing_is_left_behind(tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    env = {"TMPDIR": str(temporary), "CUDA_VISIBLE_DEVICES": "", "JULEI_IN_CONTAINER": "1"}
    with Server(tmp_path, env=env) as server:
        assert all(hint in server.log for hint in ("No GPU found", "CONTAINER_RUNTIME=nvidia", "ssh -L"))
        dataset = server.upload(blobs())
        done = server.run(dataset, "kmeans", k=3)
        token, labels = server.token, server.array(done, "labels").tolist()
        running = start_endless(server, dataset)
        queued = server.submit(dataset, "gmm", **SEEMS_LONG)

        for how, whole_group, attempts in ((signal.SIGINT, True, 1), (signal.SIGKILL, False, 2)):
            processes = server.processes()
            status = server.stop(how, whole_group=whole_group)
            eventually(lambda left=processes: not any(map(is_running, left)), "every process to end")
            if how != signal.SIGKILL:
                assert (status, "Traceback" in server.log, "Warning" in server.log) == (0, False, False)
                assert not [*temporary.iterdir(), *(server.data_dir / "staging").iterdir()]
            (unrecorded := server.data_dir / "jobs" / ("0" * 20)).mkdir()
            server.start()
            assert not unrecorded.exists()
            eventually(lambda: server.job(running)["state"] == "running")
            assert server.job(running)["attempts"] == attempts

        assert (server.token, server.job(done), server.array(done, "labels").tolist()) == (
            token,
            done,
            labels,
        )
        cancel(server, running)
        assert server.finish(queued)["result"]["sizes"] == [30, 30, 30]
        processes = server.processes()
        assert server.stop(signal.SIGTERM) == 0
        eventually(lambda: not any(map(is_running, processes)), "every process to end")
        assert not [*temporary.iterdir(), *(server.data_dir / "staging").iterdir()]


def test_ctrl_c_while_a_worker_imports_is_quiet(tmp_path):
    server = Server(tmp_path, "--device", "cpu").start(wait_until_ready=False)

    def is_importing(process):
        is_spawned = "spawn_main" in " ".join(process.cmdline())
        return is_spawned and any(
            "_ssl" in file.path or "numpy" in file.path for file in process.memory_maps()
        )

    try:
        eventually(lambda: any(map(is_importing, server.processes())))
        processes = server.processes()
    finally:
        status = server.stop(signal.SIGINT, whole_group=True)
    eventually(lambda: not any(map(is_running, processes)), "every process to end")
    assert (status, "Traceback" in server.log) == (0, False), server.log


def test_a_killed_helper_is_replaced(server):
    server.upload(blobs())
    worker = server.workers()[0]["pid"]
    helpers = [p for p in server.processes()[1:] if p.pid != worker and "spawn_main" in " ".join(p.cmdline())]
    assert helpers
    for helper in helpers:
        helper.kill()
    eventually(lambda: not any(helper.is_running() for helper in helpers))
    assert server.upload(blobs())["n_rows"] == 90
