"""Writes a data directory as a release leaves it when killed, with what that release answered about it.

In a `git archive` of the release: `PYTHONPATH=. python PATH/TO/make.py VERSION.tar.gz`
The archive of 0.1.0 has only what `fill` writes, as that release had no users.
"""

import json
import signal
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from scipy.spatial.distance import pdist

from tests.service.accounts.people import acting_with, new_user, path_of, share
from tests.service.helpers import as_csv, blobs, cancel, start_endless
from tests.service.server import Server

FITS = {
    "kmeans": {"k": 3, "standardize": "zscore"},
    "gmm": {"k": 3, "probabilities": True},
    "kmedoids": {"k": 3, "metric": "gower"},
    "dbscan": {"eps": 3},
    "hdbscan": {},
    "hierarchical": {"cut": {"k": 3}},
    "diana": {"cut": {"k": 3}},
    "knn": {"class_column": "group"},
    "svm": {"class_column": "group"},
    "lvq": {"class_column": "group"},
    "evaluate": {"label_column": "group"},
}
# Every algorithm that predicts, with its defaults.
MODELS = {
    "kmeans": {"algorithm": "kmeans", "k": 3},
    "gmm": {"algorithm": "gmm", "k": 3},
    "kmedoids": {"algorithm": "kmedoids", "k": 3},
    "dbscan": {"algorithm": "dbscan"},
    "lvq": {"algorithm": "lvq", "class_column": "group"},
    "knn": {"algorithm": "knn", "class_column": "group"},
    "svm rbf": {"algorithm": "svm", "class_column": "group"},
    "svm poly": {"algorithm": "svm", "class_column": "group", "kernel": "poly"},
}
OFFSETS = np.array([30, -20, 0])


def fit_models(user):
    """The new rows lie between the groups too, so that a moved boundary changes a prediction."""
    rows = [[*values.round(3), "abc"[i % 3]] for i, values in enumerate(blobs(60) + OFFSETS)]
    known = user.upload(as_csv(["x", "y", "z", "group"], rows))
    between = np.random.default_rng(1).uniform(8, 18, (120, 3))
    new = user.upload(as_csv(["x", "y", "z"], (np.vstack([between, blobs(30, seed=2)]) + OFFSETS).round(3)))
    fits = {name: user.run(known, **spec) for name, spec in MODELS.items()}
    predictions = {}
    for name, fit in fits.items():
        spec = {
            "dataset": new["id"],
            "algorithm": "predict",
            "job": fit["id"],
            "probabilities": name == "gmm",
        }
        job = user.run(None, **spec)
        arrays = {array: user.array(job, array).tolist() for array in job["arrays"]}
        predictions[name] = {"spec": spec, "arrays": arrays}
    return known, fits, predictions


def fill_accounts(server):
    owner, reader = new_user(server, "owner", max_jobs=50), new_user(server, "reader")
    disabled = new_user(server, "disabled", disabled=True)
    issued = server.http.post(f"/v1/users/{owner.name}/tokens", json={"name": "laptop"}).json()
    dataset, fits, predictions = fit_models(acting_with(server, issued["token"]))
    for record in (dataset, fits["kmeans"]):
        share(owner, record, reader)
    sparse = owner.upload(
        as_csv(["x", "y"], [[x, y if i < 6 else ""] for i, (x, y, _) in enumerate(blobs(30))])
    )
    owned = [*map(path_of, [dataset, *fits.values()]), f"{path_of(dataset)}/shares"]
    shared = ["/v1/datasets?shared=true", "/v1/jobs?shared=true", f"{path_of(dataset)}/rows"]
    return {
        "tokens": {"owner": owner.token, "laptop": issued["token"], "reader": reader.token},
        "disabled_token": disabled.token,
        "seen_by": {
            name: {path: user.http.get(path).raise_for_status().json() for path in paths}
            for name, user, paths in (
                ("owner", owner, owned),
                ("laptop", owner, owned[:1]),
                ("reader", reader, shared),
            )
        },
        "predictions": predictions,
        "tree_of_few_rows": owner.run(sparse, "hierarchical", cut={"k": 2})["id"],
    }


def fill(server):
    rows = [[f"row {i}", *values.round(3), "abc"[i % 3]] for i, values in enumerate(blobs(30))]
    rows[4][2] = ""
    table = server.upload(as_csv(["name", "x", "y", "z", "group"], rows))
    array = server.upload(blobs(12).astype(np.float32))
    distances = server.upload(pdist(blobs(9)), kind="distances")
    finished = {name: server.run(table, name, **fields) for name, fields in FITS.items()}
    finished["distances"] = server.run(array, "distances")
    finished["tree of distances"] = server.run(distances, "hierarchical", cut={"k": 3})
    later = {
        name: {"dataset": table["id"], "algorithm": "predict", "job": finished[name]["id"]}
        for name in ("kmeans", "gmm", "kmedoids", "knn", "svm", "lvq")
    }
    later["cut"] = {"algorithm": "cut", "job": finished["hierarchical"]["id"], "cut": {"k": 2}}
    finished |= {f"later {name}": server.run(None, **spec) for name, spec in later.items()}
    answers = {}
    for path in (f"/v1/datasets/{dataset['id']}" for dataset in (table, array, distances)):
        answers[path] = server.get(path).json()
    answers[f"/v1/datasets/{table['id']}/rows"] = server.get(f"/v1/datasets/{table['id']}/rows").json()
    for job in finished.values():
        answers[path := f"/v1/jobs/{job['id']}"] = job
        answers |= {(file := f"{path}/arrays/{name}.json"): server.get(file).json() for name in job["arrays"]}
        if "labels" in job["arrays"]:
            answers[f"{path}/table.csv"] = server.get(f"{path}/table.csv").text

    endless, cancelled = start_endless(server, table), server.submit(table, "gmm", k=3, max_iter=10**9)
    answers[f"/v1/jobs/{cancelled['id']}"] = cancel(server, cancelled)
    server.run(table, "kmeans", k=2)  # Starts the helper, so that it can be stopped with the rest.
    for process in server.processes()[1:]:
        if "spawn_main" in " ".join(process.cmdline()):
            process.suspend()
    twins = {server.submit(table, name, **FITS[name])["id"]: finished[name] for name in FITS}
    twins |= {server.submit(None, **spec)["id"]: finished[f"later {name}"] for name, spec in later.items()}
    return {
        "answers": answers,
        "endless": endless,
        "unfinished": {key: job["id"] for key, job in twins.items()},
    }


def worth_keeping(member):
    return (
        None if member.name.startswith(("data/staging/", "data/cluster.pem", "data/server.url")) else member
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, tarfile.open(sys.argv[1], "w:gz") as archive:
        with Server(folder := Path(name), "--device", "cpu") as server:
            (folder / "expected.json").write_text(json.dumps(fill_accounts(server) | fill(server)))
            server.stop(signal.SIGKILL)
        for entry in ("data", "expected.json"):
            archive.add(folder / entry, entry, filter=worth_keeping)
