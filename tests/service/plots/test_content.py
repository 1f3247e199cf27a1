"""What figures show, against SciPy and scikit-learn."""

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist
from scipy.stats import chi2, zscore
from sklearn.decomposition import PCA
from sklearn.metrics import silhouette_samples

from tests.service.helpers import as_csv, blobs, notes, refusal
from tests.service.plots.figures import ask, content

ROWS = blobs(60, 5) * [1, 2, 3, 4, 5]
SCORES = zscore(ROWS, ddof=1)


@pytest.fixture(scope="module")
def table(server):
    """`ROWS`, after a row with a gap."""
    rows = [[f"r{row}", *values, "abc"[row % 3]] for row, values in enumerate([[1, "", 1, 1, 1], *ROWS])]
    return server.upload(as_csv(["name", *"vwxyz", "class"], rows))


@pytest.fixture(scope="module")
def tree(server, table):
    return server.run(table, "hierarchical", standardize="zscore", cut={"k": 3})


@pytest.mark.parametrize(("kind", "n_axes"), [("scatter", 2), ("scatter3d", 3)])
def test_principal_components_with_centres(server, table, kind, n_axes):
    job, pca = server.run(table, "kmeans", k=3, standardize="zscore"), PCA(n_axes).fit(SCORES)
    figure = content(server, job, kind)
    np.testing.assert_allclose(np.transpose(figure["points"]), pca.transform(SCORES), atol=1e-9)
    centers = [center["at"] for center in figure["centers"]]
    np.testing.assert_allclose(centers, pca.transform(server.array(job, "centers")), atol=1e-9)
    assert figure["axes"][1] == f"PC 2 ({pca.explained_variance_ratio_[1]:.1%})"
    assert (figure["rows"][0], figure["names"][0]) == (1, "r1")
    assert figure["point_groups"] == server.array(job, "labels")[1:].tolist()
    assert "1 row " in notes(figure)["rows_left_out"]


def test_components_are_of_what_the_metric_compares(server, table):
    figure = content(server, server.run(table, "kmeans", k=3, metric="cosine"), "scatter")
    expected = PCA(2).fit_transform(ROWS / np.linalg.norm(ROWS, axis=1, keepdims=True))
    np.testing.assert_allclose(np.transpose(figure["points"]), expected, atol=1e-9)
    figure = content(server, server.run(table, "kmeans", k=2, transpose=True), "scatter")
    np.testing.assert_allclose(np.transpose(figure["points"]), PCA(2).fit_transform(ROWS.T), atol=1e-8)
    assert figure["names"] == list("vwxyz")


@pytest.mark.parametrize("covariance", ["full", "tied", "diag", "spherical"])
def test_ellipses_are_the_95_percent_contours(server, table, covariance):
    job = server.run(table, "gmm", k=2, covariance=covariance)
    figure, stored = content(server, job, "scatter", x="y", y="v"), server.array(job, "covariances")
    np.testing.assert_allclose(figure["points"], ROWS[:, [3, 0]].T)
    own = stored if covariance == "tied" else stored[1]
    matrix = (own if own.ndim == 2 else np.eye(5) * own)[np.ix_([3, 0], [3, 0])]
    center, line = server.array(job, "centers")[1:, [3, 0]], np.transpose(figure["ellipses"][1]["line"])
    radii = cdist(line, center, "mahalanobis", VI=np.linalg.inv(matrix))
    np.testing.assert_allclose(radii**2, chi2.ppf(0.95, 2), rtol=1e-4)


def test_distances_alone_give_back_the_geometry(server):
    given = pdist(ROWS[:, :2])
    job = server.run(server.upload(given, kind="distances"), "kmedoids", k=3)
    figure = content(server, job, "scatter")
    points = np.transpose(figure["points"])
    np.testing.assert_allclose(pdist(points), given, atol=1e-8)
    assert [center["at"] for center in figure["centers"]] == points[server.array(job, "medoid_rows")].tolist()
    figure = content(server, job, "heatmap")
    in_order = ROWS[[int(label) for label in figure["rows"]["labels"]], :2]
    np.testing.assert_allclose(figure["values"], cdist(in_order, in_order))


