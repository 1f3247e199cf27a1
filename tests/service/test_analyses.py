"""Each algorithm through HTTP, against scikit-learn or SciPy."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist, pdist
from scipy.stats import zscore
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score
from sklearn.mixture import GaussianMixture

from tests.service.helpers import MEASUREMENTS, as_csv, blobs, notes, refusal

X = blobs()


def test_penguins(server, penguins, penguins_csv):
    job = server.run(penguins, "kmeans", k=3, columns=MEASUREMENTS, standardize="zscore")
    complete = pd.read_csv(io.StringIO(penguins_csv))[MEASUREMENTS].dropna()
    scores = zscore(complete.to_numpy(), ddof=1)
    labels = server.array(job, "labels")
    assert np.flatnonzero(labels >= 0).tolist() == complete.index.tolist()
    assert job["result"]["objective"] == pytest.approx(
        KMeans(3, n_init=20, random_state=0).fit(scores).inertia_, 1e-3
    )
    assert job["result"]["silhouette"] == pytest.approx(silhouette_score(scores, labels[labels >= 0]))
    assert job["result"]["sizes"] == sorted(np.bincount(labels[labels >= 0]), reverse=True)
    assert (job["device"], job["attempts"], job["spec"]["n_init"]) == ("cpu", 1, 10)
    assert "'body_mass_g'" in notes(server.run(penguins, "kmeans", k=3))["dominant_column"]


def test_kmeans_from_given_centres(server, points):
    job = server.run(points, "kmeans", k=4, init={"centers": X[:4].tolist()}, tol=0, metric="euclidean")
    reference = KMeans(4, init=X[:4], n_init=1, tol=0).fit(X)
    np.testing.assert_array_equal(server.array(job, "labels"), reference.labels_)
    np.testing.assert_allclose(server.array(job, "centers"), reference.cluster_centers_)
    assert (job["spec"]["metric"], job["spec"]["n_init"]) == ("sqeuclidean", 1)


@pytest.mark.parametrize("metric", ["manhattan", "cosine", "correlation"])
def test_the_silhouette_uses_the_jobs_own_metric(server, points, metric):
    job = server.run(points, "kmeans", k=3, metric=metric)
    expected = silhouette_score(X, server.array(job, "labels"), metric=metric)
    assert job["result"]["silhouette"] == pytest.approx(expected)


def test_a_score_that_fails_keeps_the_labels(server, points):
    job = server.run(points, "kmeans", k=1)
    assert (job["result"]["silhouette"], job["result"]["sizes"]) == (None, [90])
    assert "two clusters" in notes(job)["no_silhouette"]
    assert "silhouette" not in server.run(points, "kmeans", k=2, scores=False)["result"]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("covariance", "start"),
    [
        ("full", np.array([np.eye(3)] * 3)),
        ("tied", np.eye(3)),
        ("diag", np.ones((3, 3))),
        ("spherical", np.ones(3)),
    ],
)
def test_gmm_and_its_predictions(server, points, covariance, start):
    weights, options = [0.2, 0.3, 0.5], {"max_iter": 5, "tol": 0}
    init = {"rows": [0, 1, 2], "weights": weights, "covariances": start.tolist()}
    job = server.run(points, "gmm", k=3, covariance=covariance, init=init, regularization=1e-6, **options)
    reference = GaussianMixture(
        3,
        covariance_type=covariance,
        means_init=X[:3],
        weights_init=weights,
        precisions_init=start,
        **options,
    ).fit(X)
    np.testing.assert_allclose(server.array(job, "covariances"), reference.covariances_, rtol=1e-7)
    assert job["result"]["bic"] == pytest.approx(reference.bic(X))
    assert "not_converged" in notes(job)

    new = blobs(20, seed=1)
    placed = server.run(
        server.upload(np.vstack([new, [np.nan] * 3])), "predict", job=job["id"], probabilities=True
    )
    probabilities = server.array(placed, "probabilities")
    np.testing.assert_allclose(probabilities[:20], reference.predict_proba(new), atol=1e-7)
    assert server.get(f"/v1/jobs/{placed['id']}/arrays/probabilities.json").json()[20] == [None] * 3
    assert server.array(placed, "labels").tolist() == [*reference.predict(new), -2]


def test_a_collapsed_component_is_named(server):
    job = server.run(server.upload(np.vstack([np.zeros((100, 3)), X[::3]])), "gmm", k=2)
    assert "Component 0" in notes(job)["collapsed_component"]


@pytest.mark.parametrize("algorithm", ["kmeans", "gmm", "kmedoids"])
def test_a_small_table_with_too_few_distinct_rows_is_refused(server, algorithm):
    dataset = server.upload(np.tile([0.0, -0.0, 1, 2], 50))
    assert "3 distinct rows" in refusal(server.try_job(dataset, algorithm, k=4), "too_few_distinct_rows")
    assert server.run(dataset, algorithm, k=3)["result"]["sizes"] == [100, 50, 50]


def test_hamming_kmeans_refuses_other_values_than_0_and_1(server, points):
    assert "cityblock" in refusal(server.try_job(points, "kmeans", k=2, metric="hamming"), "not_binary")


def test_too_few_distinct_rows_fails_a_large_job(server):
    job = server.finish(server.submit(server.upload(np.tile(X[:3], (30_000, 1))), "kmeans", k=5))
    assert (job["state"], job["attempts"], job["error"]["status"]) == ("failed", 1, 422)
    assert "3 distinct rows" in job["error"]["detail"]
    assert refusal(server.http.get(f"/v1/jobs/{job['id']}/table.csv"), "no_result", 409)


@pytest.mark.parametrize("algorithm", ["kmeans", "gmm"])
@pytest.mark.parametrize("n", [1, 2, 5])
@pytest.mark.parametrize("standardize", ["none", "zscore"])
def test_edge_values_of_k_and_n_on_one_column(server, algorithm, n, standardize):
    dataset = server.upload(np.arange(n) * 2.0)
    for k in {1, n}:
        sizes = server.run(dataset, algorithm, k=k, standardize=standardize)["result"]["sizes"]
        assert sizes == [n // k] * k
    assert refusal(server.try_job(dataset, algorithm, k=0), "invalid_request")
    assert refusal(server.try_job(dataset, algorithm, k=n + 1), "invalid_k")


@pytest.mark.parametrize(
    ("fields", "reference"),
    [
        ({}, {}),
        ({"metric": "manhattan"}, {"metric": "cityblock"}),
        ({"metric": "chebyshev"}, {"metric": "chebyshev"}),
        ({"metric": "minkowski", "p": 3}, {"metric": "minkowski", "p": 3}),
        ({"metric": "mahalanobis"}, {"metric": "mahalanobis"}),
    ],
)
def test_distances(server, points, fields, reference):
    job = server.run(points, "distances", **fields)
    np.testing.assert_allclose(server.array(job, "distances"), pdist(X, **reference))


def test_against_is_matched_by_name_and_scaled_as_the_first(server):
    other = blobs(7, seed=1)
    other[2, 0] = np.nan
    first, second = server.upload(as_csv("abc", X)), server.upload(as_csv("cab", other[:, [2, 0, 1]]))
    job = server.run(first, "distances", against=second["id"], standardize="zscore", rows=list(range(10)))
    kept = server.array(job, "against_rows")
    assert kept.tolist() == [0, 1, 3, 4, 5, 6]
    expected = cdist(X[:10], other[kept], "seuclidean", V=X[:10].var(0, ddof=1))
    np.testing.assert_allclose(server.array(job, "distances"), expected)
    narrow = server.upload(as_csv("ab", other[:, :2]))
    assert "'c'" in refusal(server.try_job(first, "distances", against=narrow["id"]), "unknown_column")


def test_predict_reuses_the_fitted_preparation_and_matches_columns_by_name(server):
    rows = X * [1, 100, 0.01]
    fields = {"k": 3, "standardize": "zscore", "transform": "log", "missing": "mean", "rows": list(range(60))}
    fit = server.run(server.upload(as_csv("abc", rows)), "kmeans", **fields)
    again = server.run(None, "predict", job=fit["id"])
    labels = server.array(again, "labels")
    assert labels.tolist() == server.array(fit, "labels")[:3].tolist() * 30

    # One group alone, which its own means and scales would spread over every cluster.
    group = rows[::3].copy()
    group[0, 2] = np.nan
    placed = server.run(server.upload(as_csv("cba", group[:, ::-1])), "predict", job=fit["id"])
    assert server.array(placed, "labels").tolist() == [labels[0]] * 30
    by_position = server.run(server.upload(rows), "predict", job=fit["id"])
    np.testing.assert_array_equal(server.array(by_position, "labels"), labels)
    assert "matched_by_position" in notes(by_position)


def test_what_predict_refuses(server, points):
    fit, pairs = server.run(points, "kmeans", k=3)["id"], server.run(points, "distances")["id"]
    for width in (2, 4):
        assert refusal(server.try_job(server.upload(blobs(5, width)), "predict", job=fit), "width_mismatch")
    assert refusal(server.try_job(points, "predict", job=pairs), "not_a_model")
    assert refusal(server.try_job(points, "predict", job=fit, metric="cosine"), "metric_mismatch")
    assert refusal(server.try_job(points, "predict", job=fit, probabilities=True), "no_probabilities")
    assert refusal(server.try_job(points, "predict", job="absent"), "job_not_found", 404)


@pytest.mark.parametrize("algorithm", ["kmeans", "gmm"])
def test_a_completed_spec_gives_the_same_answer(server, penguins, algorithm):
    first = server.run(penguins, algorithm, k=4, seed=7)
    second = server.run(None, **first["spec"])
    assert (second["spec"], second["result"], second["resident"]) == (first["spec"], first["result"], True)


@pytest.mark.parametrize(
    ("algorithm", "fields", "code", "named"),
    [
        ("optics", {}, "invalid_request", "'kmeans'"),
        ("kmeans", {"clusters": 3}, "invalid_request", "'clusters'"),
        ("kmeans", {"k": True}, "invalid_request", "'k'"),
        ("kmeans", {"metric": "jaccard"}, "invalid_request", "'cityblock'"),
        ("kmeans", {"p": 3}, "invalid_request", "minkowski"),
        ("kmeans", {"columns": ["beak"]}, "unknown_column", "'beak'"),
        ("kmeans", {"columns": ["species"]}, "not_numeric", "'species'"),
        ("kmeans", {"columns": ["year", "year"]}, "invalid_request", "twice"),
        ("kmeans", {"rows": [0, 1, 344]}, "unknown_row", "343"),
        ("kmeans", {"rows": [0, 1, 1]}, "invalid_rows", "twice"),
        ("kmeans", {"transform": {"arcsinh": [1]}}, "invalid_transform", "5 columns"),
        ("kmeans", {"init": "best"}, "invalid_request", "'kmeans++'"),
        ("kmeans", {"init": {}}, "invalid_request", "`rows` or `centers`"),
        ("kmeans", {"init": {"rows": [0]}}, "invalid_init", "k is 2"),
        ("kmeans", {"init": {"rows": [1, 1]}}, "invalid_init", "twice"),
        ("kmeans", {"init": {"rows": ["a", "b"]}}, "unknown_row", "no row names"),
        ("kmeans", {"init": {"centers": [[1], [2]]}}, "invalid_init", "5 columns"),
        ("kmeans", {"init": {"centers": [[1], [2, 3]]}}, "invalid_init", "length"),
        ("gmm", {"init": {"rows": [0, 1], "weights": [1, -1]}}, "invalid_init", "weights"),
        ("gmm", {"init": {"rows": [0, 1], "covariances": [1, 1]}}, "invalid_init", "shape"),
        ("gmm", {"device": "gpu"}, "no_gpu", "device"),
    ],
)
def test_refusals_at_submission(server, penguins, algorithm, fields, code, named):
    assert named in refusal(server.try_job(penguins, algorithm, **{"k": 2} | fields), code)


def test_a_job_too_large_is_refused_with_its_size(server):
    wide, tall = server.upload(np.ones((4, 10_000), "f2")), server.upload(np.ones(20_000_000, "f2"))
    assert "11.2 GB of memory" in refusal(server.try_job(wide, "gmm", k=2), "insufficient_memory")
    assert "800.0 TB of disk" in refusal(server.try_job(tall, "distances"), "insufficient_disk")
