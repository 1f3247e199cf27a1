"""`julei worker`, started beside a server that has no workers of its own."""

import shutil
import signal
import socket
import ssl
import stat
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

from service.workers.common.security import cluster_security
from tests.service.helpers import blobs, cancel, same_partition, start_endless
from tests.service.joined import JoinedWorker
from tests.service.server import Server, eventually, is_running

pytestmark = pytest.mark.slow

HANGS = 1001  # a mark of mock_gpu/sitecustomize.py
GROUPS = np.arange(90) % 3


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    env = {"JULEI_CLUSTER_HOST": "127.0.0.2", "JULEI_CLUSTER_TIMEOUT": "6", "JULEI_DRAIN_SECONDS": "0"}
    server = Server(tmp_path_factory.mktemp("hub"), "--workers", "0", "--device", "cpu", env=env)
    try:
        yield server.start(wait_until_ready=False)
    finally:
        server.stop()
    assert "Traceback" not in server.log


@pytest.fixture
def worker(hub, tmp_path):
    """Not yet started."""
    env = {"JULEI_MEMORY_BUDGET": "300MB", "JULEI_THREADS": "1", "JULEI_DRAIN_SECONDS": "0.2"}
    yield JoinedWorker(hub.data_dir, tmp_path / "worker.log", "--device", "cpu", env=env)
    eventually(lambda: not hub.workers(), "the server to drop the worker")


def wait_until_running(server, job, attempts):
    def is_iterating():
        now = server.job(job)
        return (now["state"], now["attempts"], now["progress"]["stage"]) == ("running", attempts, "iterate")

    eventually(is_iterating, f"attempt {attempts}")


def wait_until_queued(server, job):
    return eventually(lambda: (now := server.job(job))["state"] == "queued" and now, "the job to be queued")


def test_jobs_wait_for_a_worker_and_outlive_every_way_of_losing_it(hub, worker):
    points = hub.upload(blobs())
    job = hub.submit(points, "kmeans", k=3)
    assert "julei worker" in eventually(lambda: hub.job(job)["queue"])["message"]
    with worker:
        assert same_partition(hub.array(hub.finish(job), "labels"), GROUPS)
        (listed,) = hub.workers()
        assert (listed["name"], listed["threads"]) == (f"{listed['host']}/cpu:0", 1)
        assert listed["pid"] in [process.pid for process in worker.processes()]

        # Stopped, as SLURM does it.
        job = start_endless(hub, points)
        assert worker.stop(signal.SIGTERM, whole_group=True) == 0
        assert ("Traceback" in worker.log, "Warning" in worker.log) == (False, False), worker.log
        assert wait_until_queued(hub, job)["attempts"] == 0
        worker.start()
        wait_until_running(hub, job, attempts=1)

        # Frozen, and thawed after it was given up.
        frozen = psutil.Process(hub.workers()[0]["pid"])
        worker.signal_all(signal.SIGSTOP)
        wait_until_queued(hub, job)
        assert (hub.workers(), "was silent for 6 s" in hub.log) == ([], True)
        worker.signal_all(signal.SIGCONT)
        wait_until_running(hub, job, attempts=2)
        assert not is_running(frozen)

        worker.stop(signal.SIGKILL)
        wait_until_queued(hub, job)
        cancel(hub, job)
        eventually(lambda: len(list((hub.data_dir / "staging").iterdir())) == 1, "only the server's scratch")


def test_a_worker_rejoins_a_restarted_server_with_its_gpu(hub, tmp_path):
    env = {
        "PYTHONPATH": str(Path(__file__).with_name("mock_gpu")),
        "MOCK_GPU_HANGING": str(tmp_path / "hanging"),
        "JULEI_GPUS": "0",
    }
    with JoinedWorker(hub.data_dir, tmp_path / "worker.log", "--workers", "0", env=env) as worker:
        eventually(hub.workers)
        points, rows = hub.upload(blobs()), blobs()
        job = start_endless(hub, points, device="gpu")
        before = psutil.Process(hub.workers()[0]["pid"])
        hub.stop(signal.SIGKILL)
        eventually(lambda: not is_running(before), "the worker to stop its job")
        hub.start()
        wait_until_running(hub, job, attempts=2)
        cancel(hub, job)

        # Native code that cannot hear is killed from the server.
        rows[0, 0] = HANGS
        stuck = hub.submit(hub.upload(rows), "kmeans", k=3, device="gpu")
        eventually((tmp_path / "hanging").exists)
        deaf = psutil.Process(hub.workers()[0]["pid"])
        assert cancel(hub, stuck)["state"] == "cancelled"
        eventually(lambda: not is_running(deaf))
        assert hub.run(points, "kmeans", k=3, device="gpu")["device"] == "cuda:0"
        assert (worker.stop(signal.SIGINT), "Traceback" in worker.log) == (0, False), worker.log


