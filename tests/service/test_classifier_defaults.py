"""The defaults of LVQ, kNN and the SVM, and the refusal of rounded shares, as a job reports them."""

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.neighbors import NearestCentroid
from sklearn.svm import SVC

from tests.service.helpers import notes, refusal


def test_lvq_runs_away_only_at_a_stated_rate_and_then_says_so(server):
    rows, target = load_diabetes(return_X_y=True)
    classes = np.digitize(target, np.quantile(target, [0.25, 0.5, 0.75]))
    dataset = server.upload(np.c_[rows, classes])
    job = server.run(dataset, "lvq", class_column="x10")
    accuracy = np.mean(server.array(job, "predictions") == classes)
    assert accuracy >= NearestCentroid().fit(rows, classes).score(rows, classes)
    assert (job["spec"]["learning_rate"], "diverged" in notes(job)) == (None, False)
    stated = server.run(dataset, "lvq", class_column="x10", init={"rows": [0, 1, 3, 9]})
    assert (stated["spec"]["learning_rate"], "diverged" in notes(stated)) == (0.03, True)


def test_a_poly_model_keeps_its_origin(server):
    rows, classes = np.random.default_rng(0).normal(size=(80, 2)), np.arange(80) % 2
    rows[:, 0] += 2 * classes
    dataset = server.upload(np.c_[rows + np.array([5e5, 4e6]), classes])
    job = server.run(dataset, "svm", class_column="x2", kernel="poly", degree=2)
    centered = rows - rows.mean(axis=0)
    expected = SVC(kernel="poly", degree=2, coef0=1).fit(centered, classes).decision_function(centered)
    placed = server.run(dataset, "predict", job=job["id"])
    np.testing.assert_allclose(server.array(placed, "decision_values"), expected, atol=0.02)


def test_a_knn_model_shares_tied_votes(server):
    dataset = server.upload(np.c_[np.ones(30), np.arange(30) >= 5])
    job = server.run(dataset, "knn", class_column="x1")
    for found in (job, server.run(dataset, "predict", job=job["id"])):
        assert server.array(found, "predictions").tolist() == [1] * 30


def test_rounded_shares_are_refused_under_mahalanobis(server):
    dataset = server.upload(np.random.default_rng(0).dirichlet([2, 2, 2], 10).round(3))
    for standardize in ("none", "zscore"):
        answer = server.try_job(dataset, "distances", metric="mahalanobis", standardize=standardize)
        assert "rounding error" in refusal(answer, "singular_covariance")
