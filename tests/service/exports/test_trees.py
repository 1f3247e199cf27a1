import sys

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

from tests.service.exports.readers import AWKWARD_NAMES, download, read_newick
from tests.service.helpers import as_csv, blobs, refusal

VALUES = blobs(40)
NAMES = [*AWKWARD_NAMES, "a_b", "a b c", *(f"r{row}" for row in range(40))][:40]


@pytest.fixture(scope="module")
def tree(server):
    """Row 0 is left out, so that the tree's numbers are not the dataset's."""
    rows = [["gap", "", 1, 1], *([name, *row] for name, row in zip(NAMES, VALUES, strict=True))]
    return server.run(server.upload(as_csv(["name", *"xyz"], rows)), "hierarchical", linkage="average")


@pytest.mark.parametrize(("leaves", "shown"), [(None, 30), (2, 2), (8, 8), (0, 40), (10**30, 40)])
def test_the_drawing_is_scipys(server, tree, leaves, shown):
    found = download(server, tree, "dendrogram", **({} if leaves is None else {"leaves": leaves})).json()
    linkage = hierarchy.linkage(VALUES, "average")
    expected = hierarchy.dendrogram(linkage, shown, "lastp", no_plot=True)
    assert found["leaf_nodes"] == expected["leaves"]
    assert found["leaf_names"] == [NAMES[node] if node < 40 else None for node in expected["leaves"]]
    corners = np.hstack([(np.array(expected["icoord"]) - 5) / 10, expected["dcoord"]])
    np.testing.assert_allclose(np.hstack([found["x"], found["y"]]), corners[corners[:, 5].argsort()])

    assert found["rows"] == list(range(1, 41))
    nodes = hierarchy.to_tree(linkage, rd=True)[1]
    for leaf, (node, size) in enumerate(zip(found["leaf_nodes"], found["leaf_sizes"], strict=True)):
        rows = np.flatnonzero(np.equal(found["leaf_of_row"], leaf)).tolist()
        assert (rows, size) == (sorted(nodes[node].pre_order()), len(rows))


def test_a_cut_shows_its_tree_with_its_own_clusters(server, tree):
    cut = server.run(None, "cut", job=tree["id"], cut={"k": 3})
    labels = server.array(cut, "labels")[1:]
    found, uncut = (download(server, job, "dendrogram", leaves=8).json() for job in (cut, tree))
    assert found | {"leaf_clusters": [None] * 8} == uncut
    assert np.take(found["leaf_clusters"], found["leaf_of_row"]).tolist() == labels.tolist()
    assert download(server, cut, "dendrogram", leaves=2).json()["leaf_clusters"].count(None) == 1
    assert download(server, cut, "tree.newick").text == download(server, tree, "tree.newick").text


def test_newick_keeps_names_and_heights(server, tree):
    parsed = read_newick(server, tree)
    taxa = {taxon.label: taxon for taxon in parsed.taxon_namespace}
    assert sorted(taxa) == sorted(NAMES)
    path_length = parsed.phylogenetic_distance_matrix()
    found = [[path_length(taxa[one], taxa[other]) / 2 for other in NAMES] for one in NAMES]
    np.testing.assert_allclose(found, squareform(hierarchy.cophenet(hierarchy.linkage(VALUES, "average"))))


def test_a_chain_of_5000(server):
    job = server.run(server.upload(np.arange(5000.0) ** 2), "hierarchical", linkage="single", scores=False)
    assert sorted(download(server, job, "dendrogram", leaves=0).json()["leaf_names"]) == list(range(5000))
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(20_000)  # The parser recurses.
    try:
        leaves = {int(leaf.taxon.label): leaf for leaf in read_newick(server, job).leaf_node_iter()}
    finally:
        sys.setrecursionlimit(limit)
    assert [leaves[row].edge_length for row in range(1, 5000)] == list(range(1, 9999, 2))
    assert len(list(leaves[0].ancestor_iter())) == 4999


def test_a_tree_of_centres_still_places_the_rows(server, points):
    parent = server.run(points, "kmeans", k=6, rows=list(range(1, 90)))
    job = server.run(points, "hierarchical", centers_of=parent["id"], cut={"k": 3})
    found = download(server, job, "dendrogram").json()
    assert found["rows"] == list(range(1, 90))
    names = [f"cluster {label}" for label in server.array(parent, "labels")[1:]]
    assert np.take(found["leaf_names"], found["leaf_of_row"]).tolist() == names
    assert found["leaf_sizes"] == [names.count(name) for name in found["leaf_names"]]
    assert {taxon.label for taxon in read_newick(server, job).taxon_namespace} == set(names)

    assert server.http.delete(f"/v1/jobs/{parent['id']}").status_code == 204
    assert download(server, job, "dendrogram").json() == found


def test_trees_of_columns_and_of_given_distances(server):
    values = np.array([[0, 9, 1], [0, 9, 1.0]])
    transposed = server.run(server.upload(values), "hierarchical", transpose=True, linkage="single")
    assert download(server, transposed, "dendrogram").json()["leaf_names"] == ["x1", "x0", "x2"]
    given = server.run(
        server.upload(pdist(values.T[:, :1]), kind="distances"), "hierarchical", linkage="single"
    )
    assert download(server, given, "tree.newick").text == "(1:8,(0:1,2:1):7);\n"


def test_refusals(server, points, tree):
    job = server.run(points, "kmeans", k=2)
    assert "hierarchical" in refusal(server.http.get(f"/v1/jobs/{job['id']}/dendrogram"), "no_tree", 404)
    assert refusal(server.http.get(f"/v1/jobs/{tree['id']}/dendrogram?leaves=-1"), "invalid_request")
