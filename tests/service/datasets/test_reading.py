"""A file gives the clean file's table, or a message that names the cause."""

import gzip
import io
import json

import numpy as np
import pandas as pd
import pytest

from tests.service.helpers import as_csv, blobs, notes, refusal, roles

HEADER = ["town", "area", "people"]
ROWS = [["Genève", 15.93, 203856], ["Zürich", -87.5, 421878], ["Chur", 28.0, 36336]]
CLEAN = as_csv(HEADER, ROWS)


def table(server, dataset):
    return server.get(f"/v1/datasets/{dataset['id']}/rows").json()


@pytest.mark.parametrize(
    ("content", "options"),
    [
        pytest.param(CLEAN, {}, id="clean"),
        pytest.param(as_csv(HEADER, ROWS, ";"), {}, id="semicolons"),
        pytest.param(as_csv(HEADER, ROWS, "\t"), {}, id="tabs"),
        pytest.param(as_csv(HEADER, ROWS, ":"), {"delimiter": ":"}, id="stated delimiter"),
        pytest.param(as_csv(HEADER, ROWS, ";").replace(".", ","), {}, id="decimal commas"),
        pytest.param(CLEAN.replace("203856", '"203,856"'), {}, id="thousands"),
        pytest.param(CLEAN.replace("-", "−"), {}, id="minus sign"),
        pytest.param(CLEAN.replace("\n", "\r\n"), {}, id="crlf"),
        pytest.param(CLEAN.replace("\n", "\r"), {}, id="cr"),
        pytest.param(CLEAN.replace(",", " , "), {}, id="spaces"),
        pytest.param(CLEAN.replace("\n", ",\n"), {}, id="trailing delimiter"),
        pytest.param("\n" + CLEAN.replace("Chur", "\n  \n,,\nChur") + ",,\n\n", {}, id="empty rows"),
        pytest.param(CLEAN.encode("utf-8-sig"), {}, id="bom"),
        pytest.param(CLEAN.encode("utf-16"), {}, id="utf-16"),
        pytest.param(CLEAN.encode("cp850"), {"encoding": "cp850"}, id="stated encoding"),
        pytest.param("Swiss towns\n\n" + CLEAN, {"header_row": 2}, id="stated header"),
        pytest.param(
            "Swiss towns\nIn 2020, by area, and more\n\n" + CLEAN, {"header_row": 3}, id="wordy title"
        ),
        pytest.param(CLEAN.encode("cp1252"), {}, id="cp1252"),
        pytest.param("Swiss towns\nTable 3\n\n" + CLEAN, {}, id="titles"),
        pytest.param("Swiss towns,,\nYear: 2020,,\n" + CLEAN, {}, id="padded titles"),
        pytest.param("sep=;\n" + as_csv(HEADER, ROWS, ";"), {}, id="excel's hint"),
        pytest.param(CLEAN + "Source: a census, 2020, table 3\n* estimated\n", {}, id="footnotes"),
        pytest.param(CLEAN + ",,\nAll figures are rounded,,\n", {}, id="padded footnote"),
        pytest.param(CLEAN + "Total,-43.57,662070\n", {}, id="totals"),
        pytest.param(CLEAN + "All,-43.57,662070\n", {}, id="pandas-margins"),
        pytest.param(CLEAN + "\nMean,-14.523,220690\nSD,63.5,193321\n", {}, id="statistics"),
        pytest.param(CLEAN.replace("people\n", "people\n,(km²),(n)\n"), {}, id="units"),
        pytest.param(as_csv(["", *HEADER], [["", *row] for row in ROWS]), {}, id="margin"),
        pytest.param(as_csv(HEADER, [[a, f"{b}%", f"${c:,}"] for a, b, c in ROWS]), {}, id="signs"),
        pytest.param(CLEAN.replace("people\n", "people\n,-,-\n"), {}, id="no units"),
        pytest.param(CLEAN.replace("-87.5", "(87.5)"), {}, id="negative in brackets"),
        pytest.param(CLEAN.replace("-87.5", "87.5-"), {}, id="trailing minus"),
        pytest.param(" " + CLEAN.replace(",", "   "), {}, id="runs of spaces"),
        pytest.param(CLEAN.replace(",", " ").replace(".", ","), {}, id="spaces and decimal commas"),
        pytest.param("# " + CLEAN.replace(",", " "), {"delimiter": "space"}, id="savetxt"),
        pytest.param(
            f"!Series_title,Towns\n!Sample_title,A,B\n!Sample_taxid,9606,9606\n!table_begin\n{CLEAN}!table_end\n",
            {},
            id="GEO",
        ),
        pytest.param(
            CLEAN.replace("people\n", "people\n:--,--:,--:\n").replace(",", " | "), {}, id="markdown"
        ),
        pytest.param(gzip.compress(CLEAN.encode("utf-16")), {"filename": "A.TXT.GZ"}, id="gzip"),
    ],
)
def test_ways_to_write_one_table(api, content, options):
    dataset = api.upload(content, **{"filename": "Towns.CSV", **options})
    assert table(api, dataset) == {"columns": HEADER, "rows": ROWS}
    assert roles(dataset) == {"town": "name", "area": "feature", "people": "feature"}


