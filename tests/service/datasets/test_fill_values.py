"""Likely fill values are named, and `na_values` makes them missing."""

import json

import numpy as np
import pandas as pd
import pytest

from service.datasets.fill_values import extremes_of, find_fill_values
from tests.service import files
from tests.service.helpers import as_csv, blobs, notes, refusal

RANDOM = np.random.default_rng(0)
NORMAL, LIKERT = RANDOM.normal(size=2000), RANDOM.integers(1, 6, 2000)


def holding(column, *fills, count=20, dtype=np.float64):
    column = np.array(column, dtype)
    column[-count * len(fills) :] = np.repeat(fills, count)
    return column


def found_in(rows):
    return find_fill_values(lambda: np.array_split(rows, 7), extremes_of(rows), rows.dtype)


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (holding(NORMAL, -9999), ["-9999"]),
        (holding(NORMAL, 99999, count=1), ["99999"]),
        (holding(100 * NORMAL, -999), ["-999"]),
        (holding(NORMAL, -999.25), ["-999.25"]),
        (holding(NORMAL, 999.9, dtype=np.float32), ["999.9"]),
        (holding(NORMAL, -999, dtype=np.float16), ["-999"]),
        (holding(NORMAL, 9.97e36), ["9.97e36"]),
        (holding(NORMAL, 9.96921e36, dtype=np.float32), ["9.96921e36"]),
        (holding(NORMAL, np.finfo(float).min), ["-1.7976931348623157e308"]),
        (holding(NORMAL, -9999, -999, 9999), ["-9999", "-999", "9999"]),
        (holding(LIKERT, 99, dtype=np.uint8), ["99"]),
        (holding(LIKERT, 777, 999), ["777", "999"]),
        (holding(NORMAL, -9999, -9998), ["-9999", "-9998"]),
        (holding(LIKERT, -99), ["-99"]),
        (holding(LIKERT, -9), ["-9"]),
        (holding(LIKERT, 98, 99), ["98", "99"]),
        (holding(15 + 8 * NORMAL, -99.9), ["-99.9"]),
        (holding(300 * NORMAL, -9999, count=1), ["-9999"]),
        (holding(np.arange(2000) % 360, 999), ["999"]),
        (holding(LIKERT, -32768, dtype=np.int16), ["-32768"]),
        (holding(LIKERT > 3, -9999), ["-9999"]),
        (holding(RANDOM.integers(18, 100, 2000), 999), ["999"]),
        (holding(RANDOM.uniform(2e4, 2e5, 2000), -9999, count=1), ["-9999"]),
        (holding(RANDOM.normal(101_325, 500, 2000), 9999), ["9999"]),
    ],
)
def test_a_fill_value_is_found(column, expected):
    assert found_in(np.column_stack([LIKERT.astype(column.dtype), column])) == {1: expected}


@pytest.mark.parametrize(
    "column",
    [
        pytest.param(np.where(NORMAL > 1, 5000 + NORMAL, 0), id="zero-inflated"),
        pytest.param(holding(np.where(NORMAL > 1, 300 * NORMAL, 0).clip(max=900), 999), id="zeros and 999"),
        pytest.param(np.arange(1000) % 100, id="percentiles"),
        pytest.param(np.arange(1000) % 19 - 9, id="a scale from -9 to 9"),
        pytest.param(np.arange(1000), id="up to 999"),
        pytest.param(np.arange(-999, 1000), id="from -999"),
        pytest.param(holding(RANDOM.integers(18, 80, 2000), 99), id="ages"),
        pytest.param(holding(RANDOM.normal(990, 0.5, 2000), 999), id="pressures"),
        pytest.param(holding(RANDOM.poisson(1, 2000), 99, count=1), id="one large count"),
        pytest.param(np.tile([199, 299, 499, 999], 50), id="prices"),
        pytest.param(np.tile([0, 1], 50), id="binary"),
        pytest.param(np.tile([0, 999], 50), id="two values"),
        pytest.param(np.tile([-99, 99], 50), id="two signs"),
        pytest.param(np.full(50, 9999), id="constant"),
        pytest.param((20_000 * NORMAL).clip(-32768, 32767).astype(np.int16), id="clipped"),
        pytest.param(np.array([3.3e23, 4.9e24, 6e24, 6.4e23, 1.9e27, 5.7e26, 2e30]), id="masses"),
        pytest.param(holding(NORMAL, 12345), id="outliers"),
    ],
)
def test_ordinary_data_has_none(column):
    assert found_in(column[:, None]) == {}


def test_a_wide_table_of_counts_has_none():
    means = np.exp(RANDOM.normal(1, 2, 5000))
    assert found_in(RANDOM.negative_binomial(2, 2 / (2 + means), (100, 5000))) == {}


