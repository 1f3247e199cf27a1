"""Sharing a mock GPU with a training run, whose hold on the card the tests write to a file."""

from pathlib import Path

import numpy as np
import pytest

from tests.service.helpers import blobs, notes, refusal, start_endless
from tests.service.joined import JoinedWorker
from tests.service.server import Server, eventually

pytestmark = pytest.mark.slow

NEEDS_4_GB = 1004  # a mark of mock_gpu/sitecustomize.py


def leave_free(card, amount):
    card.with_suffix(".new").write_text(str(amount))
    card.with_suffix(".new").replace(card)


def mock_server(folder, **env):
    env |= {"PYTHONPATH": str(Path(__file__).with_name("mock_gpu")), "JULEI_GPUS": "0"}
    return Server(folder, "--workers", "0", env=env | {"MOCK_GPU_STATE": str(folder / "card")})


def hungry(server):
    rows = blobs()
    rows[0, 0] = NEEDS_4_GB
    return server.upload(rows)


def reason_for_waiting(server, job, words):
    def reason():
        message = (server.job(job)["queue"] or {}).get("message", "")
        return words in message and message

    return eventually(reason, f"the job to wait with {words!r}")


def test_a_training_run_delays_jobs_but_fails_none(tmp_path):
    leave_free(card := tmp_path / "card", 10**6)
    released = tmp_path / "released"
    server = mock_server(tmp_path, JULEI_GPU_IDLE_SECONDS="0.5", MOCK_GPU_RELEASED=str(released))
    server.start(wait_until_ready=False)
    try:
        # Too full even for a context.
        points, large = server.upload(blobs()), hungry(server)
        first = server.submit(points, "kmeans", k=3, device="gpu")
        assert "16.0 GB used and 1.0 MB free" in reason_for_waiting(server, first, "Other programs hold")
        (worker,) = server.workers()  # JULEI_GPUS keeps the other card out.
        assert (worker["name"], worker["state"]) == ("cuda:0", "waiting")
        assert "Worker cuda:0 is waiting" in server.log

        # Room for a small job, which passes the one that must wait.
        leave_free(card, 2 * 10**9)
        first = server.finish(first)
        assert (first["state"], first["attempts"]) == ("succeeded", 1)
        assert "left 2.0 GB of the GPU's 16.0 GB" in notes(first)["gpu_shared"]
        waiting = server.submit(large, "kmeans", k=3, device="gpu")
        reason_for_waiting(server, waiting, "leave 2.0 GB of 16.0 GB")
        assert server.run(points, "kmeans", k=3, device="gpu")["device"] == "cuda:0"

        # Filled again, under a worker that has its context.
        leave_free(card, 10**6)
        eventually(lambda: server.workers()[0]["state"] == "waiting")
        pid = server.workers()[0]["pid"]

        leave_free(card, 16 * 10**9)
        waiting = server.finish(waiting)
        assert (waiting["state"], waiting["attempts"], "gpu_shared" in notes(waiting)) == (
            "succeeded",
            1,
            False,
        )
        assert server.workers()[0]["pid"] == pid
        released.unlink()
        eventually(released.exists, "the idle worker to give its memory back")
        eventually(lambda: server.workers()[0]["memory"]["cached_bytes"] == 0)
        again = server.run(large, "kmeans", k=3, device="gpu")
        assert not again["resident"]
        np.testing.assert_array_equal(server.array(again, "centers"), server.array(waiting, "centers"))
    finally:
        server.stop()


def test_a_job_survives_a_reboot_whose_driver_comes_up_late(tmp_path):
    leave_free(card := tmp_path / "card", 10**6)
    server = mock_server(tmp_path).start(wait_until_ready=False)
    try:
        job = server.submit(server.upload(blobs()), "kmeans", k=3, device="gpu")
        server.stop()
        leave_free(card, "no driver")
        server.start(wait_until_ready=False)
        reason_for_waiting(server, job, "No GPU is in service")
        leave_free(card, 16 * 10**9)
        job = server.finish(job)
        assert (job["state"], job["device"], job["attempts"]) == ("succeeded", "cuda:0", 1)
    finally:
        server.stop()


def test_a_server_and_a_joined_host_find_a_late_driver_with_no_job_waiting(tmp_path):
    leave_free(card := tmp_path / "card", "driver loading")
    server = mock_server(tmp_path).start(wait_until_ready=False)
    try:
        with JoinedWorker(server.data_dir, tmp_path / "worker.log", env=server.env) as worker:
            eventually(lambda: all("keeps looking" in log for log in (server.log, worker.log)))
            assert server.get("/v1/system").json()["gpu_problem"] is None
            leave_free(card, 16 * 10**9)
            eventually(lambda: [each["device"] for each in server.workers()].count("cuda:0") == 2)
            assert server.run(server.upload(blobs()), "kmeans", k=3, device="gpu")["device"] == "cuda:0"
    finally:
        server.stop()


def test_an_integrated_gpu_and_the_jobs_divide_one_budget(tmp_path):
    leave_free(tmp_path / "card", 16 * 10**9)
    with mock_server(tmp_path, JULEI_MEMORY_BUDGET="2GB", MOCK_GPU_INTEGRATED="1") as server:
        system = server.get("/v1/system").json()
        assert system["limits"]["memory_budget_bytes"] == system["hosts"][0]["budget_bytes"] == 10**9
        tree = server.try_job(server.upload(blobs(14_000)), "diana", device="gpu")
        assert "allows 1.0 GB" in refusal(tree, "insufficient_memory")
        job = server.finish(server.submit(hungry(server), "kmeans", k=3, device="gpu"))
        assert "the 1.0 GB that JULEI_MEMORY_BUDGET allows" in job["error"]["detail"]


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("capped")
    leave_free(folder / "card", 12 * 10**9)
    with mock_server(folder, JULEI_GPU_MEMORY="1GB") as server:
        yield server


def test_a_job_past_the_cap_fails_at_once_and_names_it(capped):
    job = capped.finish(capped.submit(hungry(capped), "kmeans", k=3, device="gpu"))
    assert (job["state"], job["attempts"], job["error"]["code"]) == ("failed", 1, "out_of_memory")
    assert "the 1.0 GB that JULEI_GPU_MEMORY allows" in job["error"]["detail"]


def test_a_lost_card_is_reported_with_its_memory(capped):
    memory = capped.workers()[0]["memory"]
    assert (memory["device_used_bytes"], memory["device_free_bytes"]) == (4e9, 12e9)
    job = start_endless(capped, capped.upload(blobs()), device="gpu")
    leave_free(Path(capped.env["MOCK_GPU_STATE"]), "lost")
    reason_for_waiting(capped, job, "No GPU is in service")
    for text in (capped.log, capped.get("/v1/system").json()["gpu_problem"]):
        assert "The driver has lost its GPU" in text
        assert "4.0 GB used and 12.0 GB free" in text