def test_a_bare_dataset_coloured_by_a_column(server, table):
    figure = content(server, table, "scatter", color="class", standardize="zscore")
    np.testing.assert_allclose(np.transpose(figure["points"]), PCA(2).fit_transform(SCORES), atol=1e-9)
    assert [figure["groups"][place]["name"] for place in figure["point_groups"]] == list("bca" * 20)
    figure = content(server, table, "scatter", x="v", y="x", color="w")
    assert figure["point_values"] == [None, *ROWS[:, 1]]
    assert figure["color_bar"]["high"] == ROWS[:, 1].max()


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "seuclidean"])
def test_silhouettes_leave_out_the_noise(server, table, metric):
    job = server.run(table, "hdbscan", metric=metric, standardize="range", min_cluster_size=4)
    labels, scaled = server.array(job, "labels")[1:], (ROWS - ROWS.min(axis=0)) / np.ptp(ROWS, axis=0)
    kept = np.flatnonzero(labels >= 0)
    between = cdist(SCORES, SCORES) if metric == "seuclidean" else cdist(scaled, scaled, metric)
    expected = np.full(61, np.nan)
    expected[kept + 1] = silhouette_samples(between[np.ix_(kept, kept)], labels[kept], metric="precomputed")
    for source in (job, server.run(None, "evaluate", job=job["id"])):
        figure = content(server, source, "silhouette")
        assert figure["mean"] == pytest.approx(np.nanmean(expected))
        for band in figure["groups"]:
            np.testing.assert_allclose(band["widths"], -np.sort(-expected[1:][labels == band["cluster"]]))
            np.testing.assert_allclose(band["widths"], expected[band["rows"]])


def test_a_sampled_silhouette_has_the_jobs_mean(server):
    job = server.run(server.upload(blobs(5100, 2)), "kmeans", k=5, n_init=1)
    assert content(server, job, "silhouette")["mean"] == job["result"]["silhouette"]


def test_a_sampled_silhouette_measures_against_enough_of_every_cluster(server):
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(401), [8000] + [8] * 400)
    rows = rng.normal(size=(401, 8))[labels] + 0.2 * rng.normal(size=(len(labels), 8))
    start = {"centers": [rows[labels == cluster].mean(axis=0).tolist() for cluster in range(401)]}
    job = server.run(server.upload(rows), "kmeans", k=401, init=start, scores=False)
    figure, exact = content(server, job, "silhouette"), silhouette_samples(rows, server.array(job, "labels"))
    assert figure["mean"] == pytest.approx(exact.mean(), abs=0.01)
    for band in figure["groups"]:
        np.testing.assert_allclose(band["widths"], exact[band["rows"]], atol=0.06)


def test_the_dendrogram_is_scipys(server, tree):
    linkage = server.array(tree, "linkage")
    expected, figure = (
        hierarchy.dendrogram(linkage, no_plot=True),
        content(server, tree, "dendrogram", leaves=0),
    )
    assert figure["leaves"]["labels"] == [f"r{leaf + 1}" for leaf in expected["leaves"]]
    np.testing.assert_allclose(
        sorted(10 * np.array(figure["tree"]["x"]) + 5, key=tuple), sorted(expected["icoord"])
    )
    np.testing.assert_allclose(sorted(figure["tree"]["y"]), sorted(expected["dcoord"]))
    assert hierarchy.fcluster(linkage, figure["tree"]["cut_height"], "distance").max() == 3
    top = content(server, tree, "dendrogram", leaves=3)["leaves"]
    assert top["labels"] == [f"({tree['result']['sizes'][cluster]} rows)" for cluster in top["clusters"]]


def test_a_cut_that_no_level_gives_has_no_line(server):
    job = server.run(server.upload(np.arange(8.0)[:, None]), "hierarchical", linkage="single", cut={"k": 3})
    figure = content(server, job, "dendrogram")
    assert figure["tree"]["cut_height"] is None
    assert "uneven_cut" in notes(figure)


