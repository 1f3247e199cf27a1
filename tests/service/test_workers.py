"""GPU workers, their failures and the memory budget, with two mock GPUs, one of them broken."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from tests.service.helpers import SEEMS_LONG, as_csv, blobs, cancel, notes, start_endless
from tests.service.server import Server, eventually

pytestmark = pytest.mark.slow

# The marks of mock_gpu/sitecustomize.py.
HANGS, CRASHES, LOSES_THE_DEVICE = 1001, 1002, 1003


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    env = {
        "PYTHONPATH": str(Path(__file__).with_name("mock_gpu")),
        "MOCK_GPU_HANGING": str(folder / "hanging"),
        "JULEI_MEMORY_BUDGET": "100MB",
        "JULEI_IN_CONTAINER": "1",
        "JULEI_THREADS": "1",  # With many cores, `auto` would leave these jobs on the CPU.
    }
    with Server(folder, env=env) as server:
        wait_for_workers(server)
        yield server


def wait_for_workers(server):
    eventually(lambda: [worker["state"] for worker in server.workers()] == ["idle", "idle", "broken"])


def marked(server, mark):
    rows = blobs()
    rows[0, 0] = mark
    return server.upload(rows)


def test_devices_and_their_problems_are_reported(lab):
    assert "GPU cuda:0: Mock" in lab.log
    assert "docker compose exec julei julei token" in lab.log
    for text in (lab.log, lab.get("/v1/system").json()["gpu_problem"]):
        assert "It failed to start: CUDARuntimeError: this card gives wrong answers" in text


def test_auto_chooses_by_size(lab):
    small, large = lab.upload(blobs()), lab.upload(blobs(100_000, 8))
    assert lab.run(small, "kmeans", k=3)["device"] == "cpu"
    assert lab.run(small, "kmeans", k=3, device="gpu")["device"] == "cuda:0"
    assert lab.run(large, "kmeans", k=16, n_init=100, device="cpu")["device"] == "cpu"
    jobs = [lab.run(large, "kmeans", k=16, n_init=100) for _ in range(2)]
    assert [(job["device"], job["resident"]) for job in jobs] == [("cuda:0", False), ("cuda:0", True)]


def test_a_short_auto_job_does_not_wait_for_a_long_one_on_the_gpu(lab):
    large = lab.upload(blobs(100_000, 8))
    blocker = start_endless(lab, lab.upload(blobs()), device="gpu")
    try:
        pinned = lab.submit(large, "kmeans", k=16, n_init=100, device="gpu")
        job = lab.run(large, "kmeans", k=16, n_init=100)
        assert (job["estimate"]["device"], job["device"], "gpu_busy" in notes(job)) == ("gpu", "cpu", True)
        assert lab.job(pinned)["state"] == "queued"
    finally:
        cancel(lab, blocker)
    assert lab.finish(pinned)["device"] == "cuda:0"


def test_auto_leaves_serial_work_on_the_cpu(lab):
    table = as_csv(["x", "y", "z", "kind"], [[*row, "abc"[i % 3]] for i, row in enumerate(blobs())])
    job = lab.submit(lab.upload(table), "lvq", class_column="kind", epochs=10**7)
    cancel(lab, job)
    assert (job["estimate"]["device"], job["estimate"]["is_small"]) == ("cpu", False)


def test_jobs_that_do_not_fit_together_take_turns(lab):
    dataset = lab.upload(blobs(400_000, 8))
    first = start_endless(lab, dataset, device="cpu", standardize="range", covariance="diag")
    try:
        second = lab.submit(dataset, "kmeans", wait=0.3, k=64, device="gpu", standardize="zscore")
        assert first["estimate"]["memory_bytes"] + second["estimate"]["memory_bytes"] > 100e6
        assert second["state"] == "queued"
    finally:
        cancel(lab, first)  # Or the later tests would wait for it.
    assert lab.finish(second)["state"] == "succeeded"
    assert lab.workers()[0]["memory"]["cached_bytes"] == 0  # The first job's rows had to make room.


def test_cancelling_native_code_costs_its_neighbours_nothing(lab):
    dataset = lab.upload(blobs())
    neighbour = start_endless(lab, dataset, device="cpu")
    stuck = lab.submit(marked(lab, HANGS), "kmeans", k=3, device="gpu")
    behind = lab.submit(dataset, "gmm", **SEEMS_LONG, device="gpu")
    eventually(Path(lab.env["MOCK_GPU_HANGING"]).exists)
    assert cancel(lab, stuck)["state"] == "cancelled"
    assert lab.job(neighbour)["state"] == "running"
    assert cancel(lab, neighbour)["attempts"] == 1
    behind = lab.finish(behind)
    assert (behind["state"], behind["attempts"]) == ("succeeded", 1)


def test_a_job_that_keeps_killing_its_worker_fails_after_three_attempts(lab):
    job = lab.finish(lab.submit(marked(lab, CRASHES), "kmeans", k=3, device="gpu"))
    assert (job["state"], job["attempts"], job["error"]["code"]) == ("failed", 3, "worker_died")
    wait_for_workers(lab)
    assert len(list((lab.data_dir / "staging").iterdir())) == 1  # Dask's own folder


def test_a_lost_device_restarts_its_worker(lab):
    wait_for_workers(lab)
    pid = lab.workers()[1]["pid"]
    job = lab.submit(marked(lab, LOSES_THE_DEVICE), "kmeans", k=3, device="gpu")
    eventually(lambda: "the GPU failed (illegal address)" in lab.log)
    cancel(lab, job)
    assert lab.run(lab.upload(blobs()), "kmeans", k=3, device="gpu")["attempts"] == 1
    assert lab.workers()[1]["pid"] != pid


def test_a_card_that_fails_a_later_stage_leaves_service(lab, tmp_path):
    with Server(tmp_path, env={"PYTHONPATH": lab.env["PYTHONPATH"], "MOCK_GPU_FAILS_LATE": "1"}) as server:
        dataset = server.upload(blobs())
        # The mock would run it well. It is refused, or goes back to the queue after its kernels' check.
        job = server.try_job(dataset, "dbscan", eps=1, device="gpu", wait=0).json()
        if job.get("code") != "no_gpu":
            eventually(lambda: (server.job(job)["queue"] or {}).get("reason") == "no_worker")
        assert "Worker cuda:0 is ready" in server.log
        assert "a later kernel is wrong" in server.get("/v1/system").json()["gpu_problem"]
        assert server.run(dataset, "kmeans", k=3)["device"] == "cpu"


@pytest.mark.skipif(find_spec("cupy") is None, reason="needs CuPy and a GPU")
def test_a_real_gpu_agrees_with_the_cpu(tmp_path):
    with Server(tmp_path) as server:
        if len(server.workers()) == 1:
            pytest.skip("needs a GPU")
        dataset = server.upload(blobs(3000))
        for algorithm, fields, array in (
            ("kmeans", {"k": 3}, "centers"),
            ("gmm", {"k": 3}, "covariances"),
            ("distances", {}, "distances"),
        ):
            cpu, gpu = (server.run(dataset, algorithm, device=device, **fields) for device in ("cpu", "gpu"))
            assert gpu["device"].startswith("cuda:")
            np.testing.assert_allclose(server.array(gpu, array), server.array(cpu, array), atol=1e-8)
