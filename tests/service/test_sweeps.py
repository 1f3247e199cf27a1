"""`k` as a list."""

import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage
from sklearn.metrics import silhouette_score
from sklearn.mixture import GaussianMixture

from tests.service.helpers import blobs, notes, read_csv, refusal, same_partition

KS = [1, 2, 3, 4, 6]
TRUTH = np.arange(90) % 3


def with_k(algorithm, k):
    return {"cut": {"k": k}} if algorithm in ("hierarchical", "diana") else {"k": k}


def by_k(job):
    return {entry["k"]: entry for entry in job["result"]["sweep"]}


@pytest.mark.parametrize("algorithm", ["kmeans", "gmm", "kmedoids", "hierarchical", "diana"])
def test_a_sweep_is_its_single_jobs(server, points, algorithm):
    sweep = server.run(points, algorithm, seed=4, **with_k(algorithm, [6, 3, 1, 2, 4, 3]))
    assert list(by_k(sweep)) == KS
    assert (sweep["result"]["k"], notes(sweep)) == (3, {})
    for k, entry in by_k(sweep).items():
        single = server.run(points, algorithm, seed=4, **with_k(algorithm, k))
        assert all(entry[name] == value for name, value in single["result"].items() if name in entry)
        expected = silhouette_score(blobs(), server.array(single, "labels")) if k > 1 else None
        assert entry["silhouette"] == pytest.approx(expected)
        if k == 3:
            assert single["result"].items() <= sweep["result"].items()
            assert single["arrays"] == sweep["arrays"]
            for name in single["arrays"]:
                np.testing.assert_array_equal(server.array(sweep, name), server.array(single, name))


def test_a_sweep_of_wide_rows_scores_as_its_single_jobs_do(server):
    rows = (
        np.random.default_rng(0).normal(size=(90, 200)) + 3 * np.eye(200)[TRUTH].repeat(20, axis=1)[:, :200]
    )
    wide = server.upload(rows)
    sweep = server.run(wide, "kmeans", k=KS)
    for k in KS[1:]:
        single = server.run(wide, "kmeans", k=k)
        assert by_k(sweep)[k]["silhouette"] == pytest.approx(single["result"]["silhouette"], abs=1e-13)
        assert k != 3 or single["result"].items() <= sweep["result"].items()
    assert sweep["result"]["k"] == 3


def test_a_mixture_is_chosen_by_bic(server, points):
    job = server.run(points, "gmm", k=KS, scores=False, probabilities=True)
    peer = GaussianMixture(3, random_state=0).fit(blobs())
    assert (job["result"]["k"], job["result"]["chosen_by"]) == (3, "bic")
    assert by_k(job)[3]["bic"] == pytest.approx(peer.bic(blobs()), rel=1e-4)
    assert by_k(job)[3]["silhouette"] is None
    assert job["arrays"]["probabilities"]["shape"] == [90, 3]


def test_a_stored_tree_is_swept(server, points):
    job = server.run(None, "cut", job=server.run(points, "hierarchical")["id"], cut={"k": KS}, scores=False)
    assert same_partition(server.array(job, "labels"), TRUTH)
    heights = linkage(blobs(), "ward")[:, 2]
    assert [entry["objective"] for entry in by_k(job).values()] == pytest.approx([heights[-k] for k in KS])


@pytest.mark.parametrize("algorithm", ["kmeans", "gmm", "kmedoids"])
def test_later_jobs_and_exports_use_the_chosen_k(server, points, algorithm):
    job = server.run(points, algorithm, k=KS)
    labels = server.array(job, "labels")
    placed = server.run(None, "predict", job=job["id"])
    assert placed["result"]["sizes"] == [30, 30, 30]
    np.testing.assert_array_equal(server.array(placed, "labels"), labels)
    scores = server.run(None, "evaluate", job=job["id"], indices=["silhouette"])
    assert scores["result"]["silhouette"] == pytest.approx(job["result"]["silhouette"])
    assert server.run(None, "hierarchical", centers_of=job["id"])["arrays"]["linkage"]["shape"] == [2, 4]
    assert [int(row[-1]) for row in read_csv(server.get(f"/v1/jobs/{job['id']}/table.csv"))[1:]] == list(
        labels
    )
    assert len(server.get(f"/v1/jobs/{job['id']}/clusters").json()["items"]) == 3
    server.get(f"/v1/jobs/{job['id']}/table.xlsx")