@pytest.mark.parametrize(
    ("content", "code", "named"),
    [
        ("", "empty_data", "empty"),
        ("a,b\n", "empty_data", "no rows"),
        ("a,b", "empty_data", "no rows"),
        ("place,size,count\n" + CLEAN, "ambiguous_header", "header_row=1"),
        (CLEAN + "\n" + CLEAN, "ambiguous_header", "header_row=5"),
        ("town,area,,people,\n,2010,2020,2010,2020\na,1.5,2,3,4\n", "ambiguous_header", "header_row=1"),
        (CLEAN + "Bern,51.6\n", "ragged_row", "Bern,51.6"),
        ("a,b\n12%,1\n0.4,2\n", "mixed_units", "'12%'"),
        ("a,b\n$12,1\n€4,2\n", "mixed_units", "'€4'"),
        ("0\n1,0\n2,3,0\n4,5,6,0\n", "ambiguous_kind", "kind=distances"),
        (CLEAN.encode("utf-16-le"), "unreadable_file", "encoding"),
        (CLEAN.replace("28.0", "２８"), "unknown_notation", "２８"),
        ("a;b\n1.234;5\n2.500;6\n", "ambiguous_decimal", "decimal="),
        ("1,oops,3\n4,5,6\n7,8,9\n", "ambiguous_header", "header_row=none"),
        ('a,b\n"1,234",5\n"2,500",6\n', "ambiguous_decimal", "decimal="),
        ("x\n1,5\n2,25\n", "ambiguous_delimiter", "delimiter="),
        ("s,a,b\np,<0.1,ND\nq,<0.1,ND\nr,1,2\nt,3,4\nu,5,6\n", "ambiguous_header", "header_row=0"),
        ('x,note\n1,fine\n2,"open\n3,lost\n4,lost\n', "unclosed_quote", "row 1"),
        ("id,a,b,c\na,0,1,2\nb,1,0,3\nc,2,3,0\n", "ambiguous_kind", "kind=table"),
    ],
    ids=lambda value: value[:20],
)
def test_a_doubtful_file_is_refused_with_its_cause(api, content, code, named):
    assert named in refusal(api.try_upload(content), code)
    assert not list((api.data_dir / "staging").glob("*/upload"))


def test_options_settle_what_is_ambiguous(api):
    text = 'a,b\n"1,234",5\n"2,500",6\n'
    assert table(api, api.upload(text, decimal=","))["rows"] == [[1.234, 5], [2.5, 6]]
    assert table(api, api.upload(text, decimal="."))["rows"] == [[1234, 5], [2500, 6]]
    assert api.upload("0,1,2\n1,0,3\n2,3,0\n", kind="table")["n_rows"] == 3
    assert table(api, api.upload("1,2\n3,4\n", header_row=0)) == {
        "columns": ["1", "2"],
        "rows": [[3, 4]],
    }


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"filename": "book.pkl"}, "unsupported_format"),
        ({"sheet": "one"}, "invalid_option"),
        ({"encoding": "ascii"}, "wrong_encoding"),
        *(
            ({"filename": f"a.{end}"}, "unreadable_file")
            for end in ("xlsx", "mat", "npz", "parquet", "csv.gz", "jsonl")
        ),
        ({"name_column": "absent"}, "unknown_column"),
        ({"encoding": "zip"}, "invalid_request"),
        ({"delimiter": "::"}, "invalid_request"),
        ({"header_row": 99}, "empty_data"),
        ({"delimeter": ";"}, "invalid_request"),
        ({"filename": "a.npy"}, "unreadable_file"),
        ({"filename": "a.json"}, "unreadable_file"),
    ],
)
def test_bad_options(api, options, code):
    assert refusal(api.try_upload(CLEAN, **options), code)


