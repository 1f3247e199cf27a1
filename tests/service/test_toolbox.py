"""The rest of the toolbox through HTTP, with rows left out so that the numbering is checked too."""

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn import metrics
from sklearn.cluster import DBSCAN, HDBSCAN
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from service.analyses import SPECS
from tests.service.helpers import as_csv, blobs, notes, refusal, same_partition

ALL = blobs(60) + np.random.default_rng(1).normal(size=(60, 3))
KINDS = np.array(["oak", "ash", "elm"] * 20)
CHOSEN = list(range(2, 58))
USED = np.array([row for row in CHOSEN if row != 7])
X, Y, NEW = ALL[USED], KINDS[USED], blobs(25, seed=2) + 1


def upload_table(server):
    rows = [
        ["" if number == 7 else row[0], *row[1:], KINDS[number]] for number, row in enumerate(ALL.tolist())
    ]
    return server.upload(as_csv([*"abc", "kind"], rows))


@pytest.fixture(scope="module")
def run(server):
    dataset = upload_table(server)
    return lambda algorithm, **fields: server.run(dataset, algorithm, rows=CHOSEN, **fields)


@pytest.fixture(scope="module")
def new(server):
    return server.upload(as_csv("cab", NEW[:, [2, 0, 1]]))


def used(server, job, name, filler=-2):
    array = server.array(job, name)
    assert server.array(job, "rows").tolist() == USED.tolist()
    np.testing.assert_array_equal(np.delete(array, USED, axis=0), filler)
    return array[USED]


def classes_of(job, predictions):
    return np.array(job["result"]["classes"])[predictions].tolist()


@pytest.mark.parametrize(("metric", "method"), [("euclidean", "ward"), ("cityblock", "average")])
def test_a_tree_and_its_cuts(server, run, metric, method):
    job, tree = run("hierarchical", metric=metric), hierarchy.linkage(X, method, metric)
    np.testing.assert_allclose(server.array(job, "linkage"), tree)
    assert (job["spec"]["linkage"], "labels" in job["arrays"]) == (method, False)
    assert job["result"]["cophenetic"] == pytest.approx(hierarchy.cophenet(tree, pdist(X, metric))[0])
    for cut, threshold, criterion in (
        ({"k": 4}, 4, "maxclust"),
        ({"height": 5}, 5, "distance"),
        ({"inconsistency": 1.3, "depth": 3}, 1.3, "inconsistent"),
    ):
        again = server.run(None, "cut", job=job["id"], cut=cut)
        found = used(server, again, "labels")
        assert same_partition(found, hierarchy.fcluster(tree, threshold, criterion, depth=3))
        assert again["result"]["silhouette"] == pytest.approx(
            metrics.silhouette_score(X, found, metric=metric)
        )
    np.testing.assert_allclose(
        server.array(again, "inconsistency"), hierarchy.inconsistent(tree, 3), atol=1e-9
    )
    reply = server.try_job(None, "cut", job=job["id"], cut={"k": 2}, standardize="zscore")
    assert "standardize" in refusal(reply, "preparation_mismatch")


@pytest.mark.parametrize(("cutoff", "criterion"), [(0.9, "inconsistent"), (3, "maxclust")])
def test_clusterdata(server, run, cutoff, criterion):
    found = used(server, run("clusterdata", cutoff=cutoff), "labels")
    assert same_partition(found, hierarchy.fclusterdata(X, cutoff, criterion))


def test_dianas_heights_are_diameters(server, run):
    job, between = run("diana", cut={"k": 2}), squareform(pdist(X))
    tree = server.array(job, "linkage")
    nodes = hierarchy.to_tree(tree, rd=True)[1][len(X) :]
    diameters = [between[np.ix_(node.pre_order(), node.pre_order())].max() for node in nodes]
    np.testing.assert_allclose(tree[:, 2], diameters)
    assert same_partition(used(server, job, "labels"), hierarchy.fcluster(tree, 2, "maxclust"))
    last = (squareform(hierarchy.cophenet(tree)) + np.diag([np.inf] * len(X))).min(axis=1)
    assert job["result"]["divisive_coefficient"] == pytest.approx(1 - last.mean() / between.max())


