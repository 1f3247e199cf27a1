"""Workbooks and the binary formats."""

import datetime
import json

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.spatial.distance import pdist, squareform
from sklearn.cluster import KMeans

from tests.service.files import mat, mat73, npz, workbook, written
from tests.service.helpers import blobs, notes, refusal, roles

HEADER = ["国家", "人均GDP", "寿命", "识字率"]
ROWS = [[f"国{chr(0x4E2D + i)}", *row] for i, row in enumerate(blobs(12).round(3).tolist())]
ROWS[4][2] = ROWS[11][1] = ROWS[11][2] = ROWS[11][3] = None
TITLES = [["表1 各国发展指标"], ["单位：美元", None, None, "2020年"]]


def table(server, dataset):
    return server.get(f"/v1/datasets/{dataset['id']}/rows").json()


@pytest.mark.parametrize("extension", ["xlsx", "xls", "ods"])
def test_a_workbook_of_countries_needs_no_cleaning(server, extension):
    dataset = server.upload(workbook(extension, 数据=[*TITLES, HEADER, *ROWS]), f"国家.{extension.upper()}")
    assert table(server, dataset) == {"columns": HEADER, "rows": ROWS}
    assert dataset["read"].items() >= {"sheet": "数据", "header_row": 2, "name_column": "国家"}.items()
    starts = [row[0] for row in ROWS[:3]]
    job = server.run(dataset, "kmeans", k=3, standardize="zscore", init={"rows": starts})
    complete = pd.DataFrame(ROWS).iloc[:, 1:].dropna()
    scaled = ((complete - complete.mean()) / complete.std()).to_numpy()
    expected = KMeans(3, init=scaled[:3], n_init=1).fit_predict(scaled)
    assert server.array(job, "labels")[complete.index].tolist() == expected.tolist()
    assert f"row 4, 11 ({ROWS[4][0]!r}, {ROWS[11][0]!r})" in notes(job)["rows_left_out"]


@pytest.mark.parametrize(
    "rows",
    [
        pytest.param([[], [], *([None, None, *row] for row in [HEADER, *ROWS])], id="margins"),
        pytest.param([TITLES[0], *([None, *row] for row in [HEADER, *ROWS])], id="title in the margin"),
        pytest.param([HEADER, [], *ROWS[:5], [], [" "], *ROWS[5:]], id="blank rows"),
        pytest.param([HEADER, *ROWS, [], ["资料来源：统计局"], ["Rounded", "to 3 places"]], id="footnotes"),
        pytest.param([HEADER, *([".." if v is None else v for v in row] for row in ROWS)], id="gap markers"),
        pytest.param([HEADER, *(["#N/A" if v is None else v for v in row] for row in ROWS)], id="errors"),
        pytest.param([HEADER, *([v and str(v) for v in row] for row in ROWS)], id="numbers as text"),
        pytest.param(
            [HEADER, *ROWS[:3], [ROWS[3][0], *(f"{v}0".replace(".", ",") for v in ROWS[3][1:])], *ROWS[4:]],
            id="some commas",
        ),
    ],
)
def test_ways_to_lay_out_one_sheet(api, rows):
    assert table(api, api.upload(workbook("xlsx", a=rows), "a.xlsx")) == {
        "columns": HEADER,
        "rows": ROWS,
    }


def test_a_sheets_text_and_dates_stay_text(api):
    day = datetime.date(2020, 3, 1)
    rows = [["code", "day", "x"], ["007", day, 1.5], ["NA", day, "oops"], ["FR", day, 2], ["DE", day, 3]]
    dataset = api.upload(workbook("xlsx", a=rows), "a.xlsx")
    assert table(api, dataset)["rows"][:2] == [["007", "2020-03-01", 1.5], ["NA", "2020-03-01", None]]
    assert "'oops'" in notes(dataset)["stray_text"]


def test_numbers_jotted_around_a_table_are_not_data(api):
    rows = [HEADER, [*ROWS[0], None, 0.5], *ROWS[1:], [], [], [None] * 7 + [42]]
    dataset = api.upload(workbook("xlsx", a=rows), "a.xlsx")
    assert dataset["n_rows"] == len(ROWS)
    assert [name for name, role in roles(dataset).items() if role == "feature"] == HEADER[1:]
    assert {"footnotes", "sparse_column"} <= notes(dataset).keys()


def test_the_sheet_is_chosen_and_named(api):
    book = workbook("xlsx", About=[["Read me"], ["Thanks"]], Data=[HEADER, *ROWS], Old=[HEADER, *ROWS[:3]])
    assert "'Data' was read, and not 'About', 'Old'" in notes(api.upload(book, "a.xlsx"))["chosen_sheet"]
    for sheet in ("old", "2"):
        assert api.upload(book, "a.xlsx", sheet=sheet)["n_rows"] == 3
    assert "'Data'" in refusal(api.try_upload(book, "a.xlsx", sheet="New"), "unknown_sheet")


