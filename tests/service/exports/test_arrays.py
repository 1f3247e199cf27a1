import io

import numpy as np
import pytest
from scipy.io import loadmat
from scipy.spatial.distance import cdist, pdist, squareform

from gpu_kernels import InputError
from service.exports import matlab
from tests.service.helpers import blobs, read_csv, refusal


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


def test_a_rectangle_of_several_blocks_keeps_its_layout_in_matlab(server):
    left, right = (blobs(n, seed=n).astype(np.float32) for n in (801, 703))
    job = server.run(server.upload(left), "distances", against=server.upload(right)["id"])
    found = read_mat(server, job, "distances")
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, cdist(left, right), rtol=1e-5)


def test_matlab_gets_column_vectors_and_logicals(server, points):
    job = server.run(points, "dbscan", eps=1.0)
    reply = server.get(f"/v1/jobs/{job['id']}/arrays/core.mat")
    core = loadmat(io.BytesIO(reply.content), mat_dtype=True)["core"]
    np.testing.assert_array_equal(core, server.array(job, "core")[:, None], strict=True)
    assert 0 < core.sum() < len(core)


def test_a_row_left_out_keeps_its_line_in_csv(server):
    job = server.run(server.upload("x,g\n0,a\n2,a\nNA,b\n12,b\n"), "evaluate", label_column="g")
    found = np.loadtxt(io.StringIO(server.get(f"/v1/jobs/{job['id']}/arrays/silhouette.csv").text))
    np.testing.assert_allclose(found, [5 / 6, 0.8, np.nan, 0])


def test_matlab_is_refused_past_two_gigabytes():
    matlab.require_fit((23_000, 23_000), "float32")
    with pytest.raises(InputError, match=r"2 GB.*\.npy"):
        matlab.require_fit((23_200, 23_200), "float32")
