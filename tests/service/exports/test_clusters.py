import io

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist, pdist, squareform

from tests.service.exports.readers import AWKWARD_NAMES, download
from tests.service.helpers import MEASUREMENTS, as_csv, blobs


def clusters_of(server, job, **query):
    return download(server, job, "clusters", **query).json()


def assert_describes(found, rows):
    assert found["size"] == len(rows)
    assert found["profile"] == pytest.approx(rows.mean().to_dict())
    assert found["spread"] == pytest.approx(rows.std().to_dict())


@pytest.mark.parametrize("standardize", ["none", "zscore"])
def test_clusters_agree_with_pandas(server, penguins, penguins_csv, standardize):
    job = server.run(penguins, "kmeans", k=3, columns=MEASUREMENTS, standardize=standardize)
    table = pd.read_csv(io.StringIO(penguins_csv))[MEASUREMENTS].dropna()
    answer = clusters_of(server, job, members=7, typical=3)
    assert (answer["next"], answer["noise"], answer["n_left_out"]) == (None, None, 2)
    assert_describes(answer["overall"], table)
    groups = table.groupby(server.array(job, "labels")[table.index])
    for found, (number, rows) in zip(answer["items"], groups, strict=True):
        assert (found["cluster"], found["members"]) == (number, list(rows.index[:7]))
        assert_describes(found, rows)
        gaps = (rows - rows.mean()) / (table.std() if standardize == "zscore" else 1)
        assert found["typical"] == found["typical_rows"] == list((gaps**2).sum(axis=1).nsmallest(3).index)
        effects = ((rows.mean() - table.mean()) / table.std()).sort_values(key=abs, ascending=False)
        assert [contrast["column"] for contrast in found["distinctive"]] == list(effects.index)
        assert [contrast["effect"] for contrast in found["distinctive"]] == pytest.approx(list(effects))


def test_members_come_without_a_profile(server, points):
    job = server.run(points, "kmeans", k=3)
    labels = server.array(job, "labels")
    for found in clusters_of(server, job, columns=0)["items"]:
        assert found["members"] == np.flatnonzero(labels == found["cluster"]).tolist()
        assert (found["profile"], found["typical"]) == ({}, [])


def test_nominal_columns_and_gaps_under_gower(server, penguins, penguins_csv):
    fields = {"columns": [*MEASUREMENTS, "island", "year"], "types": {"year": "nominal"}}
    job = server.run(penguins, "kmedoids", k=3, metric="gower", **fields)
    table, answer = pd.read_csv(io.StringIO(penguins_csv), dtype={"year": str}), clusters_of(server, job)
    groups = [rows for _, rows in table.groupby(server.array(job, "labels"))]
    for found, rows in zip([*answer["items"], answer["overall"]], [*groups, table], strict=True):
        assert_describes(found, rows[MEASUREMENTS])
        for name in ("island", "year"):
            assert found["levels"][name] == pytest.approx(rows[name].value_counts(normalize=True).to_dict())
    for found, rows in zip(answer["items"], groups, strict=True):
        medoid, *others = found["typical_rows"]
        assert medoid == server.array(job, "medoid_rows")[found["cluster"]]
        assert table.loc[others][MEASUREMENTS].notna().all(axis=None)
        contrast = next(contrast for contrast in found["distinctive"] if contrast["level"])
        has_level = table[contrast["column"]] == contrast["level"]
        effect = (has_level[rows.index].mean() - has_level.mean()) / has_level.std(ddof=0)
        assert contrast["effect"] == pytest.approx(effect)


def test_members_go_by_name_and_noise_is_reported(server):
    rows = zip(AWKWARD_NAMES, [0, 1, 2, 50, 10, 11, 12, 13, 90], strict=True)
    answer = clusters_of(
        server, server.run(server.upload(as_csv(["name", "x"], rows)), "dbscan", eps=1.5, min_samples=2)
    )
    assert [item["members"] for item in answer["items"]] == [AWKWARD_NAMES[4:8], AWKWARD_NAMES[:3]]
    assert answer["items"][1]["typical"] == ["<script>", "=1+1", "$x$"]
    noise = answer["noise"]
    assert (noise["cluster"], noise["members"], noise["profile"]) == (-1, AWKWARD_NAMES[3::5], {"x": 70})
    assert answer["overall"]["profile"] == {"x": 21}


