"""A file that is missing, with and without its record."""

import errno
import sqlite3
from contextlib import closing, contextmanager

import pytest

from service.core.problems import problem_from
from tests.service.helpers import SEEMS_LONG, blobs, cancel, refusal, start_endless
from tests.service.server import Server, eventually

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("lab"), "--device", "cpu", env={"JULEI_DATABASE_URL": ""}) as server:
        yield server


@contextmanager
def moved_away(server, dataset):
    folder = server.data_dir / "datasets" / dataset["id"]
    aside = folder.rename(server.data_dir.parent / dataset["id"])
    yield
    aside.rename(folder)


@contextmanager
def job_without_its_file(server, *, is_deleted=False):
    """It is too large for a side lane, so it waits until the file has gone."""
    blocker, dataset = start_endless(server, server.upload(blobs())), server.upload(blobs())
    job = server.submit(dataset, "gmm", **SEEMS_LONG)
    if is_deleted:  # As by a deletion that has looked for readers just before the job was accepted.
        with closing(sqlite3.connect(server.data_dir / "julei.db")) as database, database:
            database.execute("DELETE FROM datasets WHERE id = ?", [dataset["id"]])
    with moved_away(server, dataset):
        cancel(server, blocker)
        yield job


def test_a_job_outlives_a_mount_that_comes_back(lab):
    with job_without_its_file(lab) as job:
        eventually(lambda: f"Attempt 1 of job {job['id']} could not reach a file on cpu:0" in lab.log)
    assert lab.finish(job)["state"] == "succeeded"
    assert f"datasets/{job['spec']['dataset']}" in lab.log


def test_a_file_that_stays_missing_fails_the_third_attempt(lab):
    with job_without_its_file(lab) as job:
        job = lab.finish(job)
    assert (job["attempts"], job["error"]["status"], job["error"]["code"]) == (3, 500, "file_unavailable")
    assert str(lab.data_dir) not in job["error"]["detail"]


def test_only_a_deleted_input_says_so(lab):
    with job_without_its_file(lab, is_deleted=True) as job:
        job = lab.finish(job)
    assert (job["attempts"], job["error"]["status"], job["error"]["code"]) == (1, 410, "input_deleted")


def test_a_request_does_not_call_a_missing_file_deleted(lab):
    dataset = lab.upload(blobs())
    with moved_away(lab, dataset):
        refusal(lab.try_job(dataset, "kmeans", k=3), "file_unavailable", 500)
    assert f"datasets/{dataset['id']}" in lab.log


@pytest.mark.parametrize("number", [errno.ESTALE, errno.ENOTCONN, errno.EIO])
def test_a_dead_mount_counts_as_a_missing_file(number):
    assert problem_from(OSError(number, "the mount is gone"))["code"] == "file_unavailable"
