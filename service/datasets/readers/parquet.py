"""Parquet. Numbers keep their type, and a column of equally long lists becomes that many columns."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_kernels import InputError
from service.core.problems import quoted
from service.datasets.readers.common import MatrixLines, ParsedTable, RawColumn, ReadContext, parsing
from service.datasets.readers.values import as_lines

# Columns are read a few at a time, so that Arrow's copy of the table never stands whole beside ours.
_GROUP_CELLS = 1 << 22


def read_parquet(context: ReadContext) -> ParsedTable | MatrixLines:
    from pyarrow import parquet

    header, columns = [], []
    with parsing("Parquet"), parquet.ParquetFile(context.path, pre_buffer=False) as file:
        n_rows, schema = file.metadata.num_rows, file.schema_arrow
        context.limits.require_shape(n_rows, len(schema))
        context.limits.require_memory(n_rows * sum(_value_bytes(field.type) for field in schema))
        index = [
            name for name in (schema.pandas_metadata or {}).get("index_columns", []) if name in schema.names
        ]
        names = list(dict.fromkeys([*index, *schema.names]))  # pandas writes the rows' names last.
        step = max(1, _GROUP_CELLS // n_rows)
        for start in range(0, len(names), step):
            group = file.read(names[start : start + step])
            for field, column in zip(group.schema, group.columns, strict=True):
                for heading, cells in _expanded(field.name, column):
                    cells.is_nominal = (field.metadata or {}).get(b"julei.type") == b"nominal"
                    header.append("" if heading.startswith("__index_level_") else heading)
                    columns.append(cells)
    context.limits.require_shape(n_rows, len(columns))
    table = ParsedTable(header, columns)
    return as_lines(table) if context.wants_distances else table


def _value_bytes(kind: pa.DataType) -> int:
    return int(kind.bit_width) // 8 if pa.types.is_primitive(kind) else 8


def _is_numeric(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))


def _expanded(name: str, column: pa.ChunkedArray) -> Iterator[tuple[str, RawColumn]]:
    if not pa.types.is_nested(column.type):
        yield name, _cells(name, column)
        return
    if _is_numeric(getattr(column.type, "value_type", pa.null())) and not column.null_count:
        lengths = pc.unique(pc.list_value_length(column))
        if len(lengths) == 1 and lengths[0].as_py():
            matrix = pc.list_flatten(column).to_numpy().reshape(len(column), -1)
            yield from (
                (f"{name}_{place}", RawColumn(numbers=values)) for place, values in enumerate(matrix.T)
            )
            return
    message = f"Column {quoted(name)} holds {column.type}. Lists must be of numbers, and all equally long."
    raise InputError("unsupported_dtype", message)


def _cells(name: str, column: pa.ChunkedArray) -> RawColumn:
    if _is_numeric(column.type):
        numbers = column.to_numpy()
        if pa.types.is_floating(column.type) or not (np.abs(numbers * 1.0) >= 2**53).any():
            return RawColumn(numbers=numbers)  # Longer whole numbers are codes, which text keeps exact.
    elif pa.types.is_decimal(column.type):
        return RawColumn(numbers=column.cast(pa.float64()).to_numpy())
    try:
        return RawColumn(column.cast(pa.string()))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        message = f"Column {quoted(name)} holds {column.type}, which is neither numbers nor text. Drop it."
        raise InputError("unsupported_dtype", message) from None