def in_format(extension, rows):
    frame = pd.DataFrame(rows, columns=["x0", "x1", "x2"])
    return {
        "csv": lambda: frame.to_csv(index=False, float_format="%.17e"),
        "xlsx": lambda: files.workbook("xlsx", data=[list(frame), *rows.tolist()]),
        "parquet": lambda: files.written(frame.to_parquet),
        "json": lambda: json.dumps(rows.tolist()),
        "npy": lambda: files.written(lambda file: np.save(file, rows)),
        "npz": lambda: files.npz(rows=rows),
        "mat": lambda: files.mat(rows=rows),
    }[extension]()


def cells_of(server, dataset):
    return server.get(f"/v1/datasets/{dataset['id']}/rows", limit=100_000).json()["rows"]


@pytest.mark.parametrize(
    ("extension", "dtype", "fill", "n_rows"),
    [
        *((extension, "f8", "-9999", 200) for extension in ("csv", "xlsx", "parquet", "json", "npy", "mat")),
        ("csv", "f8", "-9999", 20_000),
        ("npy", "i2", "-9999", 200),
        ("parquet", "i4", "99999", 200),
        ("parquet", "f4", "-999.9", 200),
        ("npz", "f4", "9.96921e36", 200),
    ],
)
def test_the_notes_advice_can_be_followed(api, extension, dtype, fill, n_rows):
    rows = blobs(n_rows).round(2).astype(dtype)
    rows[50::100, 1] = float(fill)
    content, name = in_format(extension, rows), f"table.{extension}"
    dataset = api.upload(content, name)
    assert [column.get("fill_values") for column in dataset["columns"]] == [None, [fill], None]
    assert f"{fill} in column 'x1'" in notes(dataset)["fill_value"]
    assert f"{fill} in `na_values`" in notes(dataset)["fill_value"]

    mended = api.upload(content, name, na_values=f"NA,{fill}")
    assert "fill_value" not in notes(mended)
    assert [column["missing"] for column in mended["columns"]] == [0, n_rows // 100, 0]
    expected = rows.astype(float)
    expected[50::100, 1] = np.nan
    np.testing.assert_array_equal(np.array(cells_of(api, mended), float), expected)


def test_a_job_names_only_the_fill_values_that_it_uses(server):
    rows = blobs(200).astype(np.float32)
    rows[150:152, 1], rows[10:12, 2], rows[0, 0] = -999.9, 99999, np.nan
    dataset = server.upload(rows)

    def note(**fields):
        return notes(server.run(dataset, "kmeans", k=3, **fields)).get("fill_value")

    assert note() == note(missing="mean", standardize="zscore") == notes(dataset)["fill_value"]
    assert "with -999.9,99999 in `na_values`" in note()
    assert "with 99999 in" in note(rows=list(range(100)))
    assert note(columns=["x0"]) is note(rows=list(range(20, 100))) is None


def test_stated_cells_are_missing_in_text_and_numbers_alike(api):
    rows = [
        ["a", "refused", "refused", "NA"],
        ["b", "refused", "-9.0", " refused "],
        ["c", "refused", "?", "US"],
        ["d", "1.5", "4", "-9"],
        ["e", "2.5", "5", "FR"],
    ]
    dataset = api.upload(as_csv(["name", "dose", "age", "refused"], rows), na_values="refused, -9")
    assert list(notes(dataset)) == ["name_column"]
    assert dataset["read"]["na_values"] == "refused, -9"
    assert [column["name"] for column in dataset["columns"]] == ["name", "dose", "age", "refused"]
    assert cells_of(api, dataset) == [
        ["a", None, None, "NA"],
        ["b", None, None, None],
        ["c", None, None, "US"],
        ["d", 1.5, 4, None],
        ["e", 2.5, 5, "FR"],
    ]


def test_a_large_text_file_takes_words_and_decimal_commas(api):
    rows = [[f"{i},5", "none given" if i % 3 else "-999,9" if i % 2 else "1,5"] for i in range(90_000)]
    dataset = api.upload(as_csv(["a", "b"], rows, ";"), na_values="none given,-999.9")
    assert [(column["role"], column["missing"]) for column in dataset["columns"]] == [
        ("feature", 0),
        ("feature", 75_000),
    ]


def test_an_array_with_no_such_cell_keeps_its_type(api):
    assert api.upload(np.arange(12, dtype=np.uint8).reshape(4, 3), na_values="-9999,x")["dtype"] == "uint8"


def test_distances_may_be_padded_with_stated_cells_but_not_lack_one(api):
    padded = ",a,b,c\na,0,x,x\nb,1,0,-1\nc,2,3,0\n"
    assert api.upload(padded, kind="distances", na_values="x,-1")["n_rows"] == 3
    reply = api.try_upload(np.array([1.0, 9999, 3]), kind="distances", na_values="9999")
    assert "missing" in refusal(reply, "invalid_distances")