def test_every_port_refuses_a_client_without_the_clusters_certificate(hub, worker, tmp_path):
    own, another = hub.data_dir / "cluster.pem", tmp_path / "another.pem"
    cluster_security(another)
    assert stat.S_IMODE(own.stat().st_mode) == 0o600

    def greeting(address, certificate):
        context = ssl.create_default_context(cafile=own)
        context.check_hostname = False
        if certificate:
            context.load_cert_chain(certificate)
        with (
            suppress(ssl.SSLError, ConnectionError),
            context.wrap_socket(socket.create_connection(address, 60)) as tls,
        ):
            return tls.recv(1)
        return b""

    with worker:
        eventually(lambda: hub.http.get("/readyz").is_success)
        addresses = {
            connection.laddr
            for process in hub.processes() + worker.processes()
            for connection in process.net_connections("inet")
            if connection.status != psutil.CONN_ESTABLISHED and not connection.raddr
        }
        engine = [address for address in addresses if not hub.url.endswith(f":{address.port}")]
        # a nanny, its worker and the scheduler
        assert sorted(address.ip for address in engine) == ["127.0.0.1", "127.0.0.1", "127.0.0.2"]
        for address in engine:
            assert [bool(greeting(address, key)) for key in (own, None, another)] == [True, False, False]


def test_a_worker_takes_shards_with_the_directory_mounted_at_another_path(hub, tmp_path):
    """Without the right to mount, the worker is made to take a link for the directory itself."""
    (mount := tmp_path / "mount").symlink_to(hub.data_dir)
    (tmp_path / "sitecustomize.py").write_text(
        "import pathlib, sys\n"
        "pathlib.Path.resolve = lambda path, strict=False: path.absolute()\n"
        "def refuse_the_servers_path(event, arguments):\n"
        f"    if event in ('open', 'os.mkdir') and str(arguments[0]).startswith({str(hub.data_dir)!r}):\n"
        "        raise FileNotFoundError(arguments[0])\n"
        "sys.addaudithook(refuse_the_servers_path)\n"
    )
    options, env = ("--device", "cpu", "--workers", "2"), {"PYTHONPATH": str(tmp_path)}
    with JoinedWorker(mount, tmp_path / "worker.log", *options, env=env):
        eventually(lambda: len(hub.workers()) == 2)
        fitted = hub.run(hub.upload(blobs()), "kmeans", k=3, shards=2)
        predicted = hub.run(hub.upload(blobs(seed=1)), "predict", job=fitted["id"])
        np.testing.assert_array_equal(hub.array(predicted, "labels"), hub.array(fitted, "labels"))
        assert same_partition(hub.array(fitted, "labels"), GROUPS)


def test_another_directory_or_version_is_refused_with_the_cause(hub, tmp_path):
    (copy := tmp_path / "copy" / "staging").mkdir(parents=True)
    for name in ("cluster.pem", "cluster.json"):
        shutil.copy(hub.data_dir / name, copy.parent)
    (metadata := tmp_path / "newer" / "julei-9.9.dist-info").mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: julei\nVersion: 9.9\n")
    for data_dir, env, cause in (
        (tmp_path / "empty", {}, "No server has used"),
        (copy.parent, {}, f"is not the server's ({hub.data_dir}"),
        (hub.data_dir, {"PYTHONPATH": str(metadata.parent)}, "and the worker Julei 9.9"),
    ):
        with JoinedWorker(data_dir, tmp_path / "worker.log", "--device", "cpu", env=env) as worker:
            assert (worker.process.wait(120), "Traceback" in worker.log) == (1, False)
            assert cause in worker.log
    assert not (tmp_path / "empty").exists()