@pytest.mark.parametrize(("write", "filename"), [(npz, "a.NPZ"), (mat, "a.mat"), (mat73, "a.mat")])
def test_a_file_of_variables(api, write, filename):
    matrix, labels = blobs(7).astype("f4"), np.arange(7.0)
    dataset = api.upload(write(X=matrix, y=labels), filename)
    assert (dataset["dtype"], dataset["read"]["variable"]) == ("float32", "X")
    assert table(api, dataset)["rows"] == matrix.tolist()
    assert "'y'" in notes(dataset)["chosen_variable"]
    two = write(X=matrix, Y=matrix[:4])
    assert "'Y' (4×3)" in refusal(api.try_upload(two, filename), "ambiguous_variable")
    assert api.upload(two, filename, variable="Y")["n_rows"] == 4
    assert refusal(api.try_upload(two, filename, variable="Z"), "unknown_variable")
    assert refusal(api.try_upload(write(X=matrix * 1j), filename), "unsupported_dtype")
    assert refusal(api.try_upload(two[:-40], filename, variable="Y"), "unreadable_file")


def test_matrices_of_several_bands_and_sparse_ones(api):
    matrix = np.random.default_rng(0).integers(0, 2, (70_001, 33)).astype("f4")
    for content in (mat73(X=matrix), mat(X=scipy.sparse.csc_array(matrix.astype("f8")))):
        dataset = api.upload(content, "a.mat")
        assert np.array_equal(np.load(api.data_dir / "datasets" / dataset["id"] / "features.npy"), matrix)


def test_no_pickle_is_read(api):
    content = npz(X=np.array([{"a": 1}]))
    assert refusal(api.try_upload(content, "a.npz"), "unsupported_dtype")
    assert refusal(api.try_upload(content, "a.npz", variable="X"), "unknown_variable")


def test_hdf5_leads_to_no_other_file(api, tmp_path):
    with h5py.File(other := tmp_path / "other.h5", "w") as file:
        file["X"] = np.ones((2, 4))
    (raw := tmp_path / "raw").write_bytes(np.ones(8).tobytes())

    def add_links(file):
        file["external"] = h5py.ExternalLink(other, "X")
        file["soft"] = h5py.SoftLink("/external")
        file.create_dataset("stored", (2, 4), "f8", external=[(raw, 0, 64)])
        layout = h5py.VirtualLayout((2, 4), "f8")
        layout[:] = h5py.VirtualSource(other, "X", (2, 4))
        file.create_virtual_dataset("virtual", layout)

    content = mat73(add_links)
    assert refusal(api.try_upload(content, "a.mat"), "unsupported_dtype")
    for variable in ("external", "soft", "stored", "virtual"):
        assert refusal(api.try_upload(content, "a.mat", variable=variable), "unknown_variable")


def test_parquet_keeps_its_types_and_its_index(api):
    frame = pd.DataFrame(
        {"a": np.float32([1.5, np.nan]), "key": [2**53 + 1, 5], "tag": pd.Categorical(["u", "v"])}
    )
    frame["e"] = list(np.float32([[1, 2], [3, 4]]))
    frame.index = ["p", "q"]
    dataset = api.upload(written(frame.to_parquet), "a.Parquet")
    assert (dataset["dtype"], roles(dataset)["x0"]) == ("float32", "name")
    assert table(api, dataset) == {
        "columns": ["x0", "a", "key", "tag", "e_0", "e_1"],
        "rows": [["p", 1.5, "9007199254740993", "u", 1, 2], ["q", None, "5", "v", 3, 4]],
    }
    frame["e"] = [[1], [2, 3]]
    assert "'e'" in refusal(api.try_upload(written(frame.to_parquet), "a.parquet"), "unsupported_dtype")


def test_json_lines(api):
    records = [{name: v for name, v in zip(HEADER, row, strict=True) if v is not None} for row in ROWS]
    text = "\n".join(map(json.dumps, records)) + "\n\n"
    assert table(api, api.upload(text, "a.jsonl")) == {"columns": HEADER, "rows": ROWS}
    assert "Line 14" in refusal(api.try_upload(text + "{", "a.jsonl"), "unreadable_file")


def test_distances_in_every_format(api):
    condensed, names = pdist(blobs(4)), list("abcd")
    frame = pd.DataFrame(squareform(condensed), names, names)
    lower = [[name, *frame.iloc[i, :i]] for i, name in enumerate(names)]
    files = {
        "a.xlsx": workbook("xlsx", a=[["Road distances"], [None, *names], *lower, ["Source: a map"]]),
        "a.parquet": written(frame.to_parquet),
        "a.json": json.dumps({"rows": lower}),
        "a.jsonl": frame.to_json(orient="records", lines=True, double_precision=15),
        "a.csv": frame.to_csv(sep=";", decimal=","),
        "a.txt": "4\n" + "\n".join("  ".join(map(str, row)) for row in lower),
        "a.mat": mat(D=condensed),
        "a.npz": npz(D=frame.to_numpy()),
    }
    for filename, content in files.items():
        dataset = api.upload(content, filename, kind="distances")
        found = np.load(api.data_dir / "datasets" / dataset["id"] / "distances.npy")
        np.testing.assert_allclose(found, condensed, rtol=1e-14, err_msg=filename)
