"""Column types, mixed metrics, transposing, given matrices, and jobs that build on jobs."""

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.stats import zscore
from sklearn.metrics import silhouette_score
from sklearn.neighbors import KNeighborsClassifier

from tests.service.helpers import as_csv, blobs, notes, refusal, same_partition

X = blobs(60)
PEOPLE = "age,colour,size,smokes\n20,red,,yes\n30,red,4,no\n60,blue,8,no\n"
GRADES = {"grade": {"ordinal": ["low", "mid", "high", "top"]}, "mass": "ratio"}


def distances(server, dataset, **fields):
    return server.array(server.run(dataset, "distances", **fields), "distances")


def test_gower_takes_text_and_gaps_by_default(server):
    dataset = server.upload(PEOPLE)
    job = server.run(dataset, "distances", metric="gower")
    assert server.array(job, "distances") == pytest.approx([1.25 / 3, 1, 2.75 / 4])
    assert (job["spec"]["missing"], job["spec"]["types"]["colour"]) == ("pairwise", "nominal")
    assert {"missing_pairwise", "text_columns"} <= set(notes(job))
    assert server.run(None, **job["spec"])["spec"] == job["spec"]
    for weights in ({"age": 2, "colour": 0}, [2, 0, 1, 1]):
        assert distances(server, dataset, metric="gower", weights=weights) == pytest.approx([0.5, 1, 2.5 / 4])
    assert distances(server, dataset, metric="gower", types={"smokes": "asymmetric"})[2] == pytest.approx(
        2.75 / 3
    )
    other = server.upload("smokes,size,colour,age\nno,,green,40\n")
    found = distances(server, dataset, metric="gower", against=other["id"])
    assert found[:, 0] == pytest.approx([2.5 / 3, 1.25 / 3, 1.5 / 3])


def test_text_with_many_levels_is_not_a_default_column(server):
    dataset = server.upload(
        as_csv(["x", "remark", "side"], [[i / 2, f"r{i % 50}", "lr"[i % 2]] for i in range(99)])
    )
    job = server.run(dataset, "kmedoids", k=2, metric="gower")
    assert job["spec"]["columns"] == ["x", "side"]
    assert "Not used: 'remark'" in notes(job)["text_columns"]


def test_a_pair_with_no_shared_column_is_named_by_the_datasets_rows(server):
    dataset = server.upload("a,b\n1,1\n2,2\n3,NA\n4,4\nNA,5\n")
    reply = server.try_job(dataset, "hierarchical", metric="gower", rows=[1, 2, 4])
    assert "Rows 2 and 4" in refusal(reply, "no_shared_column")


def test_ratio_and_ordinal_convert_under_every_metric(server):
    dataset = server.upload("mass,grade\n0,odd\n1,low\n10,mid\n50,high\n")
    expected = pdist(np.column_stack([np.log([1, 10, 50]), [0, 1 / 3, 2 / 3]]), "cityblock")
    found = distances(server, dataset, types=GRADES, metric="cityblock", rows=[1, 2, 3])
    np.testing.assert_allclose(found, expected)
    for name in GRADES:
        reply = server.try_job(dataset, "distances", types={name: GRADES[name]})
        assert f"Row 0, column '{name}'" in refusal(reply, "invalid_type")


def test_a_gap_among_levels_gets_the_commonest(server):
    dataset = server.upload("x,c\n1,a\n1,c\n1,c\n1,\n")
    found = distances(server, dataset, columns=["c"], metric="hamming", missing="mean", standardize="zscore")
    assert found.tolist() == [1, 1, 1, 0, 0, 0]


