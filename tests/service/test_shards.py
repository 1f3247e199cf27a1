"""One job on several workers, against the same job on one."""

import os
import signal

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import zscore
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score

from tests.service.helpers import as_csv, blobs, cancel, notes, refusal, start_endless, wait_until_idle
from tests.service.joined import JoinedWorker
from tests.service.server import Server, eventually

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("shards"), "--device", "cpu", "--workers", "3") as server:
        wait_until_idle(server)
        yield server
    assert "Traceback" not in server.log


def untidy_rows(n=6000):
    """Sorted, so that each shard's own statistics would be wrong, and with gaps and zero rows."""
    rows = np.abs(blobs(n, 4)) * [1, 10, 100, 0.1]
    rows = rows[np.argsort(rows[:, 0])]
    rows[5::97, 1] = np.nan
    rows[: n // 2 : 3, 2] = np.nan
    rows[[7, n - 2]] = 0
    return rows


@pytest.fixture(scope="module")
def untidy(lab):
    return lab.upload(untidy_rows())


def assert_as_unsharded(lab, dataset, algorithm, shards=3, **fields):
    found, expected = (lab.run(dataset, algorithm, shards=count, **fields) for count in (shards, 1))
    assert found["arrays"] == expected["arrays"]
    assert found["notes"] == expected["notes"]
    for name in expected["arrays"]:
        np.testing.assert_allclose(lab.array(found, name), lab.array(expected, name), rtol=1e-8, atol=1e-10)
    results = ([job["result"], *job["result"].pop("sweep", ())] for job in (found, expected))
    for ours, theirs in zip(*results, strict=True):
        assert ours == {
            name: pytest.approx(value, rel=1e-9) if isinstance(value, float) else value
            for name, value in theirs.items()
        }
    return found


@pytest.mark.parametrize(
    ("algorithm", "fields"),
    [
        ("kmeans", {"k": 5}),
        ("kmeans", {"k": [2, 3, 4], "missing": "mean", "standardize": "zscore", "n_init": 2}),
        ("kmeans", {"k": 4, "missing": "median", "metric": "cosine", "init": "sample"}),
        ("kmeans", {"k": 3, "rows": list(range(1, 6000, 3)), "init": {"rows": [1, 3001, 5995]}}),
        ("kmeans", {"k": 3, "standardize": "range", "init": {"centers": [[0.5] * 4, [1e9] * 4, [-1e9] * 4]}}),
        ("gmm", {"k": 3, "transform": "log1p", "standardize": "mean_abs_dev", "probabilities": True}),
        ("gmm", {"k": [2, 3], "covariance": "diag", "missing": "mean", "probabilities": True, "n_init": 1}),
    ],
)
def test_a_sharded_job_is_the_unsharded_one(lab, untidy, algorithm, fields):
    assert_as_unsharded(lab, untidy, algorithm, seed=2, **fields)


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_float16_directions_are_swept_scored_and_placed(lab, metric):
    """The CPU normalises these rows as it reads them. The start's copies leave a cluster to be reseeded."""
    rows = (blobs(300, 100) + np.sin(np.arange(100))).astype(np.float16)
    dataset = lab.upload(rows)
    assert_as_unsharded(lab, dataset, "kmeans", k=[2, 3], metric=metric, n_init=2)
    fit = assert_as_unsharded(
        lab, dataset, "kmeans", k=3, metric=metric, init={"centers": [rows[0].tolist()] * 3}
    )
    between, labels = cdist(rows, lab.array(fit, "centers"), metric), lab.array(fit, "labels")
    np.testing.assert_array_equal(labels, between.argmin(axis=1))
    np.testing.assert_array_equal(lab.array(lab.run(dataset, "predict", job=fit["id"]), "labels"), labels)
    expected = silhouette_score(rows.astype(float), labels, metric=metric)
    assert fit["result"]["silhouette"] == pytest.approx(expected, abs=1e-5)


def test_the_stored_rows_are_shared_and_stay_resident(lab):
    rows = blobs(30_000, 5).astype(np.float32)
    dataset, fields = lab.upload(rows), {"k": 4, "init": {"rows": [0, 1, 2, 3]}, "tol": 0, "shards": 3}
    first, second = (lab.run(dataset, "kmeans", **fields) for _ in range(2))
    assert (first["resident"], second["resident"]) == (False, True)
    peer = KMeans(4, init=rows[:4].astype(float), tol=0).fit(rows.astype(float))
    np.testing.assert_array_equal(lab.array(second, "labels"), peer.labels_)
    assert second["result"]["objective"] == pytest.approx(peer.inertia_, rel=1e-9)


def test_later_jobs_inherit_the_merged_statistics(lab, untidy):
    job = lab.run(untidy, "kmeans", k=3, missing="mean", standardize="zscore", shards=2)
    placed = lab.run(None, "predict", job=job["id"])
    np.testing.assert_array_equal(lab.array(placed, "labels"), lab.array(job, "labels"))
    assert_as_unsharded(lab, None, "gmm", k=2, n_init=1, rows={"job": job["id"], "cluster": 1})


def test_levels_are_coded_alike_and_a_shard_may_lose_all_its_rows(lab):
    rows = [[0, 0, "no"]] * 20 + [[i % 5 + 1, i % 3, "yes" if i > 30 else "no"] for i in range(40)]
    dataset = lab.upload(as_csv(["a", "b", "c"], rows))
    job = assert_as_unsharded(lab, dataset, "kmeans", k=2, metric="cosine", types={"c": "asymmetric"})
    assert "20 rows" in notes(job)["undefined_rows"]


def test_a_fault_in_a_later_shard_names_its_row(lab):
    rows = np.ones((150_000, 2))  # Too many to be tried at submission.
    rows[[70_000, 140_000], 1] = -1
    job = lab.finish(lab.submit(lab.upload(rows), "kmeans", k=1, transform="log", shards=3))
    assert (job["state"], job["attempts"], job["error"]["code"]) == ("failed", 1, "invalid_transform")
    assert job["error"]["detail"].startswith("Row 70000,")
    wait_until_idle(lab)


def test_what_cannot_be_sharded_is_refused(lab, untidy):
    refusal(lab.try_job(untidy, "kmeans", k=2, shards=4), "too_many_shards")
    refusal(lab.try_job(untidy, "kmeans", k=1, shards=3, rows=[1, 2]), "too_many_shards")
    assert "median" in refusal(
        lab.try_job(untidy, "kmeans", k=2, shards=2, metric="cityblock"), "cannot_shard"
    )
    refusal(lab.try_job(untidy, "gmm", k=2, shards=2, transpose=True), "cannot_shard")


def test_cancelling_stops_every_shard_and_kills_none(lab, untidy):
    pids = {worker["pid"] for worker in lab.workers()}
    job = start_endless(lab, untidy, shards=3)
    assert [worker["state"] for worker in lab.workers()] == ["busy"] * 3
    assert cancel(lab, job)["state"] == "cancelled"
    wait_until_idle(lab)
    assert {worker["pid"] for worker in lab.workers()} == pids


def test_losing_a_shard_before_it_answers_retries_the_job(lab, untidy):
    fields = {"k": 3, "n_init": 1}
    expected = lab.run(untidy, "gmm", **fields)
    wait_until_idle(lab)
    pid = lab.workers()[2]["pid"]
    os.kill(pid, signal.SIGSTOP)  # So that the job cannot end before it is killed.
    job = lab.submit(untidy, "gmm", shards=3, **fields)
    eventually(lambda: lab.job(job)["state"] == "running", "the job to start")
    os.kill(pid, signal.SIGKILL)
    job = lab.finish(job)
    assert (job["state"], job["attempts"]) == ("succeeded", 2)
    np.testing.assert_array_equal(lab.array(job, "labels"), lab.array(expected, "labels"))


def test_a_leader_killed_while_iterating_takes_no_follower_with_it(lab, untidy):
    wait_until_idle(lab)
    pids = [worker["pid"] for worker in lab.workers()]
    job = start_endless(lab, untidy, shards=3)
    os.kill(pids.pop(0), signal.SIGKILL)
    eventually(lambda: (now := lab.job(job))["attempts"] == 2 and now["progress"]["stage"] == "iterate")
    cancel(lab, job)
    assert set(pids) < {worker["pid"] for worker in lab.workers()}


def test_two_hosts_run_what_fits_neither(tmp_path):
    rows = blobs(400_000, 32).astype(np.float32)
    fields = {"k": 3, "standardize": "zscore", "init": {"rows": [0, 1, 2]}, "tol": 0}
    budget = {"JULEI_MEMORY_BUDGET": "80MB"}
    with (
        Server(tmp_path, "--device", "cpu", env=budget) as hub,
        JoinedWorker(hub.data_dir, tmp_path / "worker.log", "--device", "cpu", env=budget),
    ):
        dataset = hub.upload(rows)
        eventually(lambda: len({worker["host"] for worker in hub.workers()}) == 2, "the second host")
        assert "`shards`" in refusal(hub.try_job(dataset, "kmeans", **fields), "insufficient_memory")
        labels = hub.array(hub.run(dataset, "kmeans", shards=2, **fields), "labels")
    scores = zscore(rows.astype(float), ddof=1).astype(np.float32).astype(float)
    np.testing.assert_array_equal(labels, KMeans(3, init=scores[:3], tol=0).fit(scores).labels_)
