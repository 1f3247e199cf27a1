"""Delimited files of several bands give the table that was written."""

import csv

import numpy as np
import pandas as pd
import pytest

N_ROWS = 60_000


def frame():
    random = np.random.default_rng(3)
    table = pd.DataFrame(random.normal(size=(N_ROWS, 3)) * [1, 1e-7, 1e9], columns=["a", "b", "c"])
    table.loc[random.choice(N_ROWS, 50), "b"] = np.nan
    return table.assign(
        count=random.integers(-99, 99, N_ROWS), group=random.choice(["x, y", 'z "w"'], N_ROWS)
    )


def with_ids(table):
    return table.reset_index(names="id")


def with_line_ends_in_cells(table):
    return table.assign(group=table["group"] + "\nand more")


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (None, {}),
        (None, {"lineterminator": "\r\n", "quoting": csv.QUOTE_NONNUMERIC}),
        (None, {"lineterminator": "\r", "na_rep": "NA"}),
        (None, {"sep": ";", "decimal": ","}),
        (with_ids, {"sep": "\t"}),
        (with_line_ends_in_cells, {}),
    ],
)
def test_every_cell_arrives(api, change, options):
    table = change(frame()) if change else frame()
    dataset = api.upload(table.to_csv(index=False, **options))
    page = api.get(f"/v1/datasets/{dataset['id']}/rows", limit=N_ROWS + 1).json()
    read = pd.DataFrame(page["rows"], columns=page["columns"])
    pd.testing.assert_frame_equal(read, table, check_dtype=False, check_exact=True)
    assert {
        column["name"]: column["missing"] for column in dataset["columns"]
    } == table.isna().sum().to_dict()
    stored = {path.name for path in (api.data_dir / "datasets" / dataset["id"]).iterdir()}
    assert stored == {"features.npy", "incomplete.npy", "others.arrow"}


def test_a_feature_read_from_text_does_not_give_way_to_the_id_column(api):
    lines = [f"{row},{row % 977}.5%" for row in range(3 * N_ROWS)]
    dataset = api.upload("\n".join(["id,share", *lines]))
    assert api.get(f"/v1/datasets/{dataset['id']}/rows", offset=978, limit=1).json()["rows"] == [[978, 1.5]]


def test_wide_datasets_can_be_read_in_part(api):
    dataset = api.upload(np.arange(12.0).reshape(2, 6))
    path = f"/v1/datasets/{dataset['id']}"
    window = api.get(f"{path}/rows", column_offset=3, column_limit=2).json()
    assert window == {"columns": ["x3", "x4"], "rows": [[3, 4], [9, 10]]}
    assert api.get(path, brief=True).json() == dataset | {"n_columns": 6, "columns": []}
