"""The notes and models of DBSCAN, and the centre linkages on a dataset of distances."""

import numpy as np
import pytest
from scipy.cluster import hierarchy

from tests.service.helpers import blobs, notes

FOUR_DISTANCES = ",a,b,c,d\na,0,1,5,7\nb,1,0,4,6\nc,5,4,0,2\nd,7,6,2,0\n"


@pytest.mark.parametrize("method", ["ward", "centroid", "median", None])
def test_centre_linkages_take_distances_with_a_note(server, method):
    job = server.run(server.upload(FOUR_DISTANCES, kind="distances"), "hierarchical", linkage=method)
    expected = hierarchy.linkage([1, 5, 7, 4, 6, 2], method or "average")
    np.testing.assert_allclose(server.array(job, "linkage"), expected)
    assert ("assumes Euclidean" in notes(job).get("assumes_euclidean", "")) == bool(method)


def test_a_suggested_eps_says_when_it_found_no_gap(server):
    one_gaussian = server.upload(np.random.default_rng(0).normal(size=(300, 2)))
    assert "No clear gap" in notes(server.run(one_gaussian, "dbscan"))["uncertain_eps"]
    assert "uncertain_eps" not in notes(server.run(one_gaussian, "dbscan", eps=0.5))
    job = server.run(server.upload(blobs(300)), "dbscan")
    assert len(set(server.array(job, "labels").tolist()) - {-1}) == 3
    assert "uncertain_eps" not in notes(job)


def test_a_tied_border_row_is_predicted_as_it_was_fitted(server):
    dataset = server.upload(np.array([[4.0, 4, 3, 2, 0, -2, -3, -4, -4]]).T)
    job = server.run(dataset, "dbscan", eps=2, min_samples=4)
    for either in job, server.run(dataset, "predict", job=job["id"]):
        assert server.array(either, "labels").tolist() == [1] * 4 + [0] * 5
