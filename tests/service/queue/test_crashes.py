"""Real processes are killed at each step of a job's life. The tests share a server, and restart it."""

import json
import os
import shutil
import signal
import socket
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import numpy as np
import psutil
import pytest

from tests.service.helpers import ENDLESS, SEEMS_LONG, blobs, cancel, refusal, same_partition, start_endless
from tests.service.server import Server, eventually, is_running

pytestmark = pytest.mark.slow

OPEN_FILES = 200


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crashes")
    (folder / "tmp").mkdir()
    env = {
        "PYTHONPATH": str(Path(__file__).with_name("tripwire")),
        "TRIPWIRE": str(folder / "tripwire"),
        "TMPDIR": str(folder / "tmp"),
        "JULEI_DRAIN_SECONDS": "300",
        "JULEI_LOG_FORMAT": "json",
    }
    command = ["sh", "-c", f'ulimit -Sn {OPEN_FILES} && exec "$@"', "sh", sys.executable, "-m", "julei"]
    with Server(folder, "--device", "cpu", command=command, env=env) as server:
        server.points = server.upload(blobs())
        yield server
    assert not [*(folder / "tmp").iterdir(), *(server.data_dir / "staging").iterdir()]


def arm(lab, *trips):
    Path(lab.env["TRIPWIRE"]).write_text("\n".join(trips))


def wait_until_tripped(lab):
    eventually(lambda: not Path(lab.env["TRIPWIRE"]).read_text(), "every trip")


def session_of(lab):
    """Unlike the server's children, this includes any that outlived it."""

    def is_member(process):
        try:
            return os.getsid(process.pid) == lab.process.pid and is_running(process)
        except ProcessLookupError:
            return False

    return list(filter(is_member, psutil.process_iter()))


def assert_whole(lab, job):
    assert job["state"] == "succeeded", job
    labels = lab.array(job, "labels")
    assert same_partition(labels, np.arange(90) % 3)
    means = [blobs()[labels == cluster].mean(axis=0) for cluster in range(3)]
    np.testing.assert_allclose(lab.array(job, "centers"), means)
    assert lab.array(job, "rows").tolist() == list(range(90))


def assert_no_litter(lab):
    succeeded = {job["id"] for job in lab.get("/v1/jobs", state="succeeded").json()["items"]}
    assert {folder.name for folder in (lab.data_dir / "jobs").iterdir()} == succeeded
    eventually(lambda: not list((lab.data_dir / "staging").glob("*/*.npy")), "the staged files to go")
    assert not list(lab.data_dir.glob("unlisted/*"))


def test_more_connections_than_the_shell_allows_files_harm_no_job(lab):
    with ExitStack() as stack:
        for _ in range(OPEN_FILES):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", lab.http.base_url.port)))
            connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert connection.recv(12) == b"HTTP/1.1 200"
        assert_whole(lab, lab.run(lab.points, "kmeans", k=3))


def test_a_job_survives_its_workers_death_twice(lab):
    arm(lab, "load die", "sync die")
    job = lab.run(lab.points, "kmeans", k=3)
    assert job["attempts"] == 3
    entries = [json.loads(line) for line in lab.log.splitlines() if job["id"] in line]
    assert [entry["job"] for entry in entries if entry["level"] == "warning"] == [job["id"]] * 2
    assert_whole(lab, job)
    assert_no_litter(lab)


def test_a_job_that_kills_three_processes_fails_and_harms_no_other(lab):
    neighbour = start_endless(lab, lab.points)
    arm(lab, *["write die"] * 3)
    job = lab.finish(lab.submit(lab.points, "kmeans", k=3))
    assert (job["state"], job["attempts"], job["error"]["code"], job["arrays"]) == (
        "failed",
        3,
        "worker_died",
        {},
    )
    assert refusal(lab.http.get(f"/v1/jobs/{job['id']}/arrays/labels.npy"), "no_result", 409)
    assert (lab.job(neighbour)["state"], cancel(lab, neighbour)["attempts"]) == ("running", 1)
    assert_no_litter(lab)


def test_cancelling_stops_native_code_in_the_side_lane(lab):
    neighbour = start_endless(lab, lab.points)
    arm(lab, "write hang")
    stuck = lab.submit(lab.points, "kmeans", k=3)
    wait_until_tripped(lab)
    processes = lab.processes()
    assert cancel(lab, stuck)["state"] == "cancelled"
    eventually(lambda: not all(map(is_running, processes)), "the lane's process to end")
    assert_no_litter(lab)
    assert cancel(lab, neighbour)["attempts"] == 1


def test_a_job_that_overruns_yields_the_side_lane_and_starts_again_at_no_cost(lab):
    neighbour = start_endless(lab, lab.points)
    arm(lab, "write hang")
    misjudged = lab.submit(lab.points, "kmeans", k=3)
    wait_until_tripped(lab)
    assert_whole(lab, lab.run(lab.points, "kmeans", k=3))
    misjudged = lab.finish(misjudged)
    assert_whole(lab, misjudged)
    assert (misjudged["attempts"], f"{misjudged['id']} started on lane:medium" in lab.log) == (1, True)
    assert cancel(lab, neighbour)["attempts"] == 1
    assert_no_litter(lab)


