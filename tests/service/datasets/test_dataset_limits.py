"""Past a stated limit, the refusal names the setting, and the server carries on."""

import asyncio
import gzip
import time

import numpy as np
import pandas as pd
import pytest

from gpu_kernels import InputError
from service.core.pool import OverrunError, Pool, TaskBudget
from service.core.settings import Settings
from service.datasets.limits import DatasetLimits
from tests.service.files import mat, mat73, npz, with_member, workbook, written
from tests.service.helpers import refusal
from tests.service.server import Server

SHEET = "xl/worksheets/sheet1.xml"
ROWS = [["a", "b"], *([i, i / 3] for i in range(10))]


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    limits = {"JULEI_MAX_INFLATED": "1MB", "JULEI_MAX_CELLS": "300000", "JULEI_PARSE_MEMORY": "150MB"}
    server = Server(tmp_path_factory.mktemp("strict"), "--device", "cpu", env=limits)
    try:
        yield server.start(wait_until_ready=False)
    finally:
        server.stop()


def with_far_cell(cell):
    row = f'<row r="1048576"><c r="XFD1048576"{cell}</row></sheetData>'.encode()
    return with_member(workbook("xlsx", a=ROWS), SHEET, lambda xml: xml.replace(b"</sheetData>", row))


def test_a_cell_far_from_the_table(api):
    assert "XFD1048576" in refusal(api.try_upload(with_far_cell("><v>1</v></c>"), "a.xlsx"), "too_many_cells")
    assert api.upload(with_far_cell(' s="0"/>'), "a.xlsx")["n_rows"] == 10


def test_a_far_cell_in_an_ods_file(api):
    far = (
        b'<table:table-row table:number-rows-repeated="1048000"><table:table-cell/></table:table-row>'
        b'<table:table-row><table:table-cell table:number-columns-repeated="16000"/>'
        b'<table:table-cell office:value-type="float" office:value="1"/></table:table-row></table:table>'
    )
    content = with_member(
        workbook("ods", a=ROWS), "content.xml", lambda xml: xml.replace(b"</table:table>", far)
    )
    assert "WQK1048012" in refusal(api.try_upload(content, "a.ods"), "too_many_cells")


def test_files_that_inflate_past_the_limit(strict):
    zeros = np.zeros((100_000, 2))
    files = {
        "a.csv.gz": gzip.compress(b"0,0\n" * 300_000),
        "a.npz": npz(X=zeros),
        "a.mat": mat(X=zeros),
        "b.mat": mat73(X=zeros),
        "a.xlsx": with_member(workbook("xlsx", a=ROWS), SHEET, lambda xml: xml + b" " * 1_100_000),
    }
    for filename, content in files.items():
        assert "JULEI_MAX_INFLATED" in refusal(strict.try_upload(content, filename), "inflates_too_far")
    assert not list((strict.data_dir / "staging").glob("*/upload"))


def test_only_a_large_file_is_held_to_the_ratio():
    limits = DatasetLimits(Settings(), None, memory=0, threads=1)
    limits.require_inflatable(10**5, 10**8)
    limits.require_inflatable(10**7, 10**9)
    with pytest.raises(InputError, match="JULEI_MAX_INFLATION_RATIO"):
        limits.require_inflatable(10**6, 10**9)


def test_too_many_cells(strict):
    zeros = np.zeros((100_001, 3), "u1")
    frame = pd.DataFrame(zeros, columns=list("abc"))
    for content, filename in (
        (zeros, ""),
        (frame.to_csv(), "a.csv"),
        (written(frame.to_parquet), "a.parquet"),
    ):
        assert "JULEI_MAX_CELLS" in refusal(strict.try_upload(content, filename), "too_many_cells")


def test_a_file_that_takes_more_memory_than_its_size_suggests(strict):
    content = "[" + "[]," * 4_000_000 + "[]]"
    assert "took more than" in refusal(strict.try_upload(content, "a.json"), "insufficient_memory")
    assert strict.upload("x\n1\n2\n")["n_rows"] == 2


def test_a_helper_that_runs_past_its_time_is_replaced():
    async def overrun():
        pool = Pool(1)
        try:
            with pytest.raises(OverrunError, match="seconds"):
                await pool.run_within(TaskBudget(10**9, 0.1), time.sleep, 3600)
            return await pool.run(abs, -1)
        finally:
            pool.close()

    assert asyncio.run(overrun()) == 1
