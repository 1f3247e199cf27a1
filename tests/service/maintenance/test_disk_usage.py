"""What a job is charged, beside its estimate."""

import json

import numpy as np
import pytest

from tests.service.accounts.people import new_user, path_of, share
from tests.service.helpers import blobs, refusal


def used(user):
    return user.get("/v1/me").json()["used_disk_bytes"]


def delete(user, record):
    user.http.delete(path_of(record)).raise_for_status()


def fit_dbscan(user, dataset):
    """The job, and its charge."""
    before = used(user)
    job = user.run(dataset, "dbscan", eps=0.1, scores=False)
    return job, used(user) - before


def test_a_linked_file_is_charged_once_its_dataset_is_deleted(server):
    owner, rows = new_user(server, max_disk_bytes=10_000_000), blobs(2000, 400)
    dataset = owner.upload(rows)
    (first, charge), (second, _) = fit_dbscan(owner, dataset), fit_dbscan(owner, dataset)
    assert 0 < charge <= first["estimate"]["disk_bytes"] < 100_000
    delete(owner, dataset)
    linked = rows.nbytes + 128
    assert used(owner) == linked + 2 * charge
    refusal(owner.try_upload(rows), "quota_exceeded")
    delete(owner, first)
    assert used(owner) == linked + charge
    delete(owner, second)
    assert used(owner) == 0


@pytest.mark.parametrize("removes_owner", [False, True])
def test_a_reader_is_charged_for_the_file_that_their_job_keeps(server, removes_owner):
    owner, reader, rows = new_user(server), new_user(server), blobs()
    share(owner, dataset := owner.upload(rows), reader)
    job, charge = fit_dbscan(reader, dataset)
    if removes_owner:
        server.http.delete(f"/v1/users/{owner.name}").raise_for_status()
    else:
        delete(owner, dataset)
        assert used(owner) == 0
    assert used(reader) == charge + rows.nbytes + 128
    delete(reader, job)
    assert used(reader) == 0


@pytest.mark.parametrize(
    "fields",
    [
        {"algorithm": "kmeans", "k": 2},
        {"algorithm": "kmedoids", "k": 2},
        {"algorithm": "gmm", "k": 2, "covariance": "diag"},
        {"algorithm": "dbscan", "eps": 1.0, "min_samples": 2},
        {"algorithm": "hierarchical"},
        {"algorithm": "distances"},
    ],
    ids=lambda fields: fields["algorithm"],
)
def test_a_transposed_job_stays_within_its_estimate(server, fields):
    owner = new_user(server)
    lines = (f"a long name for row {i},{','.join(map(str, row))}" for i, row in enumerate(blobs(5000, 6)))
    dataset = owner.upload("\n".join(["name,a,b,c,d,e,f", *lines]))
    job = owner.run(dataset, **fields, transpose=True)
    files = sum(path.stat().st_size for path in (server.data_dir / "jobs" / job["id"]).iterdir())
    assert used(owner) - dataset["size_bytes"] == files <= job["estimate"]["disk_bytes"]


def test_a_large_spec_counts_toward_the_quota(server):
    owner = new_user(server, max_disk_bytes=3_000_000)
    dataset = owner.upload(np.arange(60_000, dtype=np.float32))
    fields = {"k": 2, "rows": list(range(60_000)), "scores": False}
    jobs = [owner.run(dataset, "kmeans", **fields) for _ in range(2)]
    charge = (used(owner) - dataset["size_bytes"]) / 2
    assert len(json.dumps(jobs[0]["spec"])) + 8 * 60_000 < charge <= jobs[0]["estimate"]["disk_bytes"]
    refusal(owner.try_job(dataset, "kmeans", **fields), "quota_exceeded")
    for job in jobs:
        delete(owner, job)
    assert used(owner) == dataset["size_bytes"]