def test_what_a_tree_notes(server):
    job = server.run(
        server.upload(np.array([[0, 0], [2, 0], [1, 1.8]])), "clusterdata", cutoff=2, linkage="centroid"
    )
    assert server.array(job, "linkage")[:, 2] == pytest.approx([2, 1.8])
    assert (server.array(job, "labels").tolist(), "inversions" in notes(job)) == ([0, 0, 1], True)
    job = server.run(server.upload(np.arange(8.0)), "hierarchical", linkage="single", cut={"k": 3})
    assert (job["result"]["n_clusters"], job["result"]["cophenetic"]) == (3, None)
    assert {"cut_splits_tie", "no_cophenetic"} <= set(notes(job))
    job = server.run(server.upload(np.array([0.0, 2, 10])), "hierarchical")
    assert server.array(job, "linkage")[:, 2] == pytest.approx([2, 10.392], abs=1e-3)


def test_a_chain_of_links_needs_no_recursion(server):
    job = server.run(server.upload(np.arange(5000.0) ** 2), "hierarchical", linkage="single", scores=False)
    assert server.run(None, "cut", job=job["id"], cut={"k": 3})["result"]["sizes"] == [4998, 1, 1]


def test_a_tree_too_large_is_refused_with_what_would_work(server):
    dataset = server.upload(np.ones(5_000_000, "f2"))
    detail = refusal(server.try_job(dataset, "hierarchical", linkage="average"), "insufficient_memory")
    assert all(part in detail for part in ("TB of memory", "Single linkage", "centers_of"))


@pytest.mark.parametrize("metric", ["cityblock", "seuclidean"])
def test_kmedoids(server, run, new, metric):
    job = run("kmedoids", k=3, metric=metric)
    medoids, options = ALL[server.array(job, "medoid_rows")], {}
    if metric == "seuclidean":
        options["V"] = X.var(axis=0, ddof=1)
    between = cdist(X, medoids, metric, **options)
    assert used(server, job, "labels").tolist() == between.argmin(axis=1).tolist()
    assert job["result"]["objective"] == pytest.approx(between.min(axis=1).sum())
    placed = server.array(server.run(new, "predict", job=job["id"]), "labels")
    assert placed.tolist() == cdist(NEW, medoids, metric, **options).argmin(axis=1).tolist()


def test_dbscan(server, run, new):
    job, reference = run("dbscan", eps=1.8, min_samples=4), DBSCAN(1.8, min_samples=4).fit(X)
    found, core = used(server, job, "labels"), used(server, job, "core", False)
    assert np.flatnonzero(core).tolist() == reference.core_sample_indices_.tolist()
    assert same_partition(found[core], reference.labels_[core])
    assert job["result"]["noise"] == (reference.labels_ < 0).sum() > 0
    assert f"{job['result']['noise'] / len(X):.1%}" in notes(job)["noise_left_out"]
    assert job["result"]["silhouette"] == pytest.approx(
        metrics.silhouette_score(X[found >= 0], found[found >= 0])
    )
    between = cdist(NEW, X[core])
    expected = np.where(between.min(axis=1) <= 1.8, found[core][between.argmin(axis=1)], -1)
    assert server.array(server.run(new, "predict", job=job["id"]), "labels").tolist() == expected.tolist()

    suggested, curve = run("dbscan", min_samples=4), np.sort(np.sort(cdist(X, X))[:, 3])
    for either in (job, suggested):
        np.testing.assert_allclose(server.array(either, "k_distances"), curve)
    assert f"{suggested['result']['eps']:.6g}" in notes(suggested)["suggested_eps"]
    assert {"all_noise", "no_silhouette"} <= set(notes(run("dbscan", eps=0.01)))


def test_hdbscan(server, run):
    job, expected = run("hdbscan", min_samples=2), HDBSCAN(min_samples=2, copy=True).fit_predict(X)
    assert same_partition(used(server, job, "labels"), expected)
    assert job["result"]["noise"] == (expected < 0).sum()
    assert "knn" in refusal(server.try_job(None, "predict", job=job["id"]), "not_a_model")


def test_lvq_follows_the_given_rows(server, run, new):
    starts, order = [9, 10, 11, 12], [50, 8, 8, 21, 34]
    job = run("lvq", class_column="kind", init={"rows": starts}, order=order, epochs=2, learning_rate=0.2)
    centers = ALL[starts]
    for row in order * 2:
        nearest = cdist(ALL[[row]], centers).argmin()
        centers[nearest] += (0.2 if KINDS[starts[nearest]] == KINDS[row] else -0.2) * (
            ALL[row] - centers[nearest]
        )
    np.testing.assert_allclose(server.array(job, "centers"), centers)
    assert used(server, job, "labels").tolist() == cdist(X, centers).argmin(axis=1).tolist()
    placed = server.run(new, "predict", job=job["id"])
    expected = KINDS[starts][cdist(NEW, centers).argmin(axis=1)]
    assert classes_of(placed, server.array(placed, "predictions")) == expected.tolist()


