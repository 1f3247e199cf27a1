import numpy as np
import pytest
from scipy.spatial.distance import squareform
from sklearn.metrics import silhouette_samples

from gpu_kernels import (
    DistancesOptions,
    InputError,
    Matrix,
    SilhouetteOptions,
    distances,
    open_cpu,
    silhouette,
)
from gpu_kernels.metrics import Dissimilarities, Metric
from gpu_kernels.precomputed import precomputed
from tests.numerics.mixed_data import precomputed_case
from tests.numerics.reference import tolerance

each_dtype = pytest.mark.parametrize("dtype", ["float32", "float64"])


@each_dtype
@pytest.mark.parametrize("condensed", [True, False])
def test_any_selection_of_rows_gives_their_entries(backend, dtype, condensed):
    rows, metric, square = precomputed_case(141, dtype=dtype, condensed=condensed)
    left, right = np.random.default_rng(0).integers(141, size=(2, 133))
    found = distances(Matrix(rows[left], backend), DistancesOptions(metric))
    assert found.dtype == dtype
    np.testing.assert_array_equal(found, squareform(square[np.ix_(left, left)]))
    found = distances(
        Matrix(rows[left], backend), DistancesOptions(metric, against=rows[right].astype(float))
    )
    np.testing.assert_array_equal(found, square[np.ix_(left, right)])


@each_dtype
@pytest.mark.parametrize("scale", [1e-30, 1, 3e38])
def test_silhouette_of_a_memory_mapped_matrix(backend, tmp_path, dtype, scale):
    square = (precomputed_case(150)[2] * scale).astype(dtype)
    np.save(tmp_path / "d.npy", np.asfortranarray(square))
    mapped = np.load(tmp_path / "d.npy", mmap_mode="r")
    rows, metric = precomputed(mapped)
    assert np.shares_memory(metric.table.values, mapped)
    labels = np.random.default_rng(0).integers(4, size=150)
    expected = silhouette_samples(square.astype(float), labels, metric="precomputed")
    found = silhouette(Matrix(rows, backend), SilhouetteOptions(labels, metric))
    np.testing.assert_allclose(found, expected, atol=tolerance(square))


@pytest.mark.parametrize("condensed", [True, False])
@pytest.mark.parametrize("k", [2, 400])
def test_silhouette_of_repeated_rows_over_several_blocks(condensed, k):
    rows, metric, square = precomputed_case(700, condensed=condensed)
    rng = np.random.default_rng(0)
    chosen, labels = rng.integers(700, size=1103), rng.integers(k, size=1103)
    expected = silhouette_samples(square[np.ix_(chosen, chosen)], labels, metric="precomputed")
    np.testing.assert_allclose(
        silhouette(Matrix(rows[chosen], open_cpu()), SilhouetteOptions(labels, metric)), expected, atol=1e-12
    )


@pytest.mark.parametrize(("row", "column"), [(0, 1), (3, 1100), (247, 248), (990, 993), (1099, 1100)])
def test_one_fault_is_found_anywhere_in_a_large_matrix(row, column):
    square = 1 - np.eye(1101)
    assert precomputed(square)[1].table.is_mirrored
    square[column, row] += 1e-9
    assert not precomputed(square)[1].table.is_mirrored
    square[column, row] = 2
    with pytest.raises(InputError, match=f"not symmetric: rows {row} and {column} "):
        precomputed(square)
    square[row, column] = np.nan
    with pytest.raises(InputError, match=f"rows {row} and {column} is nan"):
        precomputed(square)


@pytest.mark.parametrize(("matrix", "expected"), [([], []), ([[0]], []), ([3], [3]), ([[0, 3], [3, 0]], [3])])
def test_one_or_two_rows(backend, matrix, expected):
    rows, metric = precomputed(matrix)
    np.testing.assert_array_equal(distances(Matrix(rows, backend), DistancesOptions(metric)), expected)
    assert distances(Matrix(rows, backend), DistancesOptions(metric, against=rows))[0, 0] == 0


def test_rounding_leaves_the_matrix_symmetric_with_a_zero_diagonal(backend):
    rows, metric = precomputed([[1e-16, 1], [1 + 1e-15, -1e-16]])
    np.testing.assert_array_equal(
        distances(Matrix(rows, backend), DistancesOptions(metric, against=rows)), [[0, 1], [1, 0]]
    )


def test_entries_past_two_to_the_31(tmp_path):
    n = 65_539
    values = np.memmap(tmp_path / "sparse", np.float32, "w+", shape=n * (n - 1) // 2)
    values[-3:] = 1, 2, 3
    table, last = Dissimilarities(values, n, True), np.arange(n - 3, n)
    found = distances(
        Matrix(np.float32(last[:, None]), open_cpu()), DistancesOptions(Metric("precomputed", table=table))
    )
    np.testing.assert_array_equal(found, [1, 2, 3])
    np.testing.assert_array_equal(table.between(last, last[-1:]), [2, 3, 0])


def test_subsets_share_one_copy_on_the_device_until_the_metric_goes(make_cuda):
    backend = make_cuda()
    rows, metric, _ = precomputed_case(100)
    subsets = [Matrix(rows[start:], backend) for start in range(3)]
    for subset in subsets:
        distances(subset, DistancesOptions(metric))
    size = metric.table.values.nbytes
    assert size <= backend.gpu.bytes_in_use < 2 * size
    del metric
    assert backend.gpu.bytes_in_use < size


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([1, 2], r"shape \(2,\)"),
        ([[0, 1, 2], [1, 0, 3]], r"shape \(2, 3\)"),
        ([1, 2, -3], "rows 1 and 2 is -3"),
        (np.float32([1, np.inf, 3]), "rows 0 and 2 is inf"),
        ([[0, np.nan], [np.nan, 0]], "rows 0 and 1 is nan"),
        ([[0, 1], [np.nan, 0]], "not symmetric"),
        ([[0, 1e-20], [2e-20, 0]], "not symmetric: rows 0 and 1"),
        ([[1, 0.5], [0.5, 1]], "Row 0 is at 1 from itself"),
    ],
)
def test_bad_input_names_its_cause(matrix, message):
    with pytest.raises(InputError, match=message):
        precomputed(matrix)


def test_a_row_outside_the_matrix_is_refused(backend):
    rows, metric = precomputed([1, 2, 3])
    with pytest.raises(InputError, match="only the rows 0 to 2"):
        distances(Matrix(rows, backend), DistancesOptions(metric, against=rows + 1))
