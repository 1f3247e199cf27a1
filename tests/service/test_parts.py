"""Parts whose failures a running server cannot be made to show."""

import errno
import os
import re
from pathlib import Path

import numpy as np
import psutil
import pytest

from service.core import host
from service.core.problems import problem_from
from service.core.settings import Settings
from service.exports.arrays import pair_distances
from service.storage import npy


@pytest.mark.parametrize(("cores", "workers", "threads"), [(344, 1, 64), (344, 8, 43), (2, 4, 1)])
def test_workers_divide_the_cores_up_to_a_cap(monkeypatch, cores, workers, threads):
    monkeypatch.setattr(host, "cpu_count", lambda: cores)
    assert host.threads_per_worker(Settings(workers=workers)) == threads


def test_workers_hand_their_thread_count_to_the_libraries(server):
    worker = server.workers()[0]
    assert psutil.Process(worker["pid"]).environ()["OPENBLAS_NUM_THREADS"] == str(worker["threads"])


def test_a_full_disk_is_an_error_before_a_mapped_result_is_written(tmp_path, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "posix_fallocate", full)
    with pytest.raises(OSError, match="No space") as caught:
        npy.allocate(tmp_path / "distances.npy", (10,), np.float64)
    assert problem_from(caught.value)["code"] == "disk_full"


def test_the_square_form_indexes_past_32_bits():
    class Positions:
        dtype = np.int64

        def __getitem__(self, index):
            return index

    n = 100_000
    last_row = pair_distances(Positions(), n, np.array([n - 1]), np.arange(n))[0]
    assert last_row[[0, 1, -2, -1]].tolist() == [n - 2, 2 * n - 4, n * (n - 1) // 2 - 1, 0]


def test_every_setting_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text()
    assert set(re.findall(r"JULEI_[A-Z_]+", page)) == {
        f"JULEI_{name.upper()}" for name in Settings.model_fields
    }
