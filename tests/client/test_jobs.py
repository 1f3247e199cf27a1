import pickle
import subprocess
import sys
import warnings
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score

import julei
from julei.downloads import PlotKind
from julei.uploads import ReadOptions
from service.datasets import schemas
from service.plots.schemas import Kind
from tests.service.helpers import ENDLESS, blobs, same_partition


def test_kmeans_agrees_with_scikit_learn_given_numpy_options(client):
    rows, new = blobs(), blobs(seed=1)
    peer = KMeans(3, init=rows[:3], tol=0).fit(rows)
    job = client.run(rows, "kmeans", k=np.int64(3), init=rows[:3], tol=np.float32(0), scores=np.True_)
    assert job.info["device"] == "cpu"
    np.testing.assert_array_equal(job.labels, peer.labels_)
    np.testing.assert_allclose(job.centers, peer.cluster_centers_)
    np.testing.assert_array_equal(job.predict(new), peer.predict(new))
    assert job.evaluate().result["silhouette"] == pytest.approx(silhouette_score(rows, peer.labels_))
    assert job.table()["cluster"].tolist() == peer.labels_.tolist()
    assert [cluster["size"] for cluster in job.clusters(limit=1)] == [30, 30, 30]
    job.labels[0] = 7  # Results are the user's to change.


def test_masks_ranges_and_jobs_serve_as_fields(client):
    rows = blobs()
    job = client.run(rows, "kmeans", k=range(2, 6), rows=np.arange(90) >= 9)
    assert job.result["k"] == 3
    assert (job.labels == -2).tolist() == [True] * 9 + [False] * 81
    assert job.table()["cluster"].isna().sum() == 9
    split = client.run(None, "kmeans", k=2, rows={"job": job, "cluster": np.int32(1)})
    np.testing.assert_array_equal(split.labels >= 0, job.labels == 1)
    with pytest.raises(ValueError, match="mask of 2 values"):
        client.run(rows, "kmeans", k=2, rows=[True, False])


def test_trees_and_distances_agree_with_scipy(client):
    rows = blobs()
    tree = client.run(rows, "hierarchical")
    np.testing.assert_allclose(tree.linkage[:, 2], linkage(rows, "ward")[:, 2])
    assert same_partition(tree.cut(5).labels, fcluster(linkage(rows, "ward"), 5, "maxclust"))
    assert same_partition(tree.cut(height=4).labels, fcluster(linkage(rows, "ward"), 4, "distance"))
    np.testing.assert_allclose(
        client.run(rows, "distances").array("distances", square=True), cdist(rows, rows)
    )
    rectangle = client.run(rows, "distances", against=rows[:4]).array("distances")
    np.testing.assert_allclose(rectangle, cdist(rows, rows[:4]))


def test_predictions_are_classes_and_their_notes_are_warnings(client, towns):
    job = client.run(towns, "knn", class_column="region")
    assert job.predictions.tolist() == towns["region"].tolist()
    new = towns[["c", "b", "a"]].head(3).copy()
    new.iloc[1, 0] = np.nan
    with pytest.warns(UserWarning, match="left out|Left out"):
        assert job.predict(new).tolist() == ["north", None, "west"]
    assert client.run(blobs(), "gmm", k=3).predict(blobs(6), probabilities=True).shape == (6, 3)


def test_rows_left_out_are_warned_of_once_at_the_callers_line(client):
    rows = blobs()
    rows[4, 1] = np.nan
    with pytest.warns(julei.RowsLeftOutWarning, match="row 4, in column 'x1'") as caught:
        job = client.run(rows, "kmeans", k=3)
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.warns(julei.RowsLeftOutWarning) as caught:
        assert job.predict(rows)[4] == job.labels[4] == client.job(job.id).labels[4] == -2
    assert len(caught) == 2  # For the prediction, and for the job that was fetched afresh.
    with warnings.catch_warnings(action="error"):
        client.run(rows, "kmeans", k=3, missing="mean")


def test_na_values_may_be_a_number_or_a_list(client):
    rows = np.array([[1, -9999], [2, 999], [3, 4]])
    assert client.upload(rows, na_values=-9999).columns[1]["missing"] == 1
    assert client.upload(rows, na_values=[-9999, "NA", 999]).columns[1]["missing"] == 2


def test_files_and_figures(client, towns):
    job = client.run("towns.csv", "hierarchical", cut={"k": 3})
    job.save("table.XLSX")
    job.save("tree.nwk")
    job.save("z.npy", array="linkage")
    assert pd.read_excel("table.XLSX", engine="calamine")["cluster"].tolist() == job.labels.tolist()
    assert "'town 89'" in Path("tree.nwk").read_text()
    np.testing.assert_array_equal(np.load("z.npy"), job.linkage)
    assert "data:image/png;base64,iVBOR" in job.plot("silhouette")._repr_html_()
    assert job.plot("dendrogram", "tree.svg", leaves=np.int64(0)).content == Path("tree.svg").read_bytes()
    assert "town 89" in Path("tree.svg").read_text()
    assert job.dataset.plot(color="region", image_format="pdf").content.startswith(b"%PDF")
    with pytest.raises(ValueError, match=r"must end in one of \.csv"):
        job.save("table.txt")