def test_knn(server, run, new):
    job, reference = run("knn", class_column="kind", k=4), KNeighborsClassifier(4).fit(X, Y)
    assert classes_of(job, used(server, job, "predictions")) == reference.predict(X).tolist()
    placed = server.run(new, "predict", job=job["id"])
    assert classes_of(placed, server.array(placed, "predictions")) == reference.predict(NEW).tolist()


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_svm(server, run, new, kernel):
    job = run("svm", class_column="kind", kernel=kernel)
    reference = SVC(kernel=kernel, decision_function_shape="ovo", tol=1e-6).fit(X, Y)
    np.testing.assert_allclose(
        used(server, job, "decision_values", np.nan), reference.decision_function(X), atol=0.02
    )
    assert set(server.array(job, "support_rows")) >= set(
        USED[reference.support_[abs(reference.dual_coef_).max(0) > 0.1]]
    )
    assert sum(job["result"]["n_support"]) == job["arrays"]["support_rows"]["shape"][0]
    if kernel == "linear":
        np.testing.assert_allclose(server.array(job, "w"), reference.coef_, atol=0.01)
    placed = server.run(new, "predict", job=job["id"])
    np.testing.assert_allclose(
        server.array(placed, "decision_values"), reference.decision_function(NEW), atol=0.02
    )


def test_evaluate_inherits_the_jobs_rows_and_scales(server, run):
    fit = run("kmeans", k=4, standardize="range")
    job, found = server.run(None, "evaluate", job=fit["id"], class_column="kind"), used(server, fit, "labels")
    scaled = (X - X.min(axis=0)) / np.ptp(X, axis=0)
    np.testing.assert_allclose(
        used(server, job, "silhouette", np.nan), metrics.silhouette_samples(scaled, found)
    )
    for name, expected in {
        "davies_bouldin": metrics.davies_bouldin_score(scaled, found),
        "calinski_harabasz": metrics.calinski_harabasz_score(scaled, found),
        "adjusted_rand": metrics.adjusted_rand_score(Y, found),
        "nmi": metrics.normalized_mutual_info_score(Y, found),
    }.items():
        assert job["result"][name] == pytest.approx(expected)
    squared = server.run(None, "evaluate", job=fit["id"], metric="sqeuclidean", indices=["silhouette"])[
        "result"
    ]
    assert squared["silhouette"] == pytest.approx(
        metrics.silhouette_score(scaled, found, metric="sqeuclidean")
    )
    assert "dunn" not in squared
    assert "classes" in refusal(
        server.try_job(None, "evaluate", job=fit["id"], indices=["nmi"]), "invalid_index"
    )


def test_evaluate_a_column_of_labels(server):
    dataset = server.upload("x,group\n0,0\n2,0\n12,7\n50,-1\n60,\n")
    job = server.run(dataset, "evaluate", label_column="group")
    np.testing.assert_allclose(server.array(job, "silhouette"), [5 / 6, 0.8, 0, np.nan, np.nan])
    assert (job["spec"]["columns"], job["result"]["label_values"]) == (["x"], [0, 7])
    assert ("25.0%" in notes(job)["noise_left_out"], "row 4" in notes(job)["rows_without_label"]) == (
        True,
        True,
    )
    alone = server.run(dataset, "evaluate", label_column="group", rows=[0, 1])
    assert alone["result"]["silhouette"] is None
    assert "two clusters" in notes(alone)["no_silhouette"]


@pytest.mark.parametrize(
    ("algorithm", "fields"),
    [
        ("kmedoids", {"k": 3, "metric": "mahalanobis"}),
        ("dbscan", {"eps": 2.0, "columns": ["x0", "x1", "x2", "x3"]}),
        ("knn", {"class_column": "x3", "standardize": "zscore"}),
        ("lvq", {"class_column": "x3"}),
        ("svm", {"class_column": "x3", "kernel": "poly", "standardize": "zscore"}),
    ],
)
def test_a_model_outlives_its_dataset(server, algorithm, fields):
    rows = np.column_stack([ALL, np.arange(60) % 3])
    dataset = server.upload(rows)
    fit = server.run(dataset, algorithm, **fields)
    assert server.http.delete(f"/v1/datasets/{dataset['id']}").status_code == 204
    placed = server.run(server.upload(rows), "predict", job=fit["id"])
    name = "predictions" if "class_column" in fields else "labels"
    np.testing.assert_array_equal(server.array(placed, name), server.array(fit, name))


