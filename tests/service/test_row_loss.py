"""Losing over half the rows is refused, unless the request states `missing`."""

from pathlib import Path

import numpy as np
import pytest

from tests.service.helpers import as_csv, blobs, notes, refusal


def with_gaps(n_rows, n_complete):
    """Column x2 is to blame. x0 lacks one value, in a row that is lost anyway."""
    rows = blobs(n_rows)
    rows[n_complete:, 2] = rows[-1, 0] = np.nan
    return rows


@pytest.fixture(scope="module")
def gappy(server):
    return server.upload(with_gaps(2000, 16))


def n_used(job):
    return job["arrays"]["rows"]["shape"][0]


@pytest.mark.parametrize("fields", [{}, {"transpose": True}, {"rows": list(range(100))}])
def test_the_refusal_names_the_column_and_the_ways_out(server, gappy, fields):
    detail = refusal(server.try_job(gappy, "kmeans", k=2, **fields), "too_many_missing")
    assert all(part in detail for part in ("Only 16 of", "'x2'", "`columns`", "`missing`", "median", "drop"))
    assert "'x0'" not in detail


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"missing": "drop"}, 16),
        ({"missing": "median"}, 2000),
        ({"columns": ["x0", "x1"]}, 1999),
        ({"rows": list(range(20))}, 16),
        ({"metric": "gower"}, 2000),
    ],
)
def test_each_way_out_works(server, gappy, fields, expected):
    spec = {"dataset": gappy["id"], "algorithm": "kmedoids", "k": 2, **fields}
    assert server.http.post("/v1/jobs?dry_run=true", json=spec).json()["n_rows"] == expected


def test_half_the_rows_may_be_lost(server):
    assert n_used(server.run(server.upload(with_gaps(40, 20)), "kmeans", k=2)) == 20
    assert refusal(server.try_job(server.upload(with_gaps(41, 20)), "kmeans", k=2), "too_many_missing")


def test_a_nearly_empty_year_is_to_blame(server):
    dataset = server.upload((Path(__file__).with_name("inputs") / "empty-year.xlsx").read_bytes(), "a.xlsx")
    assert "'2022 [YR2022]' lacks" in refusal(server.try_job(dataset, "kmeans", k=2), "too_many_missing")


def test_losing_every_row_names_the_ways_out_too(server):
    rows = blobs(30)
    rows[::2, 0] = rows[1::2, 1] = np.nan
    assert "mean or median" in refusal(server.try_job(server.upload(rows), "kmeans", k=2), "no_rows")


def test_rows_with_no_direction_count(server):
    rows = blobs(30)
    rows[10:] = 0
    reply = server.try_job(server.upload(rows), "kmeans", k=2, metric="cosine")
    assert "undefined for 20" in refusal(reply, "too_many_missing")


def test_a_classifier_may_learn_from_a_few_labelled_rows(server):
    rows = [[*values, "abc"[i % 3] if i < 15 else ""] for i, values in enumerate(blobs())]
    dataset = server.upload(as_csv(["x", "y", "z", "group"], rows))
    assert n_used(server.run(dataset, "knn", class_column="group")) == 15
    reply = server.try_job(dataset, "kmedoids", k=2, class_column="group", metric="minkovdm")
    assert "'group' lacks 75" in refusal(reply, "too_many_missing")


def test_later_jobs_need_not_state_it_again(server, gappy):
    tree = server.run(gappy, "hierarchical", cut={"k": 2}, missing="drop")
    fit = server.run(None, **tree["spec"] | {"cut": {"k": 3}})
    assert n_used(server.run(None, "cut", job=tree["id"], cut={"k": 3})) == 16
    assert n_used(server.run(None, "evaluate", job=fit["id"])) == 16
    model = server.run(None, "kmeans", k=2, rows={"job": tree["id"], "cluster": 0})
    placed = server.run(server.upload(with_gaps(30, 3)), "predict", job=model["id"])
    assert "27 rows" in notes(placed)["rows_left_out"]


def test_a_later_job_with_other_gaps_is_checked(server, gappy):
    fit = server.run(gappy, "kmeans", k=2, columns=["x0", "x1"])
    reply = server.try_job(None, "kmeans", k=2, rows={"job": fit["id"], "cluster": 0}, columns=["x1", "x2"])
    assert "'x2'" in refusal(reply, "too_many_missing")
