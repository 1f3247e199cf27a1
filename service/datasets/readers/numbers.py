"""Deciding which columns of text are numbers, and reading them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_kernels import InputError
from gpu_kernels.common import Array
from service.core.problems import Note, counted, listed, quoted
from service.datasets.readers.common import RawColumn

# In a numeric column these mean "missing". In a text column they stay as typed: NA is also Namibia.
_GAP_MARKERS = r". .. ... … - -- – — ? NA N/A N.A. #N/A <NA> NaN NULL None \N"
GAPS = frozenset(["", *f"{_GAP_MARKERS} {_GAP_MARKERS.lower()} {_GAP_MARKERS.upper()}".split()])

_SAMPLE_CELLS = 1000
_UNITS = "%％$€£¥￥"


def _number_pattern(decimal: str) -> str:
    point, group = (r"\.", ",") if decimal == "." else (",", r"\.")
    whole = rf"(?:[1-9][0-9]{{0,2}}(?:[{group}'’ \xa0{chr(0x202F)}][0-9]{{3}})+|[0-9]+)"
    digits = rf"(?:{whole}(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][+-]?[0-9]+)?"
    unit = rf"[ \xa0{chr(0x202F)}]?[{_UNITS}]"
    amount = rf"[{_UNITS}] ?[+−-]?{digits}|{digits}(?:{unit})?"
    return rf"^[+−-]?(?:{amount}|(?i:inf|infinity))$"


# Python's `re` and Arrow's RE2 read these alike.
_NUMBER = {decimal: re.compile(_number_pattern(decimal)) for decimal in ".,"}
# Negative numbers as accountants and word processors write them.
_NEGATIVE = re.compile(r"^(?:\(([0-9][0-9.,]*%?)\)|([0-9][0-9.,]*)-|[–—]([0-9][0-9.,]*%?))$")
_FULL_WIDTH = re.compile("[－０-９．，]+")
_NUMBER_WITH_UNIT = re.compile(
    r"\W{0,3}[0-9][0-9., ]*\s?[^0-9]{0,6}|[A-Z]{3} ?[0-9]+[.,][0-9.,]+|[-0-9.]+[dD][-+0-9]+"
)


@dataclass
class Parsed:
    cells: RawColumn  # as they were typed
    numbers: Array | None  # NaN where missing; None for a text column
    n_stray: int = 0
    notes: list[Note] = field(default_factory=list)


def is_number(cell: str) -> bool:
    return any(pattern.match(cell) for pattern in _NUMBER.values())


def is_word(cell: str) -> bool:
    return cell not in GAPS and not is_number(cell)


def plain_numbers(cells: pa.ChunkedArray) -> Array | None:
    """The fast path: every cell is a number as a program writes it, or a gap."""
    head = cells[:64]  # A failing cast is slow, so try each on a few cells first.
    if _cast(head) is not None and (numbers := _cast(cells)) is not None:
        return numbers
    return None if _cast(_without_gaps(head)) is None else _cast(_without_gaps(cells))


def proven_decimal(cells: Iterable[str]) -> str | None:
    """The decimal mark that some of these cells need, if none needs the other."""
    readable = {tuple(mark for mark in ".," if _NUMBER[mark].match(cell)) for cell in cells}
    needed = [marks[0] for marks in readable if len(marks) == 1]
    return needed[0] if len(needed) == 1 else None


def choose_decimal(
    doubtful: dict[str, pa.ChunkedArray], plain: dict[str, pa.ChunkedArray], *, has_semicolons: bool = False
) -> str:
    """The file's decimal mark, from its columns that are not plain numbers and those that are.

    Semicolons between cells come with decimal commas, so there a point may mark thousands as well.
    """
    marks = ",." if has_semicolons else ","
    marked = [
        (name, cell)
        for name, cells in ((doubtful | plain) if has_semicolons else doubtful).items()
        if _is_mostly_numbers(sample := _sample(cells))
        for cell in sample
        if any(mark in cell for mark in marks) and is_number(cell)
    ]
    if not marked:
        return "."
    numbers = [cell for cells in (doubtful | plain).values() for cell in _sample(cells) if is_number(cell)]
    need_point = sum(not _NUMBER[","].match(cell) for cell in numbers)
    need_comma = sum(not _NUMBER["."].match(cell) for cell in numbers)
    if not need_point and not need_comma:
        name, cell = marked[0]
        raise InputError(
            "ambiguous_decimal",
            f"In column {quoted(name)}, {quoted(cell)} may have decimals or thousands. "
            "Pass decimal=, if a comma marks the decimals, or decimal=. if a point does.",
        )
    return "," if need_comma > need_point else "."


def parse_column(name: str, cells: RawColumn, plain: Array | None, decimal: str) -> Parsed:
    """A column is numeric if most of its cells are. Whatever that decision loses is named in a note."""
    if cells.text is None:
        return Parsed(cells, cells.numbers)
    if cells.is_nominal:
        message = (
            f"Column {quoted(name)} looks numeric, but was sent as text or categories: it is not a feature."
        )
        notes = [Note(code="codes_kept_as_text", message=message)]
        return Parsed(cells, None, notes=notes if _is_mostly_numbers(_sample(cells.text)) else [])
    if cells.numbers is None and plain is not None and decimal == ".":
        parsed = Parsed(cells, plain)
    elif cells.numbers is not None or _is_mostly_numbers(sample := _sample(cells.text)):
        parsed = _parse_carefully(name, cells, decimal)
    else:
        return Parsed(cells, None, notes=_notes_on_text(name, sample))
    if parsed.numbers is not None and (code := _find_code(cells.text, parsed.numbers)):
        message = (
            f"Column {quoted(name)} holds codes such as {quoted(code)}, so it is text and not a feature."
        )
        return Parsed(cells, None, notes=[Note(code="codes_kept_as_text", message=message)])
    return parsed


def read_numbers(cells: pa.ChunkedArray, decimal: str) -> tuple[Array, Array]:
    """The numbers, with NaN for gaps and stray text, and the rows of the stray text."""
    text = _without_gaps(cells)
    is_readable = pc.match_substring_regex(text, _NUMBER[decimal].pattern)
    plain = pc.if_else(is_readable, text, None)
    present = _marks_in(plain)
    replacements = dict.fromkeys(("," if decimal == "." else ".") + "'’ \xa0\u202f" + _UNITS, "")
    for mark, replacement in [*replacements.items(), (",", "."), ("−", "-")]:
        if mark in present:
            plain = pc.replace_substring(plain, mark, replacement)
    plain = (
        pc.if_else(pc.match_substring_regex(plain, "^[+-]{2}"), None, plain)
        if present & set(_UNITS)
        else plain
    )
    is_stray = pc.and_(text.is_valid(), plain.is_null())
    return np.asarray(plain.cast(pa.float64()).to_numpy()), np.flatnonzero(is_stray.to_numpy())


def _marks_in(cells: pa.ChunkedArray) -> set[str]:
    """A quick look at the raw bytes, which may also find marks in cells that are null."""
    marks = set()
    for chunk in cells.chunks:
        content = buffer.to_pybytes() if (buffer := chunk.buffers()[2]) else b""
        marks |= {mark for mark in ",.'’ \xa0\u202f−" + _UNITS if mark.encode() in content}
    return marks


def _cast(cells: pa.ChunkedArray) -> Array | None:
    try:
        return np.asarray(cells.cast(pa.float64()).to_numpy())
    except pa.ArrowInvalid:
        return None


def _without_gaps(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.is_in(cells, pa.array(GAPS)), None, cells)


def _sample(cells: pa.ChunkedArray) -> list[str]:
    """Cells that are not gaps, from ten places down the column."""
    if len(cells) > _SAMPLE_CELLS:
        cells = cells.drop_null()
        starts = range(0, len(cells), max(len(cells) // 10, _SAMPLE_CELLS // 10))
        texts = [text for start in starts for text in cells.slice(start, _SAMPLE_CELLS // 10).to_pylist()]
    else:
        texts = cells.drop_null().to_pylist()
    return [text.strip() for text in texts if text.strip() not in GAPS]


def _is_mostly_numbers(sample: list[str]) -> bool:
    n_plain = sum(map(is_number, sample))
    n_negative = sum(bool(_NEGATIVE.match(cell)) for cell in sample) if n_plain else 0
    return 2 * (n_plain + n_negative) > len(sample) or not sample


def _parse_carefully(name: str, cells: RawColumn, decimal: str) -> Parsed:
    text = _without_gaps(cells.text)
    numbers, stray = read_numbers(text, decimal)
    notes = []
    if negative := next(filter(_NEGATIVE.match, text.take(stray[:1000]).to_pylist()), None):
        text = pc.replace_substring_regex(text, _NEGATIVE.pattern, r"-\1\2\3")
        numbers, stray = read_numbers(text, decimal)
        message = f"In column {quoted(name)}, cells such as {quoted(negative)} were read as negative."
        notes.append(Note(code="negative_notation", message=message))
    if cells.numbers is not None:
        numbers = np.where(np.isnan(cells.numbers), numbers, cells.numbers)
    examples = list(dict.fromkeys(text.take(stray[:1000]).to_pylist()))
    if len(stray) and len(stray) >= np.count_nonzero(~np.isnan(numbers)):
        return Parsed(cells, None, notes=[_kept_as_text(name, examples[0])])
    notes += _notes_on_units(name, text, numbers)
    if not len(stray):
        return Parsed(cells, numbers, notes=notes)
    if example := next(filter(_FULL_WIDTH.fullmatch, examples), None):
        raise InputError(
            "unknown_notation", f"Column {quoted(name)} holds {quoted(example)}. Use plain digits."
        )
    message = (
        f"Column {quoted(name)} is numeric but for {counted(len(stray), 'cell')}, read as missing: "
        f"{listed(examples, 5)}, in row {listed(stray)}."
    )
    return Parsed(cells, numbers, len(stray), [*notes, Note(code="stray_text", message=message)])


def _notes_on_units(name: str, text: pa.ChunkedArray, numbers: Array) -> list[Note]:
    """A sign is dropped from its number, so 12% is 12. That is safe only if all are on one scale."""
    units, is_bare = [], np.isfinite(numbers)
    for unit in sorted(_marks_in(text) & set(_UNITS)):
        has_unit = pc.match_substring(text, unit).fill_null(False).to_numpy() & np.isfinite(numbers)
        if has_unit.any():
            units.append(text[int(has_unit.argmax())].as_py())
            is_bare &= ~has_unit
    if not units:
        return []
    bare = np.abs(numbers[is_bare])
    if len(units) == 1 and units[0][-1] in "%％" and bare.any() and bare.max() <= 1:
        units.append(f"{bare.max():g}")
    if len(units) > 1:
        raise InputError(
            "mixed_units", f"Column {quoted(name)} holds {listed(units)}. Write them in one unit."
        )
    message = f"In column {quoted(name)}, cells such as {quoted(units[0])} were read without their sign"
    return [Note(code="unit_dropped", message=f"{message}, and not rescaled.")]


def _notes_on_text(name: str, sample: list[str]) -> list[Note]:
    """Add a note if a text column might have been meant as numbers."""
    n_numberlike = sum(
        is_number(cell) or bool(_NUMBER_WITH_UNIT.fullmatch(cell) or _FULL_WIDTH.fullmatch(cell))
        for cell in sample
    )
    if 10 * n_numberlike < len(sample):
        return []
    return [_kept_as_text(name, next(cell for cell in sample if not is_number(cell)))]


def _kept_as_text(name: str, example: str) -> Note:
    message = (
        f"Column {quoted(name)} is text and not a feature, because cells such as {quoted(example)} are not "
        "plain numbers. To cluster on it, remove units, signs and words, and keep to one decimal mark."
    )
    return Note(code="numbers_kept_as_text", message=message)


def _find_code(cells: pa.ChunkedArray, numbers: Array) -> str | None:
    """A cell that reading as a number would spoil: padded with zeros to a fixed width, or too long."""
    if (np.trunc(numbers[:64]) < numbers[:64]).any():
        return None
    sample = _sample(cells)
    if (is_long := numbers >= 2**53).any():  # The sample may have missed it.
        sample.append(cells[int(is_long.argmax())].as_py().strip())
    if not all(cell.isdigit() and cell.isascii() for cell in sample):
        return None
    is_fixed_width = len(set(map(len, sample))) == 1
    for cell in sample:
        if (is_fixed_width and len(cell) > 1 and cell[0] == "0") or (len(cell) > 15 and float(cell) >= 2**53):
            return cell
    return None
