"""The seven linkages, DIANA and the cophenetic correlation, on every backend."""

import tracemalloc
from typing import get_args

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

from gpu_kernels import DistancesOptions, InputError, Matrix, Metric, distances, open_cpu
from gpu_kernels.algorithms.cophenetic import cophenetic
from gpu_kernels.algorithms.cuts import CountCut, cut_tree
from gpu_kernels.algorithms.dendrogram import dendrogram
from gpu_kernels.algorithms.diana import DianaOptions, diana
from gpu_kernels.algorithms.driver import Shape
from gpu_kernels.algorithms.linkage import (
    LinkageOptions,
    default_linkage,
    linkage,
)
from gpu_kernels.algorithms.tree import linkage_from_edges
from gpu_kernels.backends.cpu.hierarchy import centers, matrix
from gpu_kernels.interface.hierarchy import CENTER_LINKAGES, Linkage
from gpu_kernels.mixed import GowerEncoding
from gpu_kernels.precomputed import precomputed
from gpu_kernels.selftest.hierarchy import CHECKS
from tests.numerics.mixed_data import gower_case, precomputed_case
from tests.numerics.reference import blobs, distances_between, tolerance

LINKAGES = get_args(Linkage)
EUCLIDEAN = Metric()


def metric_case(name, dtype="float64", n=70):
    """Returns rows, metric and the square matrix."""
    if name == "gower":
        return gower_case(n)
    if name == "precomputed":
        return precomputed_case(n, dtype=dtype)
    rows = blobs(n, 6, 3, dtype=dtype)
    rows = rows.round() if name in ("hamming", "jaccard") else rows
    square = distances_between(rows, rows, name, 3)
    np.fill_diagonal(square, 0)
    return rows, Metric(name, 3), square


METRIC_CASES = [
    *((name, dtype) for name in ("euclidean", "cityblock", "chebychev") for dtype in ("float32", "float64")),
    *((name, "float64") for name in ("minkowski", "hamming", "jaccard", "cosine", "gower", "precomputed")),
]


def assert_same_tree(tree, expected, rtol):
    np.testing.assert_array_equal(tree[:, [0, 1, 3]], expected[:, [0, 1, 3]])
    np.testing.assert_allclose(tree[:, 2], expected[:, 2], rtol=rtol)


def assert_greedy(tree, square, method, rtol=1e-10):
    """Each link joins a closest pair, by Lance and Williams' updates. This allows any order among ties."""
    n = len(square)
    power = 2 if method in CENTER_LINKAGES else 1
    between, sizes = np.full((2 * n - 1, 2 * n - 1), np.nan), np.ones(2 * n - 1)
    between[:n, :n] = square**power + np.diag(np.full(n, np.nan))
    assert len(tree) == n - 1
    for node, (a, b, height, size) in enumerate(tree, n):
        a, b = int(a), int(b)
        to_a, to_b, gap, n_a, n_b = between[a], between[b], between[a, b], sizes[a], sizes[b]
        assert height**power == pytest.approx(gap, rel=rtol, abs=0)
        assert gap <= np.nanmin(between) * (1 + rtol)
        assert size == n_a + n_b
        between[node] = between[:, node] = {
            "single": np.minimum(to_a, to_b),
            "complete": np.maximum(to_a, to_b),
            "average": (n_a * to_a + n_b * to_b) / size,
            "weighted": (to_a + to_b) / 2,
            "centroid": (n_a * to_a + n_b * to_b - n_a * n_b * gap / size) / size,
            "median": (to_a + to_b) / 2 - gap / 4,
            "ward": ((n_a + sizes) * to_a + (n_b + sizes) * to_b - sizes * gap) / (size + sizes),
        }[method]
        between[[a, b]] = between[:, [a, b]] = np.nan
        sizes[node] = size


