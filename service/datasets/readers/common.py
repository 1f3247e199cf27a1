"""What every reader takes and returns."""

from dataclasses import dataclass, field

from gpu_kernels import InputError
from service.datasets.schemas import Column
from service.problems import Note


@dataclass(frozen=True)
class Limits:
    columns: int
    memory: int
    threads: int

    def require_shape(self, n_rows: int, n_columns: int) -> None:
        if not n_rows or not n_columns:
            raise InputError("empty_data", f"The table has no {'columns' if n_rows else 'rows of data'}.")
        if n_columns > self.columns:
            message = (
                f"The table has {n_columns:,} columns; the limit is {self.columns:,} (JULEI_MAX_COLUMNS)."
            )
            raise InputError("too_many_columns", message)


@dataclass
class Reading:
    columns: list[Column]
    has_header: bool
    choices: dict[str, str | int | None] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    name: str | None = None


def default_name(position: int) -> str:
    return f"x{position}"