def test_minkovdm_and_its_predictions(server):
    dataset = server.upload("x,c,y\n0,a,p\n1,a,q\n3,b,q\n7,b,q\n9,b,\n")
    fields = {"metric": "minkovdm", "p": 1, "class_column": "y"}
    job = server.run(dataset, "distances", **fields)
    encoded = [[0, 0.5, 0.5], [1, 0.5, 0.5], [3, 0, 1], [7, 0, 1]]
    np.testing.assert_allclose(server.array(job, "distances"), pdist(encoded, "cityblock"))
    assert "row 4" in notes(job)["rows_without_class"]
    new = server.upload("c,x\nb,0.2\nz,0.1\n", name_column="")
    expected = cdist(encoded, [[0.2, 0, 1], [0.1, 0.25, 0.75]], "cityblock")
    np.testing.assert_allclose(distances(server, dataset, against=new["id"], **fields), expected)
    placed = server.run(new, "predict", job=server.run(dataset, "knn", k=1, **fields)["id"])
    assert server.array(placed, "predictions").tolist() == [0, 0]
    assert "'z'" in notes(placed)["new_levels"]


@pytest.mark.parametrize(
    ("algorithm", "fields"), [("kmedoids", {"k": 3}), ("dbscan", {"eps": 0.2, "min_samples": 3})]
)
def test_predict_keeps_the_levels_and_ranges_of_the_fit(server, algorithm, fields):
    rows = [[*row, ["1", "2", "x"][number % 3]] for number, row in enumerate(X.tolist())]
    fit = server.run(server.upload(as_csv("abcd", rows)), algorithm, metric="gower", **fields)
    # Alone, these read as numbers, have ranges of their own, and would get the first code.
    placed = server.run(
        server.upload(as_csv("dcba", [row[::-1] for row in rows[1::3]])), "predict", job=fit["id"]
    )
    assert server.array(placed, "labels").tolist() == server.array(fit, "labels")[1::3].tolist()
    one = server.run(server.upload("a,b,c,d\n16,10,,1\n"), "predict", job=fit["id"])
    assert server.array(one, "labels").tolist() == [server.array(fit, "labels")[0]]


def test_a_gene_table_along_its_columns(server):
    rng = np.random.default_rng(0)
    genes = rng.normal(size=(20_000, 2))[:, np.arange(50) % 2] + rng.normal(size=(20_000, 50))
    genes[5, 0], genes[:, 3] = np.nan, 1.0
    dataset = server.upload(genes)
    job = server.run(dataset, "hierarchical", transpose=True, metric="correlation", cut={"k": 2})
    kept = np.delete(np.delete(genes, 5, axis=0), 3, axis=1).T
    np.testing.assert_allclose(
        server.array(job, "linkage"), hierarchy.linkage(kept, "average", "correlation")
    )
    expected = [-2 if column == 3 else column % 2 for column in range(50)]
    assert server.array(job, "labels").tolist() == expected
    assert "column 'x3'" in notes(job)["undefined_rows"]
    again = server.run(None, "cut", job=job["id"], cut={"k": 2})
    scored = server.run(None, "evaluate", job=job["id"], indices=["silhouette"])
    for later in (again, scored):
        assert server.array(later, "labels").tolist() == expected
        assert later["result"]["silhouette"] == pytest.approx(job["result"]["silhouette"])
    split = server.run(
        None, "kmeans", k=2, rows={"job": job["id"], "cluster": 0}, init={"rows": ["x0", "x2"]}
    )
    assert server.array(split, "rows").tolist() == list(range(0, 50, 2))
    placed = server.run(None, "predict", job=split["id"])
    np.testing.assert_array_equal(server.array(placed, "labels")[::2], server.array(split, "labels")[::2])


def test_standardizing_comes_before_transposing(server, points):
    found = distances(server, points, transpose=True, standardize="zscore")
    np.testing.assert_allclose(found, pdist(zscore(blobs(), ddof=1).T))


def test_splitting_a_cluster_keeps_the_first_jobs_scales(server):
    first = server.run(server.upload(X), "kmeans", k=3, standardize="zscore")
    members = np.flatnonzero(server.array(first, "labels") == 1)
    job = server.run(None, "hierarchical", rows={"job": first["id"], "cluster": 1})
    assert server.array(job, "rows").tolist() == members.tolist()
    np.testing.assert_allclose(server.array(job, "linkage"), hierarchy.ward(zscore(X, ddof=1)[members]))
    own = distances(server, None, rows={"job": first["id"], "cluster": 1}, standardize="none")
    np.testing.assert_allclose(own, pdist(X[members]))
    assert refusal(server.try_job(None, "diana", rows={"job": first["id"], "cluster": 3}), "unknown_cluster")
    assert "`cut`" in refusal(
        server.try_job(None, "diana", rows={"job": job["id"], "cluster": 0}), "no_labels"
    )
    reply = server.try_job(server.upload(X[:9]), "diana", rows={"job": first["id"], "cluster": 0})
    assert refusal(reply, "dataset_mismatch")
    server.http.delete(f"/v1/jobs/{first['id']}")
    assert sum(server.run(None, "cut", job=job["id"], cut={"k": 2})["result"]["sizes"]) == len(members)