@pytest.mark.parametrize(("algorithm", "width"), [("kmeans", 1), ("kmeans", 2), ("kmeans", 12), ("gmm", 2)])
def test_one_cloud_is_called_weak(server, algorithm, width):
    cloud = server.upload(np.random.default_rng(1).normal(size=(400, width)))
    assert "weak" in notes(server.run(cloud, algorithm, k=KS))["weak_structure"]


@pytest.mark.parametrize(
    ("algorithm", "fields"),
    [
        ("kmeans", {"metric": "cosine"}),
        ("kmedoids", {"metric": "cityblock"}),
        ("kmedoids", {"metric": "gower"}),
        ("gmm", {"covariance": "diag"}),
        ("hierarchical", {"linkage": "single"}),
    ],
)
def test_a_long_cloud_is_called_weak_whatever_its_silhouette(server, algorithm, fields):
    rng = np.random.default_rng(2)
    cloud = server.upload(rng.normal(size=(400, 3)) * [9, 1, 1] @ np.linalg.qr(rng.normal(size=(3, 3)))[0])
    assert "weak_structure" in notes(server.run(cloud, algorithm, **with_k(algorithm, KS), **fields))


@pytest.mark.parametrize("algorithm", ["kmeans", "kmedoids", "gmm", "hierarchical"])
def test_topics_in_wide_rows_are_not_called_weak(server, algorithm):
    rng = np.random.default_rng(0)
    rows = 0.4 * rng.normal(size=(5, 128))[np.arange(500) % 5] + rng.normal(size=(500, 128))
    job = server.run(server.upload(rows), algorithm, **with_k(algorithm, [1, 2, 5, 7]))
    assert (job["result"]["silhouette"] or 0) < 0.25
    assert "weak_structure" not in notes(job)
    assert ("clusters_missed" in notes(job)) == (job["result"]["k"] == 1)


@pytest.mark.parametrize("covariance", ["full", "tied", "diag"])
def test_a_mixture_is_not_called_weak_for_its_units(server, covariance):
    rows = np.random.default_rng(0).normal(size=(90, 3)) + 10 * np.eye(3, k=1)[TRUTH]
    job = server.run(server.upload(rows * [1.5e4, 1, 1]), "gmm", k=KS, covariance=covariance)
    assert job["result"]["k"] == 3
    assert "weak_structure" not in notes(job)


def test_rings_that_single_linkage_finds_are_not_called_weak(server):
    angles = np.arange(400.0)
    rings = np.c_[np.cos(angles), np.sin(angles)] * (1 + angles % 2)[:, None]
    job = server.run(server.upload(rings), "hierarchical", linkage="single", cut={"k": [2]})
    assert "weak_structure" not in notes(job)


@pytest.mark.parametrize("algorithm", ["kmeans", "kmedoids"])
def test_a_cloud_with_an_outlier_is_called_weak(server, algorithm):
    rows = np.random.default_rng(0).normal(size=(500, 3))
    rows[0, 0] = 30
    assert "weak_structure" in notes(server.run(server.upload(rows), algorithm, k=KS))


@pytest.mark.parametrize(("ks", "end"), [([2, 3], "largest"), ([3, 5, 7], "smallest")])
def test_a_pick_at_the_end_of_the_range_is_noted(server, points, ks, end):
    assert end in notes(server.run(points, "kmeans", k=ks))["k_at_end_of_range"]


@pytest.mark.parametrize("algorithm", ["kmeans", "gmm", "kmedoids"])
def test_values_past_the_distinct_rows_are_skipped(server, algorithm):
    repeats = server.upload(np.tile(blobs(3), (20, 1)))
    job = server.run(repeats, algorithm, k=[2, 3, 4, 5])
    assert job["result"]["k"] == 3
    assert by_k(job)[4] == {"k": 4, "objective": None, "silhouette": None, "bic": None}
    assert "k = 4, 5" in notes(job)["k_skipped"]
    refusal(server.try_job(repeats, algorithm, k=[4, 5]), "too_few_distinct_rows")


def test_lists_that_cannot_work_are_refused(server, points):
    refusal(server.try_job(points, "kmeans", k=[2, 91]), "invalid_k")
    refusal(server.try_job(points, "diana", cut={"k": [2, 91]}), "invalid_k")
    refusal(server.try_job(points, "gmm", k=[2, 3], init={"rows": [0, 1]}), "invalid_init")
    for ks, cause in (([], "at least 1"), ([2, 0], "greater than or equal to 1"), ([2] * 101, "at most 100")):
        reply = server.try_job(points, "kmeans", k=ks)
        assert (reply.status_code, cause in reply.json()["detail"]) == (422, True), reply.text
