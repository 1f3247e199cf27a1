"""Large jobs from submit to result, and what their options add."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.preprocessing import StandardScaler

from benchmarks.data import Table, overlapping_clusters, pixels
from benchmarks.service.bench import (
    BAND_ROWS,
    MB,
    best,
    delete,
    duration,
    measure,
    report,
    timed,
    upload,
    wait_until_idle,
    write_array,
)

_KMEANS_SHAPES = (  # a table, and k
    (Table(1_000_003, 7), 16),
    (Table(2_000_000, 3, "float32"), 10),
    (Table(200_000, 32), 64),
    (Table(300_007, 100, "float32"), 20),
    (Table(50_021, 384, "float32"), 100),
    (Table(100_000, 2, source="lattice"), 100),
    (pixels(), 64),
)
# The least that a job can do, so that what its other fields add shows.
_ONE_STEP = {"k": 2, "init": "sample", "max_iter": 1, "scores": False}
_PREPARATIONS = {
    "none": {},
    "`standardize: zscore`": {"standardize": "zscore"},
    "`standardize: mean_abs_dev`": {"standardize": "mean_abs_dev"},
    "`standardize: range`": {"standardize": "range"},
    "`zscore` of each row": {"standardize": "zscore", "standardize_axis": "rows"},
    "`arcsinh`, then `zscore`": {"transform": {"arcsinh": 5}, "standardize": "zscore"},
    "half of the `columns`": {"columns": [f"x{place}" for place in range(0, 10, 2)]},
    "`metric: correlation`": {"metric": "correlation"},
}


def beside_scikit_learn(bench):
    """Default settings on both sides. Each draws its own start, so the iterations differ."""
    _fit_peer(overlapping_clusters(10_000, 8, 8), 8, "zscore")  # Its first call starts its threads.
    for table, k in _KMEANS_SHAPES:
        rows = table.rows(k)
        with bench.dataset(rows) as dataset:
            for standardize in ("none", "zscore"):
                seconds, peer = timed(lambda: _fit_peer(rows, k, standardize))  # noqa: B023
                for turn in ("first job", "repeat"):
                    run = bench.job(dataset, "kmeans", k=k, standardize=standardize)
                    ours = run.value["result"]
                    details = (
                        f"**{seconds / run.seconds:.1f}x** scikit-learn's {duration(seconds)}; objective "
                        f"{ours['objective']:.5g} in {ours['n_iter']} steps, "
                        f"theirs {peer.inertia_:.5g} in {peer.n_iter_}"
                    )
                    work = f"k-means {table}, k={k}"
                    report(f"{work}{', zscore' * (standardize != 'none')}, {turn}", run, details, "2x")


def _fit_peer(rows, k, standardize):
    scaled = rows if standardize == "none" else StandardScaler().fit_transform(rows)
    return KMeans(k, random_state=0).fit(scaled)


def preparation(bench):
    """Each is a first job, as a repeat finds its rows prepared."""
    gappy = bench.large_rows.copy()
    gappy[np.random.default_rng(0).random(gappy.shape) < 0.01] = np.nan
    fillings = {f"`missing: {way}`, 1% gaps": {"missing": way} for way in ("drop", "mean", "median")}
    wide = overlapping_clusters(50_000, 500, 8, "float32")
    for shape, rows, cases in (
        ("1M×10", bench.large_rows, _PREPARATIONS),
        ("1M×10", gappy, fillings),
        (
            "50k×500 float32",
            wide,
            dict(list(_PREPARATIONS.items())[:2]) | {"`transpose`": {"transpose": True}},
        ),
    ):
        with bench.dataset(rows) as dataset:
            for name, fields in cases.items():
                run = bench.job(dataset, "kmeans", **_ONE_STEP, **fields)
                report(f"One k-means step on {shape}, prepared by {name}", run)


def scores(bench):
    for algorithm, shape, fields in (
        ("kmeans", (1_000_000, 10), {"k": 8, "max_iter": 3}),
        ("kmeans", (20_000, 768), {"k": 8, "max_iter": 3}),
        ("hierarchical", (10_000, 10), {"linkage": "ward", "cut": {"k": 8}}),
        ("hierarchical", (200_000, 3), {"linkage": "single", "cut": {"k": 8}}),
    ):
        with bench.dataset(overlapping_clusters(*shape, 8)) as dataset:
            bare, scored = (
                best(bench.job(dataset, algorithm, scores=wanted, **fields) for _ in range(2))
                for wanted in (False, True)
            )
        work = f"{fields.get('linkage', algorithm)} {shape[0]:,}×{shape[1]} with its default scores"
        report(work, scored, f"{duration(bare.seconds)} without")


def sweep(bench):
    ks = list(range(2, 13))
    for shape in ((5_000, 50), (200_000, 16)):
        with bench.dataset(overlapping_clusters(*shape, 8)) as dataset:
            fits = sum(bench.job(dataset, "kmeans", k=k, scores=False).seconds for k in ks)
            run = bench.job(dataset, "kmeans", k=ks)
        work = f"A sweep of k-means over k=2…12, {shape[0]:,}×{shape[1]}"
        report(work, run, f"{duration(fits)} for its fits as unscored jobs")


def shards(bench):
    """The two workers divide the cores, so this shows what sharding costs, not what it gains."""
    fields = {"k": 16, "max_iter": 20, "tol": 0, "device": "cpu"}
    whole = best(bench.job(bench.large_table, "kmeans", **fields) for _ in range(2))
    with bench.new_server("shards", "--workers", "2") as server:
        dataset = upload(server, bench.large_npy)
        wait_until_idle(server)
        run = best(measure(server, server.run, dataset, "kmeans", shards=2, **fields) for _ in range(2))
    details = f"{duration(whole.seconds)} on one worker with all the cores"
    report("k-means 1M×10, k=16, 20 steps, in 2 shards", run, details)


def embeddings(bench):
    """A table as large as labs bring, from a file on the server's disk."""
    (folder := bench.folder / "granted").mkdir()
    server, path = bench.server, folder / "embeddings.npy"
    write_array(path, 2_000_000, overlapping_clusters(BAND_ROWS, 768, 64, "float16"))
    limit = f"{3 * path.stat().st_size / MB + 500:,.0f} MB"
    server.http.post("/v1/grants", json={"user": "admin", "path": str(folder)}).raise_for_status()
    run = measure(server, server.http.post, "/v1/datasets/import", json={"path": str(path)})
    report("Import 2M×768 float16", run, target="flat memory")
    path.unlink()
    dataset = run.value.raise_for_status().json()
    for metric in ("sqeuclidean", "cosine"):
        run = bench.job(dataset, "kmeans", k=64, max_iter=5, metric=metric)
        report(f"k-means 2M×768 float16, {metric}, k=64, 5 steps", run, target=limit)
    delete(server, dataset)