def test_penguins_read_as_pandas_reads_them(server, penguins, penguins_csv):
    expected = pd.read_csv(io.StringIO(penguins_csv)).select_dtypes("number")
    page = server.get(f"/v1/datasets/{penguins['id']}/rows", limit=1000).json()
    found = pd.DataFrame(page["rows"], columns=page["columns"])
    np.testing.assert_array_equal(found[expected.columns].to_numpy(float), expected.to_numpy(float))
    missing = {
        column["name"]: column["missing"] for column in penguins["columns"] if column["role"] == "feature"
    }
    assert missing == expected.isna().sum().to_dict()
    assert server.get(f"/v1/datasets/{penguins['id']}/rows", offset=343).json()["rows"] == page["rows"][343:]


def test_a_file_of_many_blocks(server):
    frame = pd.DataFrame(blobs(120_000, 4)).add_prefix("v")
    frame.loc[119_990, "v2"] = np.nan
    text = frame.to_csv(index=False, na_rep="n/a")
    dataset = server.upload(text)
    assert [column["missing"] for column in dataset["columns"]] == [0, 0, 1, 0]
    job = server.run(dataset, "kmeans", k=3, scores=False)
    exported = server.get(f"/v1/jobs/{job['id']}/table.csv").text
    found = pd.read_csv(io.StringIO(exported))
    pd.testing.assert_frame_equal(found[frame.columns], frame, check_exact=True)
    np.testing.assert_array_equal(found["cluster"].fillna(-2), server.array(job, "labels"))
    assert "oops" in notes(server.upload(text.replace("n/a", "oops")))["stray_text"]


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        ("NA;NA;NA;007", ["NA", None, None, "007"]),
        (";NA;NA;", [None, None, None, None]),
        ("z;1.234,5;1.234;", ["z", 1234.5, 1234, None]),
        ("z; 2,5 ;0,5;010\n;;;", ["z", 2.5, 0.5, "010"]),
    ],
)
def test_the_end_of_a_large_file_may_differ_from_its_start(api, last, expected):
    dataset = api.upload("tag;x;n;code\n" + "north;0,25;12;007\n" * 70_000 + last)
    rows = api.get(f"/v1/datasets/{dataset['id']}/rows", offset=69_999).json()["rows"]
    assert rows == [["north", 0.25, 12, "007"], expected]


def test_a_last_row_that_only_sounds_like_a_summary_stays(api):
    assert api.upload("year,x,quality\n2020,1,good\n2020,7,poor\n2020,2,average\n")["n_rows"] == 3
    assert api.upload("x,quality\n1,average\n3,poor\n2,average\n")["n_rows"] == 3


def test_names_win_over_a_serial_number(api):
    dataset = api.upload("序号,国家,x\n1,中国,1.5\n2,美国,2.5\n")
    assert roles(dataset) == {"序号": "annotation", "国家": "name", "x": "feature"}


@pytest.mark.parametrize("flaw", ["", "Chad"])
def test_names_with_a_blank_or_a_repeat_still_name_the_rows(server, flaw):
    dataset = server.upload(f"country,x\nChad,1\nPeru,2\n{flaw},3\nMali,11\nFiji,12\n")
    job = server.run(dataset, "kmeans", k=2, init={"rows": ["Peru", "Mali"]})
    clusters = server.get(f"/v1/jobs/{job['id']}/clusters").json()["items"]
    assert [item["members"] for item in clusters] == [["Chad", "Peru", flaw or "2"], ["Mali", "Fiji"]]
    assert roles(server.upload("group,x\na,1\na,2\nb,3\nb,4\n"))["group"] == "annotation"


