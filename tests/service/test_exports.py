import io

import numpy as np
import pandas as pd
import pytest
from scipy.io import loadmat
from scipy.spatial.distance import pdist, squareform

from tests.service.helpers import MEASUREMENTS, as_csv, blobs, read_csv, refusal


def read_mat(server, job, name, **query):
    return loadmat(io.BytesIO(server.get(f"/v1/jobs/{job['id']}/arrays/{name}.mat", **query).content))[name]


def assert_every_format_holds(server, job, name, expected, **query):
    path = f"/v1/jobs/{job['id']}/arrays/{name}"
    stored = server.array(job, name, **query)
    np.testing.assert_allclose(stored, expected)
    assert server.get(f"{path}.json", **query).json() == stored.tolist()
    cells = [float(cell) for line in read_csv(server.get(f"{path}.csv", **query)) for cell in line]
    assert cells == stored.ravel().tolist()
    np.testing.assert_array_equal(
        read_mat(server, job, name, **query).reshape(stored.shape), stored, strict=True
    )


@pytest.mark.parametrize("n", [1, 2, 1100])
def test_distances_condensed_and_square(server, n):
    job, expected = server.run(server.upload(blobs(n)), "distances"), pdist(blobs(n))
    assert job["arrays"]["distances"] == {"shape": [len(expected)], "dtype": "float64"}
    assert_every_format_holds(server, job, "distances", expected)
    assert_every_format_holds(server, job, "distances", squareform(expected), form="square")


def test_a_stack_of_matrices(server, points):
    job = server.run(points, "gmm", k=1, regularization=0)
    assert_every_format_holds(server, job, "covariances", [np.cov(blobs().T, ddof=0)])
    path = f"/v1/jobs/{job['id']}/arrays"
    assert "'labels'" in refusal(server.http.get(f"{path}/linkage.npy"), "array_not_found", 404)
    assert refusal(server.http.get(f"{path}/labels.npy?form=square"), "invalid_form")
    assert refusal(server.http.get(f"{path}/labels.pdf"), "invalid_request")


def test_the_table_and_the_clusters_agree_with_pandas(server, penguins, penguins_csv):
    job = server.run(penguins, "kmeans", k=3, columns=MEASUREMENTS, standardize="zscore")
    table = pd.read_csv(io.StringIO(server.get(f"/v1/jobs/{job['id']}/table.csv").text))
    pd.testing.assert_frame_equal(table.drop(columns="cluster"), pd.read_csv(io.StringIO(penguins_csv)))
    np.testing.assert_array_equal(table["cluster"].fillna(-2), server.array(job, "labels"))

    clusters = server.get(f"/v1/jobs/{job['id']}/clusters", members=5).json()["items"]
    for found, (number, rows) in zip(clusters, table.groupby("cluster"), strict=True):
        assert (found["cluster"], found["size"], found["members"]) == (
            number,
            len(rows),
            list(rows.index[:5]),
        )
        assert found["profile"] == pytest.approx(rows[MEASUREMENTS].mean().to_dict())


def test_text_that_looks_like_a_formula_stays_text(server):
    names = ["=1+1", "<script>", "$x$", "中国", "@SUM(A1)", "-2+3", 'say "a,b"\nc', "a;=1"]
    dataset = server.upload(
        as_csv(["name", "=x", "cluster"], [[name, -i, 9] for i, name in enumerate(names)])
    )
    job = server.run(dataset, "kmeans", k=1, init={"rows": ["中国"]})
    lines = read_csv(server.get(f"/v1/jobs/{job['id']}/table.csv"))
    assert lines[0] == ["name", "'=x", "cluster_uploaded", "cluster"]
    assert [line[0] for line in lines[1:]] == [f"'{name}" if name[0] in "=@-" else name for name in names]
    assert lines[2][1:] == ["-1", "9", "0"]
    assert server.get(f"/v1/jobs/{job['id']}/clusters").json()["items"][0]["members"] == names