def textbook_diana(square):
    """Returns the height at which each pair is parted."""
    parted, pending = np.zeros_like(square), [list(range(len(square)))]
    while pending:
        stay = pending.pop()
        diameter, leave = square[np.ix_(stay, stay)].max(), []
        while len(stay) > 1:
            gains = square[np.ix_(stay, stay)].sum(axis=1) / (len(stay) - 1)
            gains -= square[np.ix_(stay, leave)].sum(axis=1) / max(len(leave), 1)
            if leave and gains.max() <= 0:
                break
            leave.append(stay.pop(gains.argmax()))
        parted[np.ix_(stay, leave)] = parted[np.ix_(leave, stay)] = diameter
        pending += [sorted(part) for part in (stay, leave) if len(part) > 1]
    return parted


@pytest.mark.parametrize("method", LINKAGES)
def test_linkage_matches_scipy(backend, method):
    rows = blobs(131, 5, 4, seed=LINKAGES.index(method))
    assert_same_tree(
        linkage(Matrix(rows, backend), LinkageOptions(method)), hierarchy.linkage(rows, method), 1e-12
    )


@pytest.mark.large
@pytest.mark.parametrize("method", LINKAGES)
@pytest.mark.parametrize(("n", "d"), [(2501, 1), (3001, 3), (2003, 77)])
def test_larger_linkage_matches_scipy(backend, method, n, d):
    rows = blobs(n, d, 7, spread=0.5)
    assert_same_tree(
        linkage(Matrix(rows, backend), LinkageOptions(method)), hierarchy.linkage(rows, method), 1e-9
    )


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("method", ["average", "ward"])
def test_narrow_rows(backend, method, dtype):
    rows = blobs(67, 35, 3, dtype=dtype)
    assert_greedy(
        linkage(Matrix(rows, backend), LinkageOptions(method)), squareform(pdist(rows)), method, 1e-5
    )


@pytest.mark.parametrize("method", LINKAGES)
def test_ties_and_copies_give_one_valid_tree_everywhere(backend, method):
    rows = np.random.default_rng(0).integers(-1, 2, size=(60, 3)) * 1.0
    tree = linkage(Matrix(rows, backend), LinkageOptions(method))
    assert_greedy(tree, squareform(pdist(rows)), method)
    assert_same_tree(tree, linkage(Matrix(rows, open_cpu(1)), LinkageOptions(method)), 1e-12)