def test_an_inherited_cofactor_stays_with_its_column(server):
    dataset, cofactors = server.upload(X), [1, 30, 900]
    first = server.run(dataset, "kmeans", k=2, transform={"arcsinh": cofactors}, standardize="zscore")
    rows, members = {"job": first["id"], "cluster": 0}, server.array(first, "labels") == 0
    prepared = zscore(np.arcsinh(X / cofactors), ddof=1)[members]
    np.testing.assert_allclose(
        distances(server, None, rows=rows, columns=["x2", "x0", "x1"]), pdist(prepared)
    )
    np.testing.assert_allclose(
        distances(server, None, rows=rows, columns=["x2", "x1"]), pdist(prepared[:, 1:])
    )
    narrow = server.run(dataset, "kmeans", k=2, columns=["x0"], transform={"arcsinh": [5]})
    reply = server.try_job(None, "evaluate", job=narrow["id"], columns=["x1"])
    assert "'x1'" in refusal(reply, "invalid_transform")


def test_kmedoids_takes_every_start(server, points):
    centers = [[10, 10, 16], [16, 10, 10], [10, 16, 10]]
    job = server.run(points, "kmedoids", k=3, init={"centers": centers})
    assert server.array(job, "labels").tolist() == [1, 2, 0] * 30
    assert (
        server.run(points, "kmedoids", k=3, init={"centers": centers[:1] * 3})["result"]["sizes"] == [30] * 3
    )
    assert server.run(points, "kmedoids", k=3, init="uniform")["spec"]["init"] == "sample"
    reply = server.try_job(points, "kmedoids", k=3, init={"centers": centers}, metric="gower")
    assert "`rows`" in refusal(reply, "invalid_init")


def test_whole_numbers_may_be_written_with_a_point(server, points):
    job = server.run(points, "kmeans", k=2.0, seed=1.0, rows=[0.0, 1.0, 3], init={"rows": [1.0, 0.0]})
    assert server.array(job, "labels")[:4].tolist() == [1, 0, -2, 1]
    assert server.run(points, "hierarchical", cut={"k": 3.0})["result"]["n_clusters"] == 3
    for k in (2.5, True, "2"):
        assert server.try_job(points, "kmeans", k=k).status_code == 422


def test_a_tree_on_centres_labels_the_rows(server):
    rows = blobs(600)
    rows[4, 0] = np.nan
    first = server.run(server.upload(rows), "kmeans", k=20, standardize="zscore")
    tree, center_of_row = hierarchy.ward(server.array(first, "centers")), server.array(first, "labels")
    job = server.run(None, "hierarchical", centers_of=first["id"], cut={"k": 3})
    np.testing.assert_allclose(server.array(job, "linkage"), tree)
    reply = server.try_job(None, "diana", centers_of=first["id"], standardize="range")
    assert "standardize" in refusal(reply, "preparation_mismatch")
    assert "kmeans" in refusal(server.try_job(None, "diana", centers_of=job["id"]), "no_centers")
    server.http.delete(f"/v1/jobs/{first['id']}")
    for k, found in ((3, job), (5, server.run(None, "cut", job=job["id"], cut={"k": 5}))):
        labels = server.array(found, "labels")
        expected = np.where(center_of_row < 0, -2, hierarchy.fcluster(tree, k, "maxclust")[center_of_row])
        assert same_partition(labels, expected)
        assert found["result"]["sizes"] == sorted(np.bincount(labels[labels >= 0]), reverse=True)
        assert found["result"]["sizes"] == np.bincount(labels[labels >= 0]).tolist()
    scored, complete = server.run(None, "evaluate", job=job["id"]), np.delete(rows, 4, axis=0)
    expected = silhouette_score(zscore(complete), np.delete(server.array(job, "labels"), 4))
    assert scored["result"]["silhouette"] == pytest.approx(expected)