@pytest.mark.parametrize("n_plain", [1, 40_000])
@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *((name, "cp1252") for name in ("São Paulo", "Zürich", "Temperature (°C)", "5 µg", "Größe")),
        *((name, "gb18030") for name in ("中国", "北京", "劉堃")),
        *(("−中", encoding) for encoding in ("utf-8", "utf-16", "utf-32")),
    ],
)
def test_one_name_tells_the_encoding(api, name, encoding, n_plain):
    plain = "abc,1.5\n" * n_plain
    dataset = api.upload(f"tag,x\n{plain}{name},2.5\n{plain}".encode(encoding))
    assert api.get(f"/v1/datasets/{dataset['id']}/rows", offset=n_plain).json()["rows"][0] == [name, 2.5]


def test_a_late_change_of_encoding_is_refused(api):
    content = ("tag,x\n" + "Zürich,1.5\n" * 60_000).encode() + "Genève,2\n".encode("cp1252")
    assert refusal(api.try_upload(content), "wrong_encoding")


def test_a_matrix_as_octave_saves_it(api):
    text = "# Created by Octave\n# name: X\n# type: matrix\n# rows: 3\n# columns: 2\n 1 2\n 3 4\n 5 6\n\n\n"
    assert table(api, api.upload(text, "x.txt"))["rows"] == [[1, 2], [3, 4], [5, 6]]


def test_a_header_of_rising_numbers_under_any_heading(api):
    spectra = pd.DataFrame(blobs(6), pd.Index(list("abcdef"), name="Variety"), [400, 410, 425])
    assert list(roles(api.upload(spectra.to_csv()))) == ["Variety", "400", "410", "425"]
    counts = pd.DataFrame(np.random.default_rng(0).integers(0, 50, (8, 5)))
    for header in (True, False):
        dataset = api.upload(counts.to_csv(index=False, header=header))
        assert table(api, dataset)["rows"] == counts.to_numpy().tolist()
    assert api.upload(as_csv(None, np.arange(1, 41).reshape(8, 5)))["n_rows"] == 8


def test_no_header(api):
    dataset = api.upload("1.5,2\n3,NA\n5,6\n")
    assert table(api, dataset) == {"columns": ["x0", "x1"], "rows": [[1.5, 2], [3, None], [5, 6]]}
    assert dataset["read"]["header_row"] is None


@pytest.mark.parametrize("header", ["country,1990,2000", "gene,0,30", ",0,1"])
def test_a_header_of_numbers(api, header):
    dataset = api.upload(f"{header}\na,1.5,2.5\nb,3.5,4.5\n")
    assert (dataset["n_rows"], list(roles(dataset))[1:]) == (2, header.split(",")[1:])


@pytest.mark.parametrize(
    ("heading", "first"), [("id", 1), ("", 0), ("Unnamed: 0", 0), ("sample_id", 500), ("Geneid", 70)]
)
def test_an_id_column_names_the_rows_and_is_not_clustered(server, heading, first):
    dataset = server.upload(
        as_csv([heading, "a", "b", "c"], [[first + i, *row] for i, row in enumerate(blobs())])
    )
    assert list(roles(dataset).values()) == ["name", "feature", "feature", "feature"]
    assert "names the rows" in notes(dataset)["name_column"]
    job = server.run(dataset, "kmeans", k=3, init={"rows": [str(first + i) for i in range(3)]})
    assert server.array(job, "labels").tolist() == [0, 1, 2] * 30


def test_a_measurement_that_counts_upwards_stays_a_feature(api):
    dataset = api.upload(as_csv(["x", "y"], [[i, i * i] for i in range(8)]))
    assert roles(dataset) == {"x": "feature", "y": "feature"}
    assert "counting_column" in notes(dataset)


def test_r_writes_its_header_one_cell_short(api):
    dataset = api.upload('"mpg"\t"wt"\n"Fiat"\t32.4\t2.2\n"Volvo"\t21.4\t2.78\n', "cars.tsv")
    assert roles(dataset) == {"x0": "name", "mpg": "feature", "wt": "feature"}
    assert table(api, dataset)["rows"] == [["Fiat", 32.4, 2.2], ["Volvo", 21.4, 2.78]]


def test_text_with_many_levels_is_an_annotation(api):
    dataset = api.upload(as_csv(["x", "tag"], [[i / 7, f"tag{i % 5000}"] for i in range(6000)]))
    assert dataset["columns"][1] == {"name": "tag", "type": "nominal", "role": "annotation", "missing": 0}