def test_a_small_job_passes_a_medium_one_in_its_side_lane(lab):
    neighbour = start_endless(lab, lab.points)
    arm(lab, "write hang")
    medium = lab.submit(lab.points, "gmm", **SEEMS_LONG | {"max_iter": 100_000, "n_init": 1})
    wait_until_tripped(lab)
    assert_whole(lab, lab.run(lab.points, "kmeans", k=3))
    assert [lab.job(job)["state"] for job in (medium, neighbour)] == ["running"] * 2
    cancel(lab, medium)
    cancel(lab, neighbour)


def test_a_job_that_overruns_on_a_worker_goes_on_as_a_longer_one(lab):
    eventually(lambda: lab.workers()[0]["state"] == "idle")
    arm(lab, "write hang")
    misjudged = lab.submit(lab.points, "kmeans", k=3)
    wait_until_tripped(lab)
    eventually(lambda: f"{misjudged['id']} now counts as medium" in lab.log)
    assert_whole(lab, lab.run(lab.points, "kmeans", k=3))
    assert (lab.job(misjudged)["state"], cancel(lab, misjudged)["attempts"]) == ("running", 1)


def test_jobs_outlast_a_spell_in_which_no_worker_can_start(lab):
    """As when the disk is so full that Dask cannot make its folders."""
    running = start_endless(lab, lab.points)
    queued = lab.submit(lab.points, "gmm", **SEEMS_LONG)
    scratch = next((lab.data_dir / "staging").glob("*/dask-*")).parent
    shutil.rmtree(scratch)
    scratch.touch()
    try:
        os.kill(lab.workers()[0]["pid"], signal.SIGKILL)
        eventually(lambda: "cannot make its folder" in lab.log, "the log to say why")
        assert lab.job(queued)["queue"]["reason"] == "starting"
    finally:
        scratch.unlink()
        cancel(lab, running)
    assert lab.finish(queued)["state"] == "succeeded"


def test_a_job_survives_the_servers_death_at_every_step(lab):
    """None of that is the job's doing, so it is not given up at the third attempt."""
    steps = ["write", "rename", "commit"]
    request = {
        "json": {"dataset": lab.points["id"], "algorithm": "kmeans", "k": 3},
        "headers": {"Idempotency-Key": "survivor", "Prefer": "wait=60"},
    }
    eventually(lambda: lab.workers()[0]["state"] == "idle")
    before = len(lab.get("/v1/jobs").json()["items"])
    arm(lab, *(f"{step} kill-server" for step in steps))
    with pytest.raises(httpx.TransportError):
        lab.http.post("/v1/jobs", **request)
    for _ in steps:
        assert lab.process.wait() == -signal.SIGKILL
        eventually(lambda: not session_of(lab), "every process to end")
        lab.stop()
        lab.start(wait_until_ready=False)

    job = lab.finish(lab.http.post("/v1/jobs", **request).json())
    assert job["attempts"] >= len(steps)  # The first may have died before its start was recorded.
    assert len(lab.get("/v1/jobs").json()["items"]) == before + 1
    assert_whole(lab, job)
    assert_no_litter(lab)


@pytest.mark.parametrize("change", ["delete a job", "delete a dataset", "upload"])
def test_a_crash_leaves_no_unrecorded_folder(lab, change):
    dataset = lab.upload(blobs())
    job = lab.run(dataset, "kmeans", k=3)
    request = {
        "delete a job": lambda: lab.http.delete(f"/v1/jobs/{job['id']}"),
        "delete a dataset": lambda: lab.http.delete(f"/v1/datasets/{dataset['id']}"),
        "upload": lambda: lab.try_upload(blobs()),
    }[change]
    arm(lab, "record kill-server" if change == "upload" else "remove kill-server")
    with pytest.raises(httpx.TransportError):
        request()
    lab.stop()
    lab.start()
    listed = {dataset["id"] for dataset in lab.get("/v1/datasets").json()["items"]}
    assert {folder.name for folder in (lab.data_dir / "datasets").iterdir()} == listed
    assert_no_litter(lab)


def test_sigterm_drains_and_the_next_server_remembers_and_limits_the_time(lab):
    worker = psutil.Process(lab.workers()[0]["pid"])
    worker.suspend()  # So the job is running until this test says otherwise.
    running = lab.submit(lab.points, "kmeans", k=3)
    queued = lab.submit(lab.points, "gmm", **ENDLESS)
    lab.process.send_signal(signal.SIGTERM)
    eventually(lambda: not lab.http.get("/readyz").is_success)
    assert refusal(lab.try_job(lab.points, "kmeans", k=3), "shutting_down", 503)
    assert lab.job(queued)["queue"]["reason"] == "stopping"
    used = lab.get("/v1/system").json()["usage"]["device_seconds"]
    worker.resume()
    assert lab.process.wait() == 0
    eventually(lambda: not session_of(lab), "every process to end")
    lab.stop()

    lab.env["JULEI_JOB_SECONDS"] = "0.5"
    lab.start(wait_until_ready=False)
    assert lab.get("/v1/system").json()["usage"]["device_seconds"] > used * 0.9 > 0
    assert_whole(lab, lab.job(running))
    stopped = lab.finish(queued)
    assert (stopped["attempts"], stopped["error"]["code"]) == (1, "time_limit")
    assert "JULEI_JOB_SECONDS" in stopped["error"]["detail"]
