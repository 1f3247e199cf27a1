"""A disk that really fills, at each step of an upload's and a job's life."""

import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
from scipy.spatial.distance import pdist

from tests.service.accounts.people import path_of
from tests.service.helpers import blobs, cancel, refusal, start_endless, wait_until_idle
from tests.service.maintenance.commands import SQLITE
from tests.service.maintenance.small_disk import small_disk
from tests.service.server import eventually

pytestmark = pytest.mark.slow

FLOOR = 4_000_000
ROWS = blobs(300)
CSV = ("x,y\n" + "1.25,2.5\n" * 700_000).encode()  # Several of the batches in which an upload is written.


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    with small_disk(tmp_path_factory.mktemp("small"), "96m") as disk:
        yield disk


@pytest.fixture(scope="module")
def running_server(disk):
    with disk.server(SQLITE | {"JULEI_MIN_FREE_DISK": str(FLOOR), "JULEI_HELPERS": "2"}) as server:
        yield server


@pytest.fixture
def server(running_server, disk):
    """After each test, what is on the disk must be just what is listed, and new work must succeed."""
    yield (server := running_server)
    disk.clear()
    assert_whole(server, server.submit(server.upload(ROWS), "distances"))
    for kind in ("jobs", "datasets"):
        items = server.get(f"/v1/{kind}").json()["items"]
        stored = {item["id"] for item in items if item.get("state", "succeeded") == "succeeded"}
        assert {folder.name for folder in (server.data_dir / kind).iterdir()} == stored
        assert all(server.http.delete(path_of(item)).status_code == 204 for item in items)
    eventually(
        lambda: not [*server.data_dir.glob("staging/*/*.npy"), *server.data_dir.glob("staging/*/upload")]
    )
    assert "Traceback" not in server.log


def assert_whole(server, job):
    job = server.finish(job)
    assert (job["state"], job["attempts"]) == ("succeeded", 1), job
    np.testing.assert_allclose(server.array(job, "distances"), pdist(ROWS))


def waits_for_disk(server, job):
    eventually(lambda: (server.job(job).get("queue") or {}).get("reason") == "disk", "the job to wait")
    refusal(server.http.get(f"{path_of(job)}/arrays/distances.npy"), "no_result", 409)


@contextmanager
def suspended(processes):
    for process in processes:
        process.suspend()
    try:
        yield
    finally:
        for process in processes:
            process.resume()


def worker_of(server):
    wait_until_idle(server)
    return psutil.Process(server.workers()[0]["pid"])


def staged_bytes(server):
    return sum(path.stat().st_size for path in server.data_dir.glob("staging/*/upload"))


def test_the_floor_holds_for_uploads_and_jobs(server, disk):
    dataset, free = server.upload(blobs(2000)), shutil.disk_usage(disk.path).free
    (disk.path / "filler").write_bytes(bytes(free - FLOOR - 5_000_000))
    for reply in (
        server.try_upload(CSV),
        server.try_upload(iter([CSV])),
        server.try_job(dataset, "distances"),
        server.http.post(
            "/v1/datasets/generate", json={"components": [{"mean": [0], "covariance": 1, "n": 10**6}]}
        ),
    ):
        assert "JULEI_MIN_FREE_DISK" in refusal(reply, "insufficient_disk")
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: server.try_upload(np.ones((100_000, 2))), range(4)))
    assert FLOOR - 500_000 < shutil.disk_usage(disk.path).free < FLOOR + 4_000_000


def test_it_fills_while_an_upload_arrives(server, disk):
    def body():
        yield CSV[:3_000_000]
        eventually(lambda: staged_bytes(server))
        disk.fill()
        yield CSV[3_000_000:]

    assert server.try_upload(body()).json()["code"] in ("insufficient_disk", "disk_full")


def test_it_fills_before_an_upload_is_parsed(server, disk):
    worker = worker_of(server)
    helpers = [p for p in server.processes()[1:] if p != worker and "spawn_main" in " ".join(p.cmdline())]
    with ThreadPoolExecutor(1) as thread:
        with suspended(helpers):
            reply = thread.submit(server.try_upload, CSV)
            eventually(lambda: staged_bytes(server) == len(CSV))
            disk.fill()
        assert reply.result().json()["code"] in ("insufficient_disk", "disk_full")


def test_it_fills_between_parsing_an_upload_and_recording_it(server, disk):
    with ThreadPoolExecutor(1) as thread:
        reply = thread.submit(server.try_upload, CSV)
        eventually(lambda: list(server.data_dir.glob("staging/*/features.npy")) or reply.done())
        with suspended(server.processes()[:1]):
            eventually(lambda: list(server.data_dir.glob("*/*/incomplete.npy")))
            was_published = bool(list(server.data_dir.glob("datasets/*")))
            disk.fill()
    assert was_published or reply.result().json()["code"] in ("insufficient_disk", "disk_full")


def test_it_fills_while_a_job_is_queued(server, disk):
    dataset = server.upload(ROWS)
    blocker = start_endless(server, dataset)
    job = server.submit(dataset, "gmm", k=3, max_iter=10**9)
    disk.fill()
    refusal(server.try_job(dataset, "distances"), "insufficient_disk")
    assert cancel(server, blocker)["state"] == "cancelled"
    waits_for_disk(server, job)
    disk.clear()
    assert server.finish(job)["result"]["sizes"] == [100, 100, 100]


def test_it_fills_while_a_job_runs(server, disk):
    dataset = server.upload(ROWS)
    with suspended([worker_of(server)]):
        job = server.submit(dataset, "distances")
        eventually(lambda: server.job(job)["state"] == "running")
        disk.fill()
    waits_for_disk(server, job)
    disk.clear()
    assert_whole(server, job)


def test_it_fills_between_writing_a_result_and_recording_it(server, disk):
    dataset, worker = server.upload(ROWS), worker_of(server)

    def let_the_worker_run_alone():
        with suspended(server.processes()[:1]):
            worker.resume()
            time.sleep(0.1)
            if any(file.stat().st_size for file in server.data_dir.glob("staging/*/rows.npy")):
                disk.fill()
                return True
            worker.suspend()
        return False

    with suspended([worker]):
        job = server.submit(dataset, "distances")
        eventually(let_the_worker_run_alone)
    assert_whole(server, job)


def test_a_full_disk_lets_the_server_start_serve_and_delete(server, disk):
    datasets = [server.upload(ROWS), *(server.upload(np.ones((500_000, 2))) for _ in range(3))]
    labelled = server.run(datasets[0], "kmeans", k=3)
    done, running = server.run(datasets[0], "distances"), start_endless(server, datasets[0])
    for how in (signal.SIGKILL, signal.SIGTERM):
        disk.fill()
        server.stop(how)
        disk.fill()
        server.start()
    disk.fill()
    assert_whole(server, done)
    refusal(server.try_upload(ROWS), "insufficient_disk")
    refusal(server.http.get(f"{path_of(labelled)}/table.xlsx"), "disk_full", 507)
    assert cancel(server, running)["state"] == "cancelled"
    for record in (running, done):
        disk.fill()
        assert server.http.delete(path_of(record)).status_code == 204
    disk.fill()
    for dataset in datasets[1:]:
        assert server.http.delete(path_of(dataset)).status_code == 204
    assert server.run(server.upload(ROWS), "kmeans", k=3)["result"]["sizes"] == [100, 100, 100]