def test_codes_stay_as_typed_beside_a_missing_number(api):
    dataset = api.upload("x,country,zip,key\n1,NA,01234,9007199254740993\nNA,FR,75001,1\n3,007,10115,2\n")
    assert table(api, dataset)["rows"] == [
        [1, "NA", "01234", "9007199254740993"],
        [None, "FR", "75001", "1"],
        [3, "007", "10115", "2"],
    ]


def test_one_long_id_late_in_a_file_keeps_its_digits(api):
    ids = [*range(30_011), 2**53 + 1, *range(40_000, 50_000)]
    dataset = api.upload("id,x\n" + "".join(f"{number},1.5\n" for number in ids))
    assert [column["role"] for column in dataset["columns"]] == ["name", "feature"]
    page = api.get(f"/v1/datasets/{dataset['id']}/rows", offset=30_011, limit=1).json()
    assert page["rows"] == [["9007199254740993", 1.5]]


def test_gap_markers_are_missing_cells(api):
    dataset = api.upload("x,y\n..,1\n-,2\n1.5,3\nn/a,4\n#N/A,5\n2.5,7\n")
    assert dataset["columns"][0] == {"name": "x", "type": "interval", "role": "feature", "missing": 4}


def test_stray_text_is_named_and_the_column_stays_a_feature(server):
    dataset = server.upload("x,y\n1.5,1\n<0.1,3\n2.5,2\n3.5,9\n")
    assert roles(dataset)["x"] == "feature"
    assert "'<0.1', in row 1" in notes(dataset)["stray_text"]
    job = server.run(dataset, "kmeans", k=2)
    assert "Stray text in 'x'" in notes(job)["rows_left_out"]
    assert "\n<0.1,3,\n" in server.get(f"/v1/jobs/{job['id']}/table.csv").text


def test_numbers_with_units_are_named(api):
    assert "'12 kg'" in notes(api.upload("x,mass\n1,12 kg\n5,40 kg\n"))["numbers_kept_as_text"]
    assert "'12%'" in notes(api.upload("x,share\n1,12%\n5,40%\n"))["unit_dropped"]


def test_what_surrounds_a_long_table_is_named(api):
    rows = [[f"r{i}", *row] for i, row in enumerate(blobs(5000).tolist())] + [["中国", None, None, None]]
    dataset = api.upload(("Survey\n" + as_csv(["id", *"abc"], rows) + "注：估计值\n").encode("gb18030"))
    assert api.get(f"/v1/datasets/{dataset['id']}/rows", limit=6000).json()["rows"] == rows
    assert "'Survey'" in notes(dataset)["title_rows"]
    assert "估计值" in notes(dataset)["footnotes"]
    assert dataset["read"].items() >= {"encoding": "gb18030", "header_row": 1, "delimiter": ","}.items()


def test_an_aligned_table_whose_names_have_spaces(api):
    dataset = api.upload("car         mpg   wt\nFiat 128    32.4  2.2\nValiant     18.1  3.46\n", "cars.dat")
    assert table(api, dataset)["rows"] == [["Fiat 128", 32.4, 2.2], ["Valiant", 18.1, 3.46]]


def test_years_below_a_title_are_the_header(api):
    dataset = api.upload("GDP,,\n\nCountry,1990,2000\nChad,1.5,2\nPeru,3,4.5\n")
    assert table(api, dataset) == {
        "columns": ["Country", "1990", "2000"],
        "rows": [["Chad", 1.5, 2], ["Peru", 3, 4.5]],
    }


def test_whole_numbers_under_an_empty_heading_stay_a_feature(api):
    assert set(roles(api.upload("a,,c\n1.5,7,3\n2.5,9,1\n")).values()) == {"feature"}


def test_repeated_and_empty_headings_get_distinct_names(api):
    assert list(roles(api.upload("a,a,,a_2\n1,2,3,4\n"))) == ["a", "a_3", "x2", "a_2"]