@pytest.mark.parametrize("algorithm", ["kmeans", "kmedoids", "gmm"])
def test_clusters_of_centres_are_numbered_by_their_rows(server, algorithm):
    dataset = server.upload(np.repeat([0.0, 1, 2, 100, 101], [1, 1, 1, 9, 9]))
    job = server.run(None, algorithm, k=2, centers_of=server.run(dataset, "kmeans", k=5)["id"])
    assert job["result"]["sizes"] == [18, 3]
    assert server.array(job, "centers")[:, 0] == pytest.approx([100.5, 1], abs=0.6)
    for labelled in (job, server.run(None, "predict", job=job["id"])):
        assert server.array(labelled, "labels").tolist() == [1] * 3 + [0] * 18


@pytest.fixture(scope="module")
def given(server):
    return server.upload(X), server.upload(squareform(pdist(X, "cityblock")), kind="distances")


@pytest.mark.parametrize(
    ("algorithm", "fields"),
    [
        ("kmedoids", {"k": 3}),
        ("dbscan", {"eps": 2.5}),
        ("hdbscan", {}),
        ("hierarchical", {"cut": {"k": 4}}),
        ("diana", {"cut": {"k": 4}}),
        ("clusterdata", {"cutoff": 3}),
    ],
)
def test_a_given_matrix_answers_as_its_table_does(server, given, algorithm, fields):
    fields = fields | {"rows": list(range(5, 60))}
    jobs = (
        server.run(given[0], algorithm, metric="cityblock", **fields),
        server.run(given[1], algorithm, **fields),
    )
    assert (jobs[1]["spec"]["metric"], jobs[1]["spec"]["columns"]) == (None, None)
    np.testing.assert_array_equal(*(server.array(job, "labels") for job in jobs))
    scores = [server.run(None, "evaluate", job=job["id"])["result"]["dunn"] for job in jobs]
    assert scores[0] == pytest.approx(scores[1])
    if algorithm in ("kmedoids", "dbscan"):
        placed = [server.run(None, "predict", job=job["id"], rows=[0, 1, 2]) for job in jobs]
        np.testing.assert_array_equal(*(server.array(job, "labels") for job in placed))
        assert refusal(server.try_job(given[0], "predict", job=jobs[1]["id"]), "distances_given")


def test_knn_takes_its_classes_from_the_names_of_a_given_matrix(server):
    classes, matrix = np.random.default_rng(0).choice(["p", "q"], len(X)), squareform(pdist(X))
    text = as_csv(None, [[name, *row] for name, row in zip(classes, matrix, strict=True)])
    dataset = server.upload(text, kind="distances")
    assert "names" in refusal(server.try_job(dataset, "knn"), "no_class_column")
    fit = server.run(dataset, "knn", class_column=dataset["columns"][0]["name"], rows=list(range(20, 60)))
    placed = server.array(server.run(None, "predict", job=fit["id"]), "predictions")
    expected = KNeighborsClassifier().fit(X[20:], classes[20:]).predict(X)
    assert [fit["result"]["classes"][code] for code in placed] == expected.tolist()


def test_what_a_given_matrix_refuses(server, given):
    assert "kmedoids" in refusal(server.try_job(given[1], "kmeans", k=2), "needs_coordinates")
    for name, value in {"metric": "euclidean", "standardize": "zscore", "transpose": True}.items():
        assert name in refusal(server.try_job(given[1], "diana", **{name: value}), "distances_given")


def test_float16_rows_are_used_from_their_file(server):
    dataset = server.upload(blobs(300, 8).astype(np.float16))
    job = server.run(dataset, "dbscan", eps=3.0)
    kept = server.data_dir / "jobs" / job["id"] / "model.rows.npy"
    assert kept.samefile(server.data_dir / "datasets" / dataset["id"] / "features.npy")
