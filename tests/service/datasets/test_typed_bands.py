"""The fast route for large text stores what the text route stores, or gives way to it."""

import numpy as np
import pyarrow as pa
import pytest

from gpu_kernels import InputError
from service.core.settings import Settings
from service.datasets.ingest import UPLOAD, ingest
from service.datasets.limits import DatasetLimits
from service.datasets.readers import delimited, typed_bands
from service.datasets.schemas import ReadOptions
from service.storage.directory import DataDirectory
from service.storage.disk_limits import DiskLimits

N_ROWS = 30_000


def lines(header, row, last=""):
    return "\n".join([header, *(row.format(i=i, five=99_999 - i) for i in range(N_ROWS)), last])


def read(folder, content, quota=None, **options):
    folder.mkdir()
    (folder / UPLOAD).write_text(content)
    limits = DatasetLimits(
        Settings(), DiskLimits(DataDirectory(folder), 0, 0, quota, 0), 1 << 30, pa.cpu_count()
    )
    fields = ingest(folder / UPLOAD, ReadOptions(filename="a.csv", **options), limits)
    features, others = np.load(folder / "features.npy"), folder / "others.arrow"
    del fields["size_bytes"]  # Arrow's padding follows the bands.
    return fields | {
        "files": sorted(path.name for path in folder.iterdir()),
        "features": (features.shape, features.tobytes()),
        "others": others.exists() and pa.ipc.open_file(others).read_all(),
    }


@pytest.fixture
def routes(monkeypatch):
    """Makes short files take several bands, and lists whether the fast route read each."""
    taken = []

    def spy(*arguments):
        columns = typed_bands.read_typed(*arguments)
        taken.append(columns is not None)
        return columns

    monkeypatch.setattr(delimited, "read_typed", spy)
    monkeypatch.setattr(delimited, "_SAMPLE_BYTES", 1 << 12)
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 1 << 16)
    monkeypatch.setattr(typed_bands, "_MIN_BYTES", 0)
    return taken


WIDE = "\n".join(",".join(f"{prefix}{place}" for place in range(3000)) for prefix in ["g", "1", "2.", "3."])
CASES = {
    "whole numbers": (True, lines("a,b", "{five},{i}", "-0,NA"), {}),
    "one column": (True, lines("a", "{i}.5", "\n\n7"), {}),
    "wide": (True, WIDE, {}),
    "margins": (True, lines(",a,b,", ",{i}.5,7,"), {}),
    "blank lines": (True, lines("a,b", "{i}.5,7\n"), {}),
    "ids": (True, lines("id,a", "{i},2.5"), {}),
    "totals": (True, lines("town,a", "t{i},2.5", f"Total,{2.5 * N_ROWS}"), {}),
    "footnotes": (True, lines("a,b", "{i}.5,7", "\nSource: a census"), {}),
    "shorter numbers later": (True, lines("n,a", "{five},2.5", "0,1.5\n7,1.5"), {}),
    "stated names": (True, lines("a,dose", "2.5,{i}.50"), {"name_column": "dose"}),
    "a comma in a remark": (True, lines("remark,a,b", "fine,7,1.234").replace("fine", '"1,2"', 1), {}),
    "a late fraction": (False, lines("a,b", "{five},{i}", "1.234,7"), {}),
    "a late point among commas": (False, lines("a;b", "2,5;{i}", "2,5;1.234"), {}),
    "a late word": (False, lines("a,b", "{i}.5,7", "oops,7\n1.5,7"), {}),
    "a late hexadecimal": (False, lines("a,b", "{five},{i}", "0x1F,7\n1,7"), {}),
    "a late long id": (False, lines("id,a", "{i},2.5", f"{2**53 + 1},2.5"), {}),
    "late padded codes": (False, lines("zip,a", "{five},2.5", "01234,2.5\n" * N_ROWS), {}),
    "a late empty row": (False, lines("a,b", "{i}.5,7", ",\n1.5,7"), {}),
    "quoted line ends": (False, lines("a,remark", '{i}.5,"one\ntwo"'), {}),
}


@pytest.mark.parametrize("case", CASES)
def test_both_routes_store_the_same(case, routes, tmp_path, monkeypatch):
    is_fast, content, options = CASES[case]
    fast = read(tmp_path / "fast", content, **options)
    monkeypatch.setattr(typed_bands, "_MIN_BYTES", 1 << 40)
    text = read(tmp_path / "text", content, **options)
    assert [name for name in text if fast[name] != text[name]] == []
    assert routes == [is_fast, False]


def test_writing_stops_at_the_quota(routes, tmp_path):
    with pytest.raises(InputError, match="JULEI_USER_DISK"):
        read(tmp_path / "fast", lines("a,b", "{i}.5,7"), quota=8 * N_ROWS)
    assert sum(path.stat().st_size for path in (tmp_path / "fast").glob("*.npy")) <= 8 * N_ROWS + 128
