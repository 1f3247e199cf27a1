import gzip
import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.service.accounts.people import new_user, path_of
from tests.service.helpers import ENDLESS, blobs, cancel, refusal, start_endless

QUOTA = 1_000_000


@pytest.fixture
def owner(server):
    return new_user(server, max_disk_bytes=QUOTA)


def array_of(size):
    return np.random.default_rng(size).normal(size=(size // 80, 10))


def as_npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def test_every_way_in_respects_the_quota(server, owner, tmp_path):
    first = owner.upload(array_of(700_000))
    content = as_npy(array_of(400_000))
    (tmp_path / "array.npy").write_bytes(content)
    assert server.http.post("/v1/grants", json={"user": owner.name, "path": str(tmp_path)}).is_success
    mixture = {"components": [{"mean": [0, 0], "covariance": 1, "n": 20_000}]}
    ways = (
        lambda: owner.try_upload(content, "array.npy"),
        lambda: owner.try_upload(iter([content]), "chunked.npy"),
        lambda: owner.http.post("/v1/datasets", files={"file": ("form.npy", content)}),
        lambda: owner.try_upload(gzip.compress(as_npy(np.zeros((5000, 10)))), "packed.npy.gz"),
        lambda: owner.try_upload("a,b\n" + "1.5,2\n" * 25_000, "larger-when-parsed.csv"),
        lambda: owner.http.post("/v1/datasets/import", json={"path": str(tmp_path / "array.npy")}),
        lambda: owner.http.post("/v1/datasets/generate", json=mixture),
    )
    for way in ways:
        assert "of your 1.0 MB" in refusal(way(), "quota_exceeded")
    assert server.try_upload(content, "array.npy").is_success
    assert owner.http.delete(path_of(first)).is_success
    for way in ways:
        assert owner.http.delete(path_of(way().raise_for_status().json())).is_success


@pytest.mark.parametrize("kind", ["upload", "generate"])
def test_requests_that_run_together_share_the_quota(server, owner, kind):
    mixture = {"components": [{"mean": [0, 0], "covariance": 1, "n": 15_000}]}

    def send(_):
        if kind == "upload":
            return owner.try_upload(array_of(300_000))
        return owner.http.post("/v1/datasets/generate", json=mixture)

    with ThreadPoolExecutor(6) as threads:
        replies = list(threads.map(send, range(6)))
    sizes = [reply.json()["size_bytes"] for reply in replies if reply.is_success]
    assert len(sizes) == QUOTA // sizes[0] < 6
    assert all(refusal(reply, "quota_exceeded") for reply in replies if not reply.is_success)


def test_results_count_from_the_moment_a_job_is_accepted(owner):
    dataset = owner.upload(blobs(320))  # Its distances take 408 kB.
    finished = owner.run(dataset, "distances")
    running = start_endless(owner, dataset)
    waiting = owner.submit(owner.upload(blobs(10_000, 1)), "gmm", **ENDLESS, probabilities=True)
    refusal(owner.try_job(dataset, "distances"), "quota_exceeded")
    cancel(owner, waiting)
    cancel(owner, running)
    owner.run(dataset, "distances")
    refusal(owner.try_job(dataset, "distances"), "quota_exceeded")
    assert owner.http.delete(path_of(finished)).is_success
    owner.run(dataset, "distances")
