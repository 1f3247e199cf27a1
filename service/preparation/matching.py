"""Finding, in a second dataset, the columns that a job used in its first."""

from gpu_kernels import InputError
from service.datasets.stored import StoredDataset
from service.problems import Note, counted, listed


def headerless_width(dataset: StoredDataset) -> int | None:
    return None if dataset.has_header else len(dataset.columns)


def match_columns(columns: list[str], first_headerless_width: int | None, second: StoredDataset) -> list[str]:
    """Match by name where the names mean something, and otherwise by position."""
    absent = [name for name in columns if name not in second.by_name]
    if not absent and (second.has_header or first_headerless_width == len(second.columns)):
        return columns
    if second.has_header and first_headerless_width is None:
        message = f"The new data lacks column {listed(absent)}. It has {listed(list(second.by_name), 30)}."
        raise InputError("unknown_column", message)
    require_width(second.feature_names, columns)
    return second.feature_names


def require_width(second: list[str], first: list[str]) -> None:
    if len(second) != len(first):
        raise InputError(
            "width_mismatch",
            f"The job uses {counted(len(first), 'column')} and the new data has {len(second)}. "
            "Columns that cannot be matched by name must agree in number and order.",
        )


def notes_on_match(first: list[str], second: list[str]) -> list[Note]:
    message = f"Columns were matched by position: {listed(second)} for {listed(first)}."
    return [] if first == second else [Note(code="matched_by_position", message=message)]