def test_offsets_and_tiny_scales_cost_nothing_and_a_constant_sets_nothing_apart(server):
    steps = np.array([0, 1, 2, 20, 21, 22.0])
    values = np.column_stack([1e12 + steps, np.full(6, 0.1), 1e-12 * steps])
    job = server.run(server.upload(values), "kmeans", k=2, init={"rows": [0, 5]})
    found = clusters_of(server, job)["items"][0]
    assert found["spread"] == pytest.approx({"x0": 1, "x1": 0, "x2": 1e-12}, abs=0)
    effects = {contrast["column"]: contrast["effect"] for contrast in found["distinctive"]}
    assert effects == pytest.approx(dict.fromkeys(["x0", "x2"], -10 / steps.std(ddof=1)))


def test_a_distant_cluster_costs_the_others_no_digits(server):
    job = server.run(
        server.upload(np.array([1e12, 1e12, 1e12, 0.001, 0.002, 0.006])), "kmeans", k=2, init={"rows": [0, 5]}
    )
    assert_describes(clusters_of(server, job)["items"][1], pd.DataFrame({"x0": [0.001, 0.002, 0.006]}))


def test_pages_add_up_over_many_blocks(server):
    values = blobs(3001, 131)
    job = server.run(server.upload(values), "kmeans", k=7, n_init=1, scores=False)
    first = clusters_of(server, job, limit=4)
    second = clusters_of(server, job, cursor=first["next"])
    assert second["next"] is None
    assert clusters_of(server, job, cursor=99)["items"] == []
    table = pd.DataFrame(values).add_prefix("x")
    assert_describes(second["overall"], table)
    groups = table.groupby(server.array(job, "labels"))
    for found, (number, rows) in zip(first["items"] + second["items"], groups, strict=True):
        assert found["cluster"] == number
        assert_describes(found, rows)


def test_transposed_clusters_hold_columns_and_are_described_by_the_rows_used(server):
    dataset = server.upload("gene,a,b,c\ng0,1,3,50\ng1,,1,1\ng2,4,8,70\ng3,0,0,0\ng4,5,5,5\n")
    job = server.run(dataset, "kmeans", k=2, transpose=True, rows=[0, 1, 2, 3])
    assert [(item["members"], item["profile"]) for item in clusters_of(server, job)["items"]] == [
        (["a", "b"], {"g0": 2, "g2": 6, "g3": 0}),
        (["c"], {"g0": 50, "g2": 70, "g3": 0}),
    ]


def test_ordered_text_in_a_transposed_job_is_a_member_but_adds_no_value(server):
    dataset = server.upload("a,b,grade\n1,3,low\n4,8,high\n2,2,low\n")
    job = server.run(dataset, "kmeans", k=1, transpose=True, types={"grade": {"ordinal": ["low", "high"]}})
    found = clusters_of(server, job)["items"][0]
    assert (found["members"], found["profile"]) == (["a", "b", "grade"], {"0": 2, "1": 6, "2": 2})


def test_merged_centres_are_described_by_their_rows(server, points):
    job = server.run(points, "hierarchical", centers_of=server.run(points, "kmeans", k=9)["id"], cut={"k": 3})
    groups = pd.DataFrame(blobs()).add_prefix("x").groupby(server.array(job, "labels"))
    for found, (_, rows) in zip(clusters_of(server, job)["items"], groups, strict=True):
        assert_describes(found, rows)


def test_given_distances_have_medoids_and_no_profile(server):
    job = server.run(server.upload(pdist(blobs()), kind="distances"), "hierarchical", cut={"k": 3})
    items = clusters_of(server, job)["items"]
    assert len(items) == 3
    for found in items:
        totals = squareform(pdist(blobs()[found["members"]])).sum(axis=1)
        assert found["typical"] == [found["members"][place] for place in totals.argsort()[:5]]
        assert (found["profile"], found["distinctive"]) == ({}, [])


def skewed(n_rows=240):
    rng = np.random.default_rng(3)
    return np.exp(rng.normal(size=(n_rows, 4)) + 3 * np.eye(4)[np.arange(n_rows) % 3]) * [1, 10, 100, 3]


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def assert_typical(server, job, remoteness_of):
    """`remoteness_of(members)` ranks them."""
    labels, answer = server.array(job, "labels"), clusters_of(server, job)
    for found in answer["items"]:
        members = np.flatnonzero(labels == found["cluster"])
        assert found["typical_rows"] == members[np.argsort(remoteness_of(members))[:5]].tolist()


