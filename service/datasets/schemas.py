import codecs
from datetime import datetime
from typing import Annotated, Literal, NotRequired

from pydantic import BaseModel, Field, field_validator
from typing_extensions import TypedDict

from service.accounts.paths import ServerPath
from service.core.problems import Note
from service.core.validation import RequestModel

Cell = float | int | str | None
Kind = Literal["table", "distances"]


class Column(TypedDict):
    name: str
    type: Literal["interval", "nominal"]
    role: Literal["name", "feature", "annotation"]
    missing: int
    unreadable: NotRequired[int]  # how many of the missing cells hold stray text
    fill_values: NotRequired[list[str]]  # numbers such as -9999 that likely mean missing


class ReadOptions(RequestModel):
    """Each option but `filename` overrides something that the reader would otherwise work out."""

    filename: str | None = Field(None, max_length=255, description="Its extension gives the format.")
    sheet: str | None = Field(None, description="A workbook's sheet, by name or by number from 0.")
    variable: str | None = Field(None, description="The array to read from a `.mat` or `.npz` file.")
    name_column: str | None = Field(None, description="The column that names the rows; empty for none.")
    header_row: Annotated[int, Field(ge=0)] | Literal["none"] | None = Field(
        None, description="The line of column names, counting from 0, or `none`."
    )
    delimiter: str | None = Field(None, description="One character, `tab`, or `space` for runs of spaces.")
    decimal: Literal[".", ","] | None = None
    encoding: str | None = Field(None, description="Such as `utf-8`, `cp1252` or `gb18030`.")
    na_values: str | None = Field(
        None, max_length=1000, description="The cells that mean missing, with commas between: `NA,-9999`."
    )
    kind: Kind | None = Field(None, description="`distances` for a dissimilarity matrix.")

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, delimiter: str) -> str:
        delimiter = {"tab": "\t", r"\t": "\t", "space": " ", "whitespace": " "}.get(
            delimiter.lower(), delimiter
        )
        if delimiter == "  ":  # Runs of two or more, which the reader may report as its choice.
            return delimiter
        if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
            raise ValueError("must be one ASCII character other than a quote or a line end, `tab` or `space`")
        return delimiter

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)  # Also refuses codecs that are not for text, such as `zip`.
        except LookupError:
            raise ValueError("is not a known text encoding; try utf-8, cp1252 or gb18030") from None
        return codecs.lookup(encoding).name


class ImportRequest(RequestModel):
    path: ServerPath = Field(description="A file on the server, under a folder that you were granted.")


class Dataset(BaseModel):
    id: str
    name: str
    kind: Kind
    created_at: datetime
    shared_by: str | None = Field(None, description="Its owner, if that is someone else.")
    n_rows: int
    n_columns: int
    dtype: str = Field(description="How the feature columns are stored.")
    size_bytes: int
    read: dict[str, str | int | None] = Field(description="What the reader chose.")
    notes: list[Note]
    columns: list[Column]


class DetailQuery(RequestModel):
    brief: bool = Field(False, description="Leave `columns` empty.")


class RowsQuery(RequestModel):
    offset: int = Field(0, ge=0)
    limit: int = Field(100, ge=1, le=100_000)
    column_offset: int = Field(0, ge=0)
    column_limit: int | None = Field(None, ge=1, description="By default, all the columns.")


class Rows(BaseModel):
    columns: list[str]
    rows: list[list[Cell]]
