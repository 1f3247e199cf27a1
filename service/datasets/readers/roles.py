"""Which column names the rows, and which are clustered by default."""

import re
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_kernels import InputError
from gpu_kernels.common import Array
from service.core.problems import Note, listed, quoted
from service.datasets.readers.numbers import Parsed
from service.datasets.readers.values import shown

Role = Literal["name", "feature", "annotation"]

# Whole numbers under these headings are identifiers. The empty one is R's and pandas' row index.
_ID_HEADING = re.compile(
    r"(?i:|(.*[ _.-])?id|id[ _.-].*|unnamed: 0|row[ _.]?names?|序号|编号"
    r"|(gene|entrez|subject|patient|participant)(id)?|sampleid)|.*[a-z]I[dD]"
)
# These might also head a measurement, so numbers under them must count the rows.
_COUNTER_HEADING = re.compile(
    r"(?i)#|(.*[ _.-])?(no|nr|num|number)\.?|index|idx|row|obs|case|sample|item|name"
)


# Text under these names the rows better than a serial number does.
_NAME_HEADING = re.compile(
    r"(?i)(.*[ _.-])?(name|symbol|country|city|province)|国家(/?地区)?|地区|城市|省份?|姓名|.*名称?"
)
_LABEL_HEADING = re.compile(r"(?i)class|label|target|cluster|group|species|category|year|date|类别|标签|年份")
_MIN_DISTINCT_SHARE = 0.75  # of names, so that a few blank or repeated ones do not matter
_SERIAL_HEADING = re.compile(r"(?i)|#|no\.?|index|unnamed: 0|序号")


def is_row_heading(heading: str) -> bool:
    """Whether this is what people write above the names of their rows."""
    return any(pattern.fullmatch(heading) for pattern in (_ID_HEADING, _COUNTER_HEADING, _NAME_HEADING))


def assign_roles(
    columns: dict[str, Parsed], header: list[str] | None, name_column: str | None
) -> tuple[dict[str, Role], list[Note]]:
    """`header` has the headings as typed. `name_column` is the user's choice, with "" for none."""
    if name_column and name_column not in columns:
        message = f"`name_column` is {quoted(name_column)}, but the columns are {listed(list(columns), 30)}."
        raise InputError("unknown_column", message)
    headings = dict(zip(columns, header, strict=True)) if header else {}
    numeric = {name: column.numbers for name, column in columns.items() if column.numbers is not None}
    empty = [name for name, numbers in numeric.items() if np.isnan(numbers[0]) and np.isnan(numbers).all()]
    first = next(iter(columns))
    headed = [name for name in numeric if name in headings and (headings[name] or name == first)]
    ids = [name for name in headed if _is_id(headings[name], numeric[name])]
    if name_column == "" or len(ids) + len(empty) == len(numeric) == len(columns):
        ids = []  # The user said so, or there is nothing else in the table.
    chosen = _find_names(columns, headings, ids) if name_column is None else name_column

    unheaded = (name for name in numeric if headings.get(name) == "" and name not in (*empty, first))
    jottings = [name for name in unheaded if 2 * np.isnan(numeric[name]).sum() > len(numeric[name])]
    set_aside = {*ids, *empty, *jottings}
    roles: dict[str, Role] = {
        name: "feature" if name in numeric and name not in set_aside else "annotation" for name in columns
    }
    notes = []
    if chosen:
        roles[chosen] = "name"
    if chosen and name_column is None:
        message = (
            f"Column {quoted(chosen)} names the rows and is not clustered. `name_column` overrides this."
        )
        notes.append(Note(code="name_column", message=message))
    if other_ids := [name for name in ids if name != chosen]:
        message = f"Column {listed(other_ids)} holds identifiers, and is clustered only if a job names it."
        notes.append(Note(code="id_column", message=message))
    if jottings:
        message = f"Column {listed(jottings)} has no heading and few values, so it is not a feature."
        notes.append(Note(code="sparse_column", message=message))
    if empty:
        notes.append(Note(code="empty_column", message=f"Column {listed(empty)} has no values."))
    if roles[first] == "feature" and len(numeric) > 1 and len(numeric[first]) > 4 and _counts(numeric[first]):
        message = (
            f"Column {quoted(first)} counts the rows, yet is a feature. If it is an id, pass name_column."
        )
        notes.append(Note(code="counting_column", message=message))
    suspects = filter(_LABEL_HEADING.fullmatch, numeric)
    if labels := [name for name in suspects if roles[name] == "feature" and is_whole(numeric[name])]:
        message = (
            f"Column {listed(labels)} may label the rows and not measure them, yet is a feature. To keep it "
            "out of a job, choose the `columns`, or name it in `class_column`."
        )
        notes.append(Note(code="label_like_column", message=message))
    if "feature" not in roles.values():
        notes.append(Note(code="no_features", message="No column holds numbers to cluster."))
    return roles, notes


def is_whole(numbers: Array) -> bool:
    numbers = numbers.astype(np.float64, copy=False)
    return bool(((np.trunc(numbers) == numbers) & (np.abs(numbers) < 2**53)).all())


def _counts(numbers: Array) -> bool:
    return numbers[0] in (0, 1) and bool((numbers == int(numbers[0]) + np.arange(len(numbers))).all())


def _is_id(heading: str, numbers: Array) -> bool:
    if _ID_HEADING.fullmatch(heading):
        present = numbers[~np.isnan(numbers)]
        return len(present) > 0 and is_whole(present)
    return bool(_COUNTER_HEADING.fullmatch(heading)) and _counts(numbers)


def _find_names(columns: dict[str, Parsed], headings: dict[str, str], ids: list[str]) -> str | None:
    """The first column without repeats that is an id, or is text and comes first or is headed as names.

    Failing that, the first such text with few repeats or blanks.
    """
    serial = flawed = None
    for position, (name, column) in enumerate(columns.items()):
        if column.numbers is not None:
            if name in ids and len(np.unique(column.numbers)) == len(column.numbers):
                if not _SERIAL_HEADING.fullmatch(headings[name]):
                    return serial or name
                serial = serial or name
        elif position == 0 and headings.get(name) == "":
            return name
        elif position == 0 or (name in headings and is_row_heading(headings[name])):
            cells = shown(column.cells)
            if _distinct_share(cells[:1000]) < _MIN_DISTINCT_SHARE:
                continue
            if (share := _distinct_share(cells)) == 1:
                return name
            flawed = flawed or (name if share >= _MIN_DISTINCT_SHARE else None)
    return flawed or serial


def _distinct_share(cells: pa.ChunkedArray) -> float:
    return int(pc.count_distinct(cells).as_py()) / len(cells)
