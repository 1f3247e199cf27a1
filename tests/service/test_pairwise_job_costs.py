"""The estimates of the jobs on pairwise distances, against what those jobs take when run in process."""

import tracemalloc
import uuid

import numpy as np
import pytest

from gpu_kernels import open_cpu
from gpu_kernels.common import no_progress
from service.analyses import load_spec
from service.analyses.sources import Parent, Sources
from service.datasets.ingest import numbered_features
from service.datasets.storage import FEATURES
from service.datasets.stored import INCOMPLETE, StoredDataset
from service.jobs.admission import Capacity, admit
from service.workers.common.messages import Attempt
from service.workers.worker.cache import ResidentCache
from service.workers.worker.execute import execute

pytestmark = pytest.mark.slow

UNCOUNTED = 4 << 20  # blocks in flight, whatever the table's size
ALLOWANCE = 32 << 20  # what only some data needs, such as an SVM's largest block
FILE_HEADERS = 4 << 10
THREADS = 2
CAPACITY = Capacity({"cpu": 1 << 50, "gpu": None}, [], {}, False, THREADS, [])
CLASSES = {"class_column": "class"}


@pytest.fixture(autouse=True)
def known_cores(monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: THREADS)


def stored(tmp_path, shape, dtype, *, has_classes=False):
    """Five groups that overlap a little."""
    (folder := tmp_path / uuid.uuid4().hex).mkdir()
    rng, classes = np.random.default_rng(0), np.arange(shape[0]) % 5
    rows = (rng.normal(size=(5, shape[1]))[classes] * 8 / shape[1] ** 0.5 + rng.normal(size=shape)).astype(
        dtype
    )
    columns = numbered_features(shape[1])
    if has_classes:
        rows[:, -1], columns[-1]["name"] = classes, "class"
    np.save(folder / FEATURES, rows)
    np.save(folder / INCOMPLETE, np.arange(0))
    return StoredDataset("ds_0", folder, len(rows), dtype, True, columns)


def admitted(tmp_path, shape, dtype, algorithm, then=None, **fields):
    """The job, or else the one in `then`, which builds on it."""
    dataset = stored(tmp_path, shape, dtype, has_classes="class" in fields.values())
    job = admit(
        load_spec({"algorithm": algorithm, "dataset": dataset.id, **fields}), Sources(dataset), CAPACITY
    )
    if then is None:
        return job
    folder, success = run(tmp_path, job)
    parent = Parent("job_0", job.plan.spec, success.model, folder)
    return admit(load_spec({"job": parent.id, **then}), Sources(dataset, parent=parent), CAPACITY)


def run(tmp_path, job):
    attempt = Attempt("key", job.plan, tmp_path / uuid.uuid4().hex)
    return attempt.folder, execute(attempt, open_cpu(THREADS), ResidentCache(0), no_progress)


def peak_and_disk(tmp_path, job):
    run(tmp_path, job)  # Compiling is not the job's memory.
    tracemalloc.start()
    try:
        folder, _ = run(tmp_path, job)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    return peak, sum(stat.st_size for path in folder.iterdir() if (stat := path.stat()).st_nlink == 1)


TALL, NARROW, WIDE, FEW_ROWS = (100_000, 3), (6_000, 40), (1_000, 2_000), (40, 20_000)
PREDICT = {"algorithm": "predict"}
JOBS = {
    "dbscan": ({"algorithm": "dbscan", "eps": 0.3}, [TALL, NARROW, WIDE]),
    "suggested eps": ({"algorithm": "dbscan"}, [TALL, WIDE]),
    "hdbscan": ({"algorithm": "hdbscan"}, [TALL, NARROW, WIDE, FEW_ROWS]),
    "single": ({"algorithm": "hierarchical", "linkage": "single"}, [TALL, NARROW, WIDE]),
    "ward": ({"algorithm": "hierarchical", "cut": {"k": 3}}, [(15_000, 3), WIDE, FEW_ROWS]),
    "ward on columns": ({"algorithm": "hierarchical", "transpose": True}, [(20_000, 100)]),
    "average": ({"algorithm": "hierarchical", "linkage": "average"}, [(3_000, 10), WIDE]),
    "diana": ({"algorithm": "diana"}, [(3_000, 10), FEW_ROWS]),
    "knn": ({"algorithm": "knn", **CLASSES}, [TALL, NARROW, WIDE]),
    "knn with a large k": ({"algorithm": "knn", "k": 300, **CLASSES}, [(6_000, 4)]),
    "svm": ({"algorithm": "svm", **CLASSES}, [(150, 5), (20_000, 4), WIDE]),
    "linear svm": ({"algorithm": "svm", "kernel": "linear", **CLASSES}, [NARROW, WIDE]),
    "distances": ({"algorithm": "distances"}, [(1_000, 10), WIDE, FEW_ROWS]),
    "evaluate": ({"algorithm": "evaluate", "label_column": "class"}, [(20_000, 4), WIDE]),
    "cut": ({"algorithm": "clusterdata", "cutoff": 2, "then": {"algorithm": "cut", "cut": {"k": 4}}}, [TALL]),
    "predict by dbscan": ({"algorithm": "dbscan", "then": PREDICT}, [TALL, WIDE]),
    "predict by knn": ({"algorithm": "knn", "then": PREDICT, **CLASSES}, [TALL, WIDE]),
    "predict by svm": ({"algorithm": "svm", "then": PREDICT, **CLASSES}, [(20_000, 4), WIDE]),
}
VARIANTS = [("float32", "euclidean"), ("float64", "euclidean"), ("float32", "seuclidean")]


@pytest.mark.parametrize(
    ("name", "shape", "dtype", "metric"),
    [
        (name, shape, dtype, metric)
        for name, (_, shapes) in JOBS.items()
        for shape in shapes
        for dtype, metric in VARIANTS
        if metric == "euclidean" or (shape == WIDE and "svm" not in name)
    ],
    ids=str,
)
def test_the_estimates_bound_memory_and_disk(tmp_path, name, shape, dtype, metric):
    job = admitted(tmp_path, shape, dtype, metric=metric, **JOBS[name][0])
    peak, disk = peak_and_disk(tmp_path, job)
    assert peak - UNCOUNTED <= job.estimate["memory_bytes"] <= 2 * peak + ALLOWANCE
    assert disk - FILE_HEADERS <= job.estimate["disk_bytes"]


@pytest.mark.parametrize("algorithm", ["dbscan", "hdbscan", "hierarchical", "diana", "distances"])
def test_the_disk_estimate_covers_a_transposed_job(tmp_path, algorithm):
    job = admitted(tmp_path, (20_000, 8), "float32", algorithm, transpose=True)
    assert peak_and_disk(tmp_path, job)[1] - FILE_HEADERS <= job.estimate["disk_bytes"]


@pytest.mark.parametrize(
    ("shape", "fields", "least", "most"),
    [
        ((150, 5), {"algorithm": "svm", **CLASSES}, 0, 1),
        ((100_000, 5), {"algorithm": "dbscan", "eps": 0.3}, 0, 1),
        ((50_000, 3), {"algorithm": "knn", "k": 45_000, **CLASSES}, 120, np.inf),
    ],
)
def test_the_time_follows_the_route(tmp_path, shape, fields, least, most):
    job = admitted(tmp_path, shape, "float32", **fields)
    assert least < job.plan.spec.cost(job.selection, job.plan.sources).seconds < most