@pytest.mark.parametrize(
    ("algorithm", "fields", "space_of"),
    [
        ("kmeans", {"transform": {"arcsinh": 5}}, lambda rows: np.arcsinh(rows / 5)),
        ("gmm", {"transform": "log"}, np.log),
        ("kmeans", {"standardize": "range"}, lambda rows: rows / np.ptp(rows, axis=0)),
        ("kmeans", {"metric": "cosine"}, unit),
        ("kmeans", {"metric": "correlation"}, lambda rows: unit(rows - rows.mean(axis=1, keepdims=True))),
        (
            "hierarchical",
            {"metric": "mahalanobis"},
            lambda rows: rows @ np.linalg.cholesky(np.linalg.inv(np.cov(rows.T))),
        ),
    ],
)
def test_typical_members_are_nearest_to_the_mean_in_the_clustered_space(server, algorithm, fields, space_of):
    size = {"cut": {"k": 3}} if algorithm == "hierarchical" else {"k": 3}
    job, space = server.run(server.upload(skewed()), algorithm, **size, **fields), space_of(skewed())
    assert_typical(server, job, lambda rows: np.linalg.norm(space[rows] - space[rows].mean(axis=0), axis=1))


def test_typical_members_of_a_long_table_are_found_in_blocks(server):
    rows = np.exp(blobs(9001, 300) / 10)
    job, space = server.run(server.upload(rows), "kmeans", k=3, transform="log"), np.log(rows)
    assert_typical(server, job, lambda rows: np.linalg.norm(space[rows] - space[rows].mean(axis=0), axis=1))


def test_typical_members_under_cityblock_are_nearest_to_the_median(server):
    rows = skewed()
    job = server.run(server.upload(rows), "kmeans", k=3, metric="cityblock", tol=0)
    assert_typical(server, job, lambda part: abs(rows[part] - np.median(rows[part], axis=0)).sum(axis=1))


@pytest.mark.parametrize("metric", ["gower", "chebychev"])
def test_without_a_centre_typical_members_are_nearest_to_the_others(server, metric):
    rows = skewed()
    job = server.run(server.upload(rows), "hierarchical", cut={"k": 2}, metric=metric, linkage="complete")
    gower = pdist(rows / np.ptp(rows, axis=0), "cityblock")
    square = squareform(gower if metric == "gower" else pdist(rows, "chebyshev"))
    assert_typical(server, job, lambda members: square[np.ix_(members, members)].sum(axis=1))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock", "gower", "given"])
def test_a_medoid_is_the_first_typical_member(server, metric):
    rows = skewed()
    scaled = rows / np.ptp(rows, axis=0) if metric == "gower" else rows
    square = cdist(scaled, scaled, {"gower": "cityblock", "given": "cityblock"}.get(metric, metric))
    if metric == "given":
        job = server.run(server.upload(square, kind="distances"), "kmedoids", k=3)
    else:
        job = server.run(server.upload(rows), "kmedoids", k=3, metric=metric)
    medoids, labels = server.array(job, "medoid_rows"), server.array(job, "labels")
    assert_typical(server, job, lambda members: square[members, medoids[labels[members]]])
    assert clusters_of(server, job, cursor=2)["items"][0]["typical_rows"][0] == medoids[2]


def test_a_medoid_comes_before_its_copies(server):
    job = server.run(server.upload(np.array([0, 0, 0, 9, 9, 9.0])), "kmedoids", k=2, init={"rows": [2, 4]})
    firsts = [item["typical_rows"][0] for item in clusters_of(server, job)["items"]]
    assert firsts == server.array(job, "medoid_rows").tolist()


def test_placed_rows_that_share_no_column_have_typical_members(server):
    job = server.run(server.upload("a,b\n0,0\n1,1\n2,2\n8,8\n9,9\n"), "kmedoids", k=2, metric="gower")
    placed = server.run(server.upload("a,b\n1,\n,2\n1,1\n9,9\n"), "predict", job=job["id"])
    assert [sorted(item["typical_rows"]) for item in clusters_of(server, placed)["items"]] == [[0, 1, 2], [3]]
