"""From bytes to text. charset-normalizer finds the encoding, and Python's codecs decode."""

import codecs
import shutil
from pathlib import Path

from charset_normalizer import CharsetMatch, from_bytes

from gpu_kernels import InputError
from service.datasets.readers.common import ReadContext

# Unrestricted, the detector takes GB18030 for Korean. Of equally good readings the earlier wins: "°C" in
# cp1252 is also a rare character of GB18030, but is not in GB2312, its everyday part.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "gb2312", "cp1252", "gb18030"]
_BLOCK_BYTES = 1 << 18


def to_utf8(context: ReadContext) -> None:
    """Rewrite a text file as UTF-8 with no byte order mark, unless it is that already."""
    path, encoding = context.path, context.options.encoding
    sample = _non_ascii_lines(path)
    if not encoding:
        matches = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=1.0, preemptive_behaviour=False)
        if not matches:
            raise _not_text()
        encoding = min(matches, key=_rank).encoding.replace("gb2312", "gb18030").replace("_", "-")
        if not encoding.startswith("utf"):
            message = f"The text was read as {encoding}. If names look garbled, pass `encoding`, such as "
            context.note("guessed_encoding", message + "cp1252, gb18030 or shift_jis.")
    context.choices["encoding"] = encoding
    try:
        with path.open(encoding=encoding, newline="") as text:
            if encoding == "utf-8" and not sample.startswith(codecs.BOM_UTF8):
                while sample and text.read(_BLOCK_BYTES):  # Only to check the rest.
                    pass
            else:
                with context.rewritten() as new, new.open("w", encoding="utf-8", newline="") as file:
                    file.write(text.read(1).removeprefix("\ufeff"))
                    shutil.copyfileobj(text, file)
    except UnicodeError as error:
        message = f"The file is not {encoding} throughout. Pass its `encoding`, or save it again as UTF-8."
        raise InputError("wrong_encoding", message) from error
    with path.open("rb") as written:
        if b"\0" in written.read(_BLOCK_BYTES):
            raise _not_text()


def _non_ascii_lines(path: Path) -> bytes:
    """The first lines that are not ASCII. The detector looks at 2 kB, which digits would otherwise fill."""
    lines = b""
    with path.open("rb") as file:
        while len(lines) < _BLOCK_BYTES and (block := file.read(_BLOCK_BYTES) + file.readline()):
            if b"\0" in block and file.tell() == len(block):  # UTF-16 and UTF-32 cannot be cut at a byte.
                return block + file.read()
            if not block.isascii():
                lines += b"".join(line for line in block.splitlines(keepends=True) if not line.isascii())
    return lines


def _rank(match: CharsetMatch) -> tuple[bool, float, int]:
    """The detector's own order is made for prose, and puts cp1252 first for UTF-8 with a few − signs."""
    return match.encoding != "utf_8", match.chaos, min(map(_ENCODINGS.index, match.could_be_from_charset))


def _not_text() -> InputError:
    return InputError(
        "unreadable_file",
        "The file is not text in an encoding that could be recognised. If it is text, pass `encoding`, "
        "such as utf-16-le; if it is a workbook or compressed, end its name in .xlsx or .gz.",
    )