@pytest.mark.parametrize("method", LINKAGES)
@pytest.mark.parametrize("seed", range(6))
def test_heavy_ties_give_a_valid_tree(method, seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(2 + seed, size=(90, 7 - seed)) * 1.0 if seed else np.eye(90)
    assert_greedy(linkage(Matrix(rows, open_cpu()), LinkageOptions(method)), squareform(pdist(rows)), method)


@pytest.mark.parametrize(
    ("method", "combine"), [("complete", np.maximum), ("weighted", lambda a, b: (a + b) / 2)]
)
def test_ties_go_to_the_lowest_rows(backend, method, combine):
    rows = np.random.default_rng(0).integers(4, size=(70, 3))
    between, merges = squareform(pdist(rows, "cityblock")) + np.diag(np.full(70, np.inf)), []
    for _ in range(69):
        a, b = divmod(between.argmin(), 70)
        merges.append((a, b, between[a, b]))
        between[a] = between[:, a] = combine(between[a], between[b])
        between[b] = between[:, b] = np.inf
    tree = linkage(Matrix(rows, backend), LinkageOptions(method, Metric("cityblock")))
    np.testing.assert_array_equal(tree, linkage_from_edges(*zip(*merges, strict=True)))


@pytest.mark.parametrize(("seed", "name"), [(413, "chebychev"), (508, "cityblock")])
def test_heights_tied_by_rounding_belong_to_the_tree_returned(backend, seed, name):
    rng = np.random.default_rng(seed)
    rows = rng.integers(0, 6, (rng.integers(4, 30), 3)) * 0.1
    tree = linkage(Matrix(rows, backend), LinkageOptions("weighted", Metric(name)))
    assert_greedy(tree, distances_between(rows, rows, name), "weighted")


def test_copies_at_zero_from_another_row_keep_their_place_in_the_tree(backend):
    table = [[0, np.nan], [0, 0], [0, 0], [1, 2], [4, 4]]
    encoding = GowerEncoding.fit(table, ["interval", "interval"])
    data = Matrix(encoding.encode(table), backend)
    tree = linkage(data, LinkageOptions("weighted", encoding.metric))
    assert_greedy(tree, squareform(distances(data, DistancesOptions(encoding.metric))), "weighted")


@pytest.mark.parametrize("method", ["average", "ward", "centroid"])
def test_distant_groups_keep_their_digits(backend, method):
    rows = blobs(66, 2, 2) + np.repeat([[1e9], [-1e9], [0]], 22, axis=0)
    rows[-1] = 1e30
    assert_same_tree(
        linkage(Matrix(rows, backend), LinkageOptions(method)), hierarchy.linkage(rows, method), 1e-12
    )


@pytest.mark.parametrize("scale", [2.0**-300, 2.0**300])
@pytest.mark.parametrize("method", ["average", "ward"])
def test_scale_changes_only_heights(method, scale):
    rows = blobs(200, 3, 3)
    tree = linkage(Matrix(rows * scale, open_cpu()), LinkageOptions(method))
    assert_same_tree(tree, hierarchy.linkage(rows, method) * [1, 1, scale, 1], 1e-12)


def test_a_matrix_that_merges_one_pair_a_round(backend):
    rows = 3 ** np.arange(70.0)[:, None]
    tree = linkage(Matrix(rows, backend), LinkageOptions("weighted"))
    assert_same_tree(tree, hierarchy.linkage(rows, "weighted"), 1e-12)


@pytest.mark.parametrize("method", ["average", "complete", "ward", "centroid", "median"])
@pytest.mark.parametrize("shape", ["star", "simplex", "chain", "grid", "copies"])
def test_no_input_takes_more_than_a_few_queries_a_row(monkeypatch, method, shape):
    n, counts = 500, []
    rows = {
        "star": np.diag(np.linspace(1, 9, n)),  # Every row's nearest is the one growing cluster.
        "simplex": np.eye(n),
        "chain": np.arange(n)[:, None] ** 2.0,
        "grid": np.indices((10, 10, 5)).reshape(3, n).T,
        "copies": np.arange(n)[:, None] % 3.0,
    }[shape]
    clusters = centers.CenterClusters if method in CENTER_LINKAGES else matrix.MatrixClusters
    advance = clusters.advance
    monkeypatch.setattr(clusters, "advance", lambda *given: counts.append(len(given[2])) or advance(*given))
    monkeypatch.setattr(clusters, "run_short_rounds", lambda *given: None)
    linkage(Matrix(rows, open_cpu()), LinkageOptions(method))
    assert 0 < sum(counts) < 12 * n


@pytest.mark.parametrize("method", LINKAGES[1:])
@pytest.mark.parametrize("seed", range(3))
def test_long_chains_match_scipy(method, seed):
    """Few pairs merge in a round, so the planner follows chains in place of full scans."""
    rng = np.random.default_rng(seed)
    line = np.cumsum(np.sort(rng.random((1 + 2 * seed, 1200 // (1 + 2 * seed))), axis=1) + 1, axis=1)
    rows = rng.permutation((line + 1e4 * rng.random((len(line), 1)) * len(line) ** 2).reshape(-1, 1))
    tree = linkage(Matrix(rows, open_cpu()), LinkageOptions(method))
    assert_same_tree(tree, hierarchy.linkage(rows, method), 1e-7)


@pytest.mark.parametrize("method", LINKAGES[1:])
def test_the_compiled_loop_makes_the_same_tree_as_single_rounds(monkeypatch, method):
    rows = np.indices((30, 25)).reshape(2, -1).T * 0.1
    tree = linkage(Matrix(rows, open_cpu(1)), LinkageOptions(method))
    for module in (centers, matrix):
        monkeypatch.setattr(module, "LOOP_NS", 0.0)
    np.testing.assert_array_equal(tree, linkage(Matrix(rows, open_cpu(3)), LinkageOptions(method)))


@pytest.mark.parametrize(("name", "dtype"), METRIC_CASES)
def test_every_metric_reaches_every_tree(backend, name, dtype):
    rows, metric, square = metric_case(name, dtype)
    data, rtol = Matrix(rows, backend), max(tolerance(rows), 1e-9)
    tree = linkage(data, LinkageOptions("average", metric))
    assert_greedy(tree, square, "average", rtol)
    expected = hierarchy.cophenet(tree, squareform(square, checks=False))[0]
    assert cophenetic(data, metric, tree) == (pytest.approx(expected, rel=rtol), len(rows))
    if name not in ("hamming", "jaccard"):  # Their ties leave a choice.
        parted = squareform(hierarchy.cophenet(diana(data, DianaOptions(metric)).linkage))
        np.testing.assert_allclose(parted, textbook_diana(square), rtol=rtol)


@pytest.mark.parametrize("name", ["seuclidean", "mahalanobis"])
def test_ward_takes_metrics_that_are_euclidean_once_transformed(name):
    rows = blobs(60, 3, 3)[[*range(60), 4, 4]]
    tree = linkage(Matrix(rows, open_cpu()), LinkageOptions(default_linkage(Metric(name)), Metric(name)))
    assert_greedy(tree, squareform(pdist(rows, name)), "ward")


@pytest.mark.parametrize("method", CENTER_LINKAGES)
@pytest.mark.parametrize("name", ["cityblock", "sqeuclidean", "cosine", "gower"])
def test_centres_need_a_euclidean_metric(method, name):
    assert default_linkage(Metric(name)) == "average"
    with pytest.raises(InputError, match=f"{name} metric.*euclidean, seuclidean or mahalanobis.*average"):
        LinkageOptions(method, Metric(name))


def test_ward_of_four_given_distances(backend):
    rows, metric = precomputed([1, 5, 7, 4, 6, 2])
    assert default_linkage(metric) == "average"
    np.testing.assert_allclose(
        linkage(Matrix(rows, backend), LinkageOptions("ward", metric))[:, 2], [1, 2, 5.5 * np.sqrt(2)]
    )


@pytest.mark.parametrize("method", CENTER_LINKAGES)
@pytest.mark.parametrize(
    ("name", "dtype", "scale"),
    [("euclidean", "float64", 1), ("cityblock", "float32", 1), ("canberra", "float64", 2.0**-700)],
)
def test_centre_linkages_of_a_given_matrix_match_scipy(backend, method, name, dtype, scale):
    given = pdist(blobs(90, 4, 3), name).astype(dtype)
    rows, metric = precomputed(given * scale)
    expected = hierarchy.linkage(given, method) * [1, 1, scale, 1]
    assert_same_tree(linkage(Matrix(rows, backend), LinkageOptions(method, metric)), expected, 1e-12)


@pytest.mark.parametrize("method", CENTER_LINKAGES)
@pytest.mark.parametrize("seed", range(6))
def test_a_given_matrix_with_ties_and_repeated_rows(method, seed):
    rng = np.random.default_rng(seed)
    square = squareform(pdist(rng.integers(4, size=(60, 3)), "cityblock" if seed % 2 else "euclidean"))
    (rows, metric), chosen = precomputed(square), rng.integers(60, size=70)
    tree = linkage(Matrix(rows[chosen], open_cpu()), LinkageOptions(method, metric))
    assert_greedy(tree, square[np.ix_(chosen, chosen)], method)


def test_ward_of_three_points(backend):
    tree = linkage(Matrix([[0], [2], [10]], backend), LinkageOptions("ward"))
    np.testing.assert_allclose(tree[:, 2], [2, 6 * np.sqrt(3)])


def test_an_inversion_keeps_merge_order(backend):
    tree = linkage(Matrix([[0, 0], [2, 0], [1, 1.8]], backend), LinkageOptions("centroid"))
    cut = cut_tree(tree, CountCut(2))
    np.testing.assert_allclose(tree[:, 2], [2, 1.8])
    assert (cut.labels.tolist(), cut.has_inversions) == ([0, 0, 1], True)


def test_a_cut_through_a_tie_gives_exactly_k(backend):
    cut = cut_tree(linkage(Matrix(np.arange(8)[:, None], backend), LinkageOptions("single")), CountCut(3))
    assert (len(cut.sizes), cut.splits_tie, cut.has_inversions) == (3, True, False)


@pytest.mark.large
def test_a_long_chain(backend):
    data = Matrix(np.arange(5000)[:, None] ** 2, backend)
    tree = linkage(data, LinkageOptions("single"))
    assert cut_tree(tree, CountCut(2)).sizes.tolist() == [4999, 1]
    assert len(dendrogram(tree, 0).x) == 4999


@pytest.mark.parametrize("method", [*LINKAGES, "diana"])
def test_one_row_two_rows_and_only_copies(backend, method):
    for rows, heights in ([[1]], []), ([[1], [4]], [3]), ([[0.0], [-0.0], [0.0]], [0, 0]):
        data = Matrix(rows, backend)
        tree = (
            diana(data, DianaOptions()).linkage
            if method == "diana"
            else linkage(data, LinkageOptions(method))
        )
        assert (tree.shape, tree[:, 2].tolist()) == ((len(heights), 4), heights)
        assert cophenetic(data, EUCLIDEAN, tree).value is None


@pytest.mark.parametrize("outlier", [0, 1e15])
def test_diana_matches_the_textbook(outlier):
    rows = blobs(230, 4, 5)
    rows[7] += outlier
    fit, parted = diana(Matrix(rows, open_cpu()), DianaOptions()), textbook_diana(squareform(pdist(rows)))
    assert hierarchy.is_monotonic(fit.linkage)
    np.testing.assert_allclose(squareform(hierarchy.cophenet(fit.linkage)), parted, rtol=1e-12)
    last_diameters = np.sort(parted, axis=1)[:, 1]
    assert fit.divisive_coefficient == pytest.approx(np.mean(1 - last_diameters / parted.max()))


def test_diana_of_copies_has_no_coefficient():
    assert diana(Matrix(np.ones((4, 2)), open_cpu()), DianaOptions()).divisive_coefficient is None


@pytest.mark.parametrize("max_rows", [None, 70])
def test_cophenetic_of_an_inverted_tree_whole_and_sampled(backend, max_rows):
    rows = blobs(150, 6, 2)
    tree = hierarchy.linkage(rows, "median")
    sample = np.random.default_rng(5).choice(150, max_rows or 150, replace=False)
    heights = squareform(squareform(hierarchy.cophenet(tree))[np.ix_(sample, sample)])
    score = cophenetic(Matrix(rows, backend), EUCLIDEAN, tree, max_rows=max_rows, seed=5)
    assert score == (pytest.approx(np.corrcoef(pdist(rows[sample]), heights)[0, 1], rel=1e-12), len(sample))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_cophenetic_of_equal_distances_is_undefined(dtype):
    data = Matrix(np.eye(40, dtype=dtype), open_cpu())
    for method in LINKAGES:
        assert cophenetic(data, EUCLIDEAN, linkage(data, LinkageOptions(method))).value is None


@pytest.mark.parametrize("method", ["average", "ward", "centroid", "single", "diana"])
def test_memory_stays_within_the_estimate(method):
    def run(rows):
        data = Matrix(rows, open_cpu())
        return diana(data, DianaOptions()) if method == "diana" else linkage(data, LinkageOptions(method))

    rows = blobs(3000, 20, 3)[[*range(3000), 0]]
    run(rows)  # Compiling has a cost of its own.
    tracemalloc.start()
    run(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    estimate = (
        (DianaOptions() if method == "diana" else LinkageOptions(method))
        .cost(Shape(*rows.shape, rows.dtype))
        .memory
    )
    assert peak < estimate < 3 * peak + 2**27


@pytest.mark.parametrize("method", ["average", "ward", "centroid"])
def test_progress_can_cancel_the_merges(backend, method, monkeypatch):
    for module in (centers, matrix):  # Or so small a tree would be done before the next report.
        monkeypatch.setattr(module, "LOOP_NS", 1.0)

    def cancel(stage, fraction):
        if stage == "merges" and 0.5 < fraction < 1:
            raise TimeoutError

    with pytest.raises(TimeoutError):
        linkage(Matrix(blobs(30, 2, 2), backend), LinkageOptions(method), cancel)


@pytest.mark.parametrize("name", CHECKS)
def test_the_self_test_passes(backend, name):
    CHECKS[name](backend)
