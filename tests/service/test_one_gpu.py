"""A GPU worker's life, on a real card where there is one. The mock keeps the steps working elsewhere."""

import os
import signal
from pathlib import Path

import pytest
from scipy.spatial.distance import cdist

from gpu_kernels.backends.cuda import find_devices
from tests.service.helpers import blobs, cancel, start_endless
from tests.service.server import Server, eventually

pytestmark = pytest.mark.slow

FIT = {"k": 3, "init": {"rows": [0, 1, 2]}}


def on_a_card(folder, card, **env):
    if card == "mock":
        env["PYTHONPATH"] = str(Path(__file__).with_name("mock_gpu"))
    elif not find_devices().devices:
        pytest.skip("there is no GPU")
    return Server(folder, "--device", "gpu", "--workers", "0", env=env | {"JULEI_GPUS": "0"})


@pytest.mark.parametrize("card", ["mock", "real"])
def test_data_stays_resident_and_a_kill_and_a_cancel_change_no_answer(tmp_path, card):
    rows = blobs(30_000, 64)
    with on_a_card(tmp_path, card) as server:
        dataset = server.upload(rows)
        jobs = [server.run(dataset, "kmeans", **FIT) for _ in range(2)]
        assert [(job["device"], job["resident"]) for job in jobs] == [("cuda:0", False), ("cuda:0", True)]
        centers = server.array(jobs[1], "centers")
        assert (server.array(jobs[1], "labels") == cdist(rows, centers).argmin(axis=1)).all()

        endless = start_endless(server, dataset, covariance="diag")
        os.kill(server.workers()[0]["pid"], signal.SIGKILL)
        eventually(lambda: server.job(endless)["attempts"] == 2, "the job's second attempt")
        assert cancel(server, endless)["state"] == "cancelled"
        assert server.array(server.run(dataset, "kmeans", **FIT), "centers").tobytes() == centers.tobytes()


def test_a_real_card_gets_its_memory_back(tmp_path):
    """It needs the card to itself."""
    with on_a_card(tmp_path, "real", JULEI_GPU_IDLE_SECONDS="1") as server:

        def used():
            return server.workers()[0]["memory"]["device_used_bytes"]

        dataset, before = server.upload(rows := blobs(2_000_000, 64)), used()
        endless = start_endless(server, dataset, covariance="diag")
        eventually(lambda: used() > before + rows.nbytes / 2, "the rows to be on the card")
        cancel(server, endless)
        eventually(lambda: used() < before + rows.nbytes / 4, "the idle worker to let go")