def test_the_heat_map_follows_both_trees(server, table, tree):
    columns = server.run(table, "hierarchical", transpose=True, metric="correlation")
    down, across = (hierarchy.leaves_list(server.array(job, "linkage")) for job in (tree, columns))
    figure = content(server, tree, "heatmap", column_job=columns["id"])
    np.testing.assert_allclose(figure["values"], SCORES[np.ix_(down, across)])
    assert figure["columns"]["labels"] == ["vwxyz"[leaf] for leaf in across]
    assert len(figure["column_tree"]["x"]) == 4
    # Under correlation each of the job's own entries is scaled, and here those are the columns.
    figure = content(server, columns, "heatmap", column_job=tree["id"])
    np.testing.assert_allclose(figure["values"], SCORES[np.ix_(down, across)].T)
    figure = content(server, tree, "heatmap", leaves=3, scale="rows")
    labels, scaled = server.array(tree, "labels")[1:], zscore(SCORES, axis=1, ddof=1)
    means = [scaled[labels == cluster].mean(axis=0) for cluster in figure["rows"]["clusters"]]
    np.testing.assert_allclose(figure["values"], means)


def test_a_wide_heat_map_averages_a_spectrum_but_picks_among_genes(server):
    genes = np.random.default_rng(0).normal(size=(12, 5000))
    figure = content(server, server.run(server.upload(genes), "hierarchical"), "heatmap")
    down, across = (
        [int(label.lstrip("x")) for label in figure[side]["labels"]] for side in ("rows", "columns")
    )
    assert set(across) == set(np.argsort(genes.var(axis=0))[-500:])
    np.testing.assert_allclose(figure["values"], genes[np.ix_(down, across)])
    assert list(notes(figure)) == ["most_varied"]

    spectra = genes.cumsum(axis=1)
    figure = content(server, server.run(server.upload(spectra), "hierarchical"), "heatmap")
    down = list(map(int, figure["rows"]["labels"]))
    np.testing.assert_allclose(figure["values"], spectra[down].reshape(12, 500, 10).mean(axis=2))


def test_the_column_job_is_checked(server, table, tree):
    assert "transpose: true" in refusal(
        ask(server, tree, "heatmap.svg", column_job=tree["id"]), "invalid_column_job"
    )
    columns = server.run(table, "hierarchical", transpose=True)
    narrow = server.run(table, "kmeans", k=2, columns=["v", "w"])
    assert "'x'" in refusal(
        ask(server, narrow, "heatmap.svg", column_job=columns["id"]), "invalid_column_job"
    )

    token = server.http.post("/v1/users", json={"name": "figure-reader"}).json()["token"]
    path, reader = f"/v1/jobs/{tree['id']}/plots/heatmap.json", {"Authorization": f"Bearer {token}"}
    refusal(server.http.get(path, headers=reader), "job_not_found", 404)
    for shared in (f"datasets/{table['id']}", f"jobs/{tree['id']}"):
        assert server.http.put(f"/v1/{shared}/shares/figure-reader").is_success
    assert server.http.get(path, headers=reader).is_success
    refusal(server.http.get(path, headers=reader, params={"column_job": columns["id"]}), "job_not_found", 404)


def test_a_rectangle_of_distances_is_not_drawn_as_a_square(server, table):
    job = server.run(table, "distances", against=table["id"])
    assert "`distances`" in refusal(ask(server, job, "heatmap.json"), "no_such_figure")