def test_chinese_in_gb18030(api):
    rows = [["中国", 1.5], ["美国", 2.5], ["阿根廷", 3.5]]
    dataset = api.upload(as_csv(["国家", "人口"], rows).encode("gb18030"), "国家.csv")
    assert table(api, dataset) == {"columns": ["国家", "人口"], "rows": rows}
    assert dataset["name"] == "国家.csv"


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f4", "i2", "u1", "?"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_an_array_keeps_its_dtype(server, dtype, order):
    array = np.array([[0, 1, 7], [3, 0, 5]], dtype, order=order)
    dataset = server.upload(array)
    assert dataset["dtype"] == array.dtype.name
    assert table(server, dataset)["rows"] == array.tolist()
    assert sorted(server.array(server.run(dataset, "kmeans", k=2), "centers").tolist()) == array.tolist()


@pytest.mark.parametrize(
    ("array", "code"),
    [
        (np.array([{"a": 1}]), "unreadable_file"),
        (np.array(["a"]), "unsupported_dtype"),
        (np.ones((2, 2), complex), "unsupported_dtype"),
        (np.ones((2, 2, 2)), "unsupported_shape"),
        (np.ones((0, 2)), "empty_data"),
        (np.ones((1, 100_001)), "too_many_columns"),
    ],
)
def test_arrays_that_are_no_table(api, array, code):
    assert refusal(api.try_upload(array), code)


def test_a_truncated_array_is_refused(api):
    np.save(buffer := io.BytesIO(), blobs())
    assert refusal(api.try_upload(buffer.getvalue()[:-8], "a.npy"), "unreadable_file")


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table"])
def test_json_as_pandas_writes_it(api, orient):
    frame = pd.DataFrame(ROWS, columns=HEADER).set_index("town").assign(lake=["yes", "yes", "no"])
    found = table(api, api.upload(frame.to_json(orient=orient), "a.json"))
    assert (found["columns"][1:], found["rows"]) == (list(frame), frame.reset_index().to_numpy().tolist())


def test_the_name_of_an_index_under_two_levels_of_headings_is_no_row(api):
    frame = pd.DataFrame([row[1:] for row in ROWS], pd.Index([row[0] for row in ROWS], name="city"))
    frame.columns = pd.MultiIndex.from_product([["census"], HEADER[1:]])
    frame.to_excel(content := io.BytesIO())
    found = table(api, api.upload(content.getvalue(), "a.xlsx"))
    assert found == {"columns": ["city", *HEADER[1:]], "rows": ROWS}


def test_json_in_its_forms(api):
    reply = api.http.post("/v1/datasets", json={"name": "towns", "columns": HEADER, "rows": ROWS})
    assert (reply.status_code, reply.json()["name"]) == (201, "towns")
    assert api.get(reply.headers["location"]).json() == reply.json()
    records = api.upload(json.dumps([dict(zip(HEADER, row, strict=True)) for row in ROWS]), "towns.json")
    frame = pd.DataFrame(ROWS, columns=HEADER)
    by_row = table(api, api.upload(frame.to_json(), "a.json"))["rows"]
    assert by_row == [[number, *row] for number, row in enumerate(ROWS)]
    for dataset in (reply.json(), records, api.upload(json.dumps(frame.to_dict("list")), "a.json")):
        assert table(api, dataset) == {"columns": HEADER, "rows": ROWS}
    assert table(api, api.upload("[[1, null], [NaN, 2], [3, 4]]", "a.json"))["rows"][:2] == [
        [1, None],
        [None, 2],
    ]


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ({"rows": [[1, 2], [3]]}, "ragged_row"),
        ({"columns": ["a"], "rows": [[1, 2]]}, "ragged_row"),
        ({"rows": [[[1], 2]]}, "invalid_table"),
        ({"rows": [[1]], "colums": ["a"]}, "invalid_table"),
        ({"rows": []}, "empty_data"),
    ],
)
def test_bad_json_tables(api, body, code):
    assert refusal(api.http.post("/v1/datasets", json=body), code)


def test_multipart(api):
    dataset = api.http.post("/v1/datasets", files={"file": ("städte.csv", CLEAN.encode())}).json()
    assert (dataset["name"], table(api, dataset)["rows"]) == ("städte.csv", ROWS)
    misnamed = api.http.post("/v1/datasets", files={"data": ("a.csv", CLEAN.encode())})
    assert "`file`" in refusal(misnamed, "invalid_form")
    cut_short = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\nx\n1\n'
    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    assert refusal(api.http.post("/v1/datasets", content=cut_short, headers=headers), "invalid_form")