def test_submit_now_and_fetch_later(client):
    job = client.submit(blobs(), "gmm", **ENDLESS)
    again = julei.Client().job(job.id)
    with pytest.raises(TimeoutError, match="still"):
        again.wait(timeout=0.05)
    assert job in client.jobs()
    job.cancel()
    assert again.state == "cancelled"
    with pytest.raises(julei.JobError, match="cancelled"):
        _ = again.labels
    job.delete()
    assert job not in client.jobs()
    assert len(client.submit(blobs(), "kmeans", k=3).labels) == 90


def test_errors_carry_the_servers_message(client, server):
    refusal = server.try_job({"id": client.upload(blobs()).id}, "kmeans", k=91).json()
    with pytest.raises(julei.RequestError) as caught:
        client.run(blobs(), "kmeans", k=91)
    error = pickle.loads(pickle.dumps(caught.value))  # As from a pool of processes.
    assert (str(error), error.code, error.status) == (refusal["detail"], refusal["code"], 422)
    with pytest.raises(julei.JobError) as caught:
        client.run(blobs() * 1e150, "kmeans", k=3)
    assert str(caught.value) == client.job(caught.value.job_id).info["error"]["detail"]
    with pytest.raises(julei.RequestError, match="tol"):
        client.run(blobs(), "kmeans", k=3, tol=np.nan)
    with pytest.raises(julei.RequestError) as caught:
        client.job("../datasets")
    assert caught.value.status == 404


def test_sharing(client, server):
    token = client.request("POST", "/v1/users", json={"name": "stranger"})["token"]
    stranger, job = julei.Client(server.url, token), client.run(blobs(), "kmeans", k=3)
    job.share("stranger")
    assert job.shares() == ["stranger"]
    assert list(stranger.jobs(shared=True)) == [job]
    np.testing.assert_array_equal(stranger.job(job.id).labels, job.labels)
    job.unshare("stranger")
    with pytest.raises(julei.RequestError):
        stranger.job(job.id)


def test_a_notebook_shows_users_text_as_text(client, towns):
    job = client.run(towns.rename(columns={"a": "<script>"}), "kmeans", k=3, filename="<img src=x>")
    for html in (job._repr_html_(), job.dataset._repr_html_()):
        assert "&lt;script&gt;" in html
        assert "<script" not in html
        assert "<img" not in html


def test_a_long_wait_draws_a_bar_and_clears_it(client, capsys):
    client.progress = True
    job = client.submit(blobs(), "gmm", **ENDLESS)
    with pytest.raises(TimeoutError):
        job.wait(timeout=1.2)
    job.cancel()
    shown = capsys.readouterr()
    assert not shown.out
    assert "░" in shown.err
    assert shown.err.endswith(" \r")


@pytest.mark.usefixtures("configured")
def test_the_client_loads_nothing_of_the_server(towns):
    script = """
import sys, julei
assert not {"numpy", "httpx"} & set(sys.modules)
job = julei.Client().run([[0.0], [1], [9]], "kmeans", k=2)
job.labels, job.predict([[2.0]])
assert not {"pandas", "pyarrow"} & set(sys.modules)
job.table(), job._repr_html_()
from julei.cli import app
app(["run", "kmeans", "towns.csv", "--k", "3"], standalone_mode=False)
assert not {"fastapi", "dask", "distributed", "numba", "service", "gpu_kernels"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_clients_types_name_what_the_server_takes():
    assert set(ReadOptions.__annotations__) == set(schemas.ReadOptions.model_fields)
    assert set(get_args(PlotKind)) == set(get_args(Kind))


def test_rows_and_columns_may_be_chosen_as_in_numpy(client, towns):
    rows = blobs()
    job = client.run(rows, "distances", rows=slice(-10, None), columns=[2, 0])
    np.testing.assert_allclose(job.array("distances", square=True), cdist(*[rows[-10:, [2, 0]]] * 2))
    assert client.run(towns, "kmeans", k=2, columns="b").spec["columns"] == ["b"]
    with pytest.raises(ValueError, match="3 columns"):
        client.run(rows, "distances", columns=[3])


@pytest.mark.parametrize(
    ("algorithm", "fields", "advice"),
    [
        ("kmeans", {"n_clusters": 3}, "Use `k`"),
        ("kmeans", {"k": 2, "init": [0, 1]}, 'such as {"rows"'),
        ("hierarchical", {"k": 3}, '"cut": {"k": 3}'),
        ("hierarchical", {"cut": 3}, 'such as {"k": 3}'),
    ],
)
def test_another_librarys_habit_is_refused_with_the_way_to_say_it(client, algorithm, fields, advice):
    with pytest.raises(julei.RequestError) as refused:
        client.run(blobs(), algorithm, **fields)
    assert advice in refused.value.detail


def test_numbered_classes_among_the_features_get_a_note(client, towns):
    notes = client.upload(towns.assign(target=np.arange(90) % 3)).notes
    assert [note["code"] for note in notes] == ["label_like_column"]