def edge_fields(algorithm, k, jobs):
    """The algorithm's fields, with k wherever it has a count."""
    properties = SPECS[algorithm].model_fields
    fields = {name: k for name in ("k", "min_samples", "min_cluster_size", "cutoff") if name in properties}
    if "cut" in properties:
        fields["cut"] = {"k": k}
    if "job" in properties:
        fields["job"] = jobs["hierarchical" if algorithm == "cut" else "kmeans"]
    return fields | {"class_column": "kind"}


@pytest.fixture(scope="module", params=[1, 2])
def tiny(server, request):
    dataset = server.upload(as_csv(["x", "kind"], [[1.5, "a"], [4.5, "b"]][: request.param]), header_row=0)
    jobs = {"kmeans": server.run(dataset, "kmeans", k=1), "hierarchical": server.run(dataset, "hierarchical")}
    return dataset, {name: job["id"] for name, job in jobs.items()}


@pytest.mark.parametrize("algorithm", SPECS)
def test_edge_counts_on_one_column_get_an_answer_or_a_refusal(server, tiny, algorithm):
    dataset, jobs = tiny
    n = dataset["n_rows"]
    assert server.try_job(dataset, algorithm, rows=[], **edge_fields(algorithm, 1, jobs)).status_code == 422
    answered = 0
    for k in {0, 1, n, n + 1}:
        fields = edge_fields(algorithm, k, jobs)
        if algorithm == "cut":
            del fields["class_column"]
        reply = server.try_job(dataset, algorithm, **fields)
        assert reply.status_code in (201, 422), reply.text
        if reply.status_code == 201:
            job, answered = server.finish(reply.json()), answered + 1
            assert job["state"] == "succeeded", (k, job["error"])
            if "labels" in job["arrays"]:
                assert sum(job["result"]["sizes"]) + job["result"].get("noise", 0) == n
    assert answered or n == 1


@pytest.mark.parametrize(
    ("algorithm", "fields", "code", "named"),
    [
        ("hierarchical", {"metric": "gower", "linkage": "ward"}, "needs_euclidean", "average"),
        ("hierarchical", {"metric": "cosine", "linkage": "median"}, "needs_euclidean", "average"),
        ("hierarchical", {"cut": {"k": 2, "height": 1}}, "invalid_request", "one of"),
        ("clusterdata", {"cutoff": 2.5}, "invalid_cutoff", "whole number"),
        ("kmeans", {"k": 2, "metric": "gower"}, "invalid_request", "kmedoids"),
        ("kmeans", {"k": 2, "metric": "hamming", "columns": ["island"]}, "not_numeric", "kmedoids"),
        ("kmedoids", {"k": 2, "columns": ["island"]}, "not_numeric", "gower"),
        ("kmedoids", {"k": 2, "missing": "pairwise"}, "needs_gower", "drop"),
        ("kmedoids", {"k": 2, "weights": {"year": 2}}, "needs_gower", "gower"),
        ("kmedoids", {"k": 2, "metric": "gower", "weights": [1]}, "invalid_weights", "each"),
        ("kmedoids", {"k": 2, "metric": "gower", "transpose": True}, "mixed_columns", "numeric"),
        ("kmedoids", {"k": 2, "metric": "minkovdm"}, "no_class_column", "class_column"),
        ("kmedoids", {"k": 2, "types": {"island": "binary"}}, "invalid_type", "nominal"),
        ("kmedoids", {"k": 2, "types": {"island": "ratio"}}, "not_numeric", "island"),
        ("kmedoids", {"k": 2, "types": {"beak": "ratio"}}, "unknown_column", "beak"),
        (
            "kmedoids",
            {"k": 2, "metric": "mahalanobis", "transpose": True},
            "singular_covariance",
            "seuclidean",
        ),
        ("diana", {"metric": "mahalanobis", "rows": list(range(20))}, "singular_covariance", "constant"),
        ("knn", {}, "no_class_column", "class_column"),
        ("knn", {"class_column": "year", "columns": ["year"]}, "class_as_feature", "year"),
        ("knn", {"class_column": "species", "transpose": True}, "needs_rows", "columns"),
        ("lvq", {"class_column": "species", "k": 2}, "invalid_k", "3 classes"),
        ("lvq", {"class_column": "species", "order": [3]}, "row_left_out", "3"),
        ("svm", {"class_column": "species", "rows": [0, 1]}, "invalid_classes", "knn"),
        ("evaluate", {}, "invalid_request", "label_column"),
    ],
)
def test_what_makes_no_sense_is_refused_with_a_way_out(server, penguins, algorithm, fields, code, named):
    assert named in refusal(server.try_job(penguins, algorithm, **fields), code)