def test_the_sweep_and_the_k_distances(server, table):
    job = server.run(table, "gmm", k=[3, 1, 2])
    figure = content(server, job, "sweep")
    assert (figure["k"], figure["chosen"]) == ([1, 2, 3], job["result"]["k"])
    assert {curve["name"]: curve["values"] for curve in figure["curves"]} == {
        name: [trial[name] for trial in job["result"]["sweep"]] for name in ("objective", "silhouette", "bic")
    }
    assert "squared" in content(server, server.run(table, "kmeans", k=[2, 3]), "sweep")["curves"][0]["axis"]
    expected = np.sort(np.sort(cdist(ROWS, ROWS))[:, 3])
    for fields in ({}, {"eps": 9, "scores": False}):
        job = server.run(table, "dbscan", min_samples=4, **fields)
        figure = content(server, job, "k_distance")
        np.testing.assert_allclose(figure["distances"], expected)
        assert figure["eps"] == job["result"]["eps"]


def test_a_cluster_has_one_colour_everywhere(server, table):
    job = server.run(table, "hierarchical", cut={"k": 25})
    colors = [cluster["color"] for cluster in server.get(f"/v1/jobs/{job['id']}/clusters").json()["items"]]
    for kind in ("scatter", "scatter3d", "silhouette", "dendrogram", "heatmap"):
        assert [group["color"] for group in content(server, job, kind)["groups"]] == colors
    leaves = content(server, job, "dendrogram", leaves=0)["leaves"]
    assert leaves["colors"] == [colors[cluster] for cluster in leaves["clusters"]]
    assert pdist([list(bytes.fromhex(color[1:])) for color in colors]).min() > 40


def test_profiles_can_keep_to_the_most_telling_columns(server, tree):
    first = server.get(f"/v1/jobs/{tree['id']}/clusters", columns=3).json()["items"][0]
    members = ROWS[server.array(tree, "labels")[1:] == 0]
    assert first["profile"] == pytest.approx(dict(zip("vwx", members.mean(axis=0), strict=False)))


def test_a_sample_hides_neither_a_small_cluster_nor_an_outlier(server):
    rows = np.random.default_rng(0).normal(size=(200_000, 2))
    rows[1000:1010] += 1000
    dataset = server.upload(rows)
    job = server.run(dataset, "kmeans", k=2, init={"rows": [0, 1000]})
    figure = content(server, job, "scatter", points=2000)
    assert set(range(1000, 1010)) < set(figure["rows"])
    assert 1800 < len(figure["rows"]) <= 2000
    assert f"{len(figure['rows']):,} of the 200,000" in notes(figure)["sampled"]
    np.testing.assert_array_equal(np.transpose(figure["points"]), rows[figure["rows"]])
    assert max(content(server, dataset, "scatter", points=100)["points"][0]) > 900

    figure = content(server, job, "silhouette")
    assert [band["size"] for band in figure["groups"]] == [199_990, 10]
    assert figure["mean"] == pytest.approx(job["result"]["silhouette"], abs=1e-3)
    figure = content(server, job, "heatmap")
    is_small = np.equal(figure["rows"]["clusters"], 1)
    assert is_small.sum() > 3
    mean = np.average(figure["values"], axis=0, weights=is_small * figure["rows"]["sizes"])
    np.testing.assert_allclose(mean, rows[1000:1010].mean(axis=0))
    assert len(ask(server, job, "scatter.svg").content) < 1_000_000


@pytest.mark.parametrize(
    ("file", "query", "code", "words"),
    [
        ("sweep.png", {}, "no_such_figure", "as a list"),
        ("k_distance.png", {}, "no_such_figure", "dbscan"),
        ("scatter.png", {"leaves": 3}, "invalid_option", "'leaves'"),
        ("scatter.png", {"x": "v"}, "invalid_option", "'y'"),
        ("scatter.png", {"x": "v", "y": "class"}, "not_numeric", "color"),
        ("scatter.png", {"color": "nothing"}, "unknown_column", "'class'"),
        ("scatter.png", {"width": 60, "height": 60, "dpi": 1200}, "figure_too_large", "`dpi` to 129"),
        ("scatter.png", {"width": "nan"}, "invalid_request", "width"),
        ("pie.png", {}, "invalid_request", "dendrogram"),
    ],
)
def test_refusals_say_what_would_work(server, tree, file, query, code, words):
    assert words in refusal(ask(server, tree, file, **query), code)
