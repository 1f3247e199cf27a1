"""Every way to write a dissimilarity matrix stores SciPy's condensed one."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

from tests.service.helpers import as_csv, blobs, refusal

NAMES = ["Bern", "Chur", "Sion", "Zug", "Biel"]
CONDENSED = pdist(blobs(5)).round(3)
SQUARE = squareform(CONDENSED).tolist()
FORMS = {
    "square": SQUARE,
    "empty diagonal": [[cell or "" for cell in row] for row in SQUARE],
    "lower": [row[: i + 1] for i, row in enumerate(SQUARE)],
    "lower, no diagonal": [row[:i] for i, row in enumerate(SQUARE)],
    "lower, padded": [row[:i] + [""] * (5 - i) for i, row in enumerate(SQUARE)],
    "lower, zeros": np.tril(SQUARE).tolist(),
    "upper": [row[i:] for i, row in enumerate(SQUARE)],
    "upper, no diagonal": [row[i + 1 :] for i, row in enumerate(SQUARE)],
    "upper, padded": [[""] * i + row[i:] for i, row in enumerate(SQUARE)],
    "upper, padded, no diagonal": [[""] * (i + 1) + row[i + 1 :] for i, row in enumerate(SQUARE)],
}


def stored(server, dataset):
    assert dataset["kind"] == "distances"
    return np.load(server.data_dir / "datasets" / dataset["id"] / "distances.npy")


def row_names(server, dataset):
    return [row[0] for row in server.get(f"/v1/datasets/{dataset['id']}/rows").json()["rows"]]


def named(rows, names=NAMES):
    return [[name, *row] for name, row in zip(names, rows, strict=True)]


@pytest.mark.parametrize("form", FORMS)
def test_each_form_with_and_without_names(api, form):
    rows = FORMS[form]
    for header, body in ((None, rows), (NAMES, rows), (None, named(rows)), (["", *NAMES], named(rows))):
        dataset = api.upload(as_csv(header, body), kind="distances")
        np.testing.assert_array_equal(stored(api, dataset), CONDENSED)
        assert dataset["n_rows"] == 5
        if header or body is not rows:
            assert row_names(api, dataset) == NAMES


@pytest.mark.parametrize("corner", [[""], ["id"], []])
def test_rows_named_by_numbers(api, corner):
    names = list("12345")
    dataset = api.upload(as_csv([*corner, *names], named(SQUARE, names)), kind="distances")
    np.testing.assert_array_equal(stored(api, dataset), CONDENSED)
    assert row_names(api, dataset) == names


def test_a_triangle_as_r_prints_it(api):
    text = as_csv(["", *NAMES[:-1]], named(FORMS["lower, no diagonal"])[1:])
    dataset = api.upload(text, kind="distances")
    np.testing.assert_array_equal(stored(api, dataset), CONDENSED)
    assert row_names(api, dataset) == NAMES


def test_what_rounding_leaves_is_still_distances(api):
    square = np.array(SQUARE)
    square[0, 4] = square[4, 0] = -2e-16
    square[2, 2] = 2e-16
    square[3, 1] *= 1.0005
    assert refusal(api.try_upload(square), "ambiguous_kind")
    expected = np.where(np.arange(10) == 3, 0, CONDENSED)
    np.testing.assert_array_equal(stored(api, api.upload(square, kind="distances")), expected)


def test_a_square_of_counts_is_a_table(api):
    for counts in ([[0, 3, 1], [2, 0, 5], [4, 1, 0]], [[5, 3, 1], [3, 7, 5], [1, 5, 2]]):
        assert api.upload(as_csv(["a", "b", "c"], counts))["kind"] == "table"


def test_condensed_text(api):
    for text in (as_csv(None, [CONDENSED]), as_csv(["d"], CONDENSED[:, None])):
        np.testing.assert_array_equal(stored(api, api.upload(text, kind="distances")), CONDENSED)


@pytest.mark.parametrize("dtype", ["f4", "f8", "u2"])
def test_arrays_of_several_bands(api, dtype):
    condensed = pdist(blobs(2101)).astype(dtype)
    for array in (condensed, squareform(condensed), np.tril(squareform(condensed))):
        found = stored(api, dataset := api.upload(array, kind="distances"))
        assert np.array_equal(found, condensed)
        assert found.dtype == ("f4" if dtype == "f4" else "f8")
        api.http.delete(f"/v1/datasets/{dataset['id']}")


@pytest.mark.parametrize(
    ("row", "column", "value", "cause"),
    [
        (3, 1, 99, "row 'Zug', column 'Chur' is 99"),
        (3, 1, "", "row 'Zug', column 'Chur' is missing"),
        (1, 3, "NA", "row 'Chur', column 'Zug' is missing"),
        (1, 3, -1, "row 'Chur', column 'Zug' is -1"),
        (1, 3, "inf", "row 'Chur', column 'Zug' is inf"),
        (2, 2, 1, "row 'Sion', column 'Sion' is 1"),
        (2, 4, "far", "Row 'Sion', column 4 holds 'far'"),
    ],
)
def test_a_bad_cell_is_named(api, row, column, value, cause):
    rows = [list(cells) for cells in SQUARE]
    rows[row][column] = value
    reply = api.try_upload(as_csv(["", *NAMES], named(rows)), kind="distances")
    assert cause in refusal(reply, "invalid_distances")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,2,3,4\n", "n(n − 1)/2"),
        ("0,1\n1,0\n2,3\n4,5\n", "4 rows and 2 columns"),
        ("1\n0.5,1\n0.2,0.3,1\n", "similarities"),
        (",b,a,c\na,0,1,2\nb,1,0,3\nc,2,3,0\n", "same order"),
    ],
)
def test_what_is_no_matrix_of_distances(api, text, cause):
    assert cause in refusal(api.try_upload(text, kind="distances"), "invalid_distances")


@pytest.mark.parametrize("form", ["square", "empty diagonal", "lower, padded", "upper, padded"])
def test_a_matrix_without_its_kind_asks(api, form):
    text = as_csv(["", *NAMES], named(FORMS[form]))
    if form != "lower, padded":
        assert "kind=distances" in refusal(api.try_upload(text), "ambiguous_kind")
    assert api.upload(text, kind="table")["kind"] == "table"
