"""DataFrames to the server and back, with their index and dtypes."""

from collections.abc import Container
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

# Tells the server that a column is not a feature, even if its values are digits.
_NOMINAL = {"julei.type": "nominal"}
# How pandas stores an index with no name. The server takes it for serial numbers, and prefers real names.
_SERIAL = "__index_level_0__"
_NUMERIC = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")


def as_frame(data: Any) -> pd.DataFrame:
    """A snapshot: pandas copies a column only if the user goes on to change it."""
    if isinstance(data, pd.DataFrame | pd.Series):
        return pd.DataFrame(data.copy(deep=False))
    if hasattr(data, "__arrow_c_stream__"):  # Arrow and Polars
        return pd.DataFrame(pa.table(data).to_pandas())
    return pd.DataFrame(data)


def as_parquet(frame: pd.DataFrame, *, may_name_rows: bool) -> tuple[memoryview, str | None]:
    """The file, and the column in it that holds the index and names the rows."""
    names = [column_name(label) for label in frame.columns]
    if repeated := [name for name, count in pd.Series(names).value_counts().items() if count > 1]:
        raise ValueError(f"The DataFrame has more than one column called {repeated[0]!r}. Rename them.")
    columns = [_as_column(name, series) for name, (_, series) in zip(names, frame.items(), strict=True)]
    index, name_column = frame.index, None
    is_serial = index.name is None and pd.api.types.is_integer_dtype(index.dtype)
    is_needed = may_name_rows and not (is_serial and index.equals(pd.RangeIndex(len(index))))
    if is_needed and is_serial and any(pa.types.is_string(field.type) for field, _ in columns):
        columns.insert(0, _as_column(_SERIAL, index.to_series()))
    elif is_needed:
        title = " / ".join(str(name) for name in index.names if name is not None).strip()
        name_column = _unique_name(title or "index", names, "_")
        labels = index.map(column_name) if isinstance(index, pd.MultiIndex) else index
        columns.insert(0, _as_column(name_column, labels.to_series()))
    table = pa.table([values for _, values in columns], schema=pa.schema(field for field, _ in columns))
    sink = pa.BufferOutputStream()
    parquet.write_table(table, sink, compression="none", use_dictionary=False, write_statistics=False)
    return memoryview(sink.getvalue()).cast("B"), name_column


def column_name(label: object) -> str:
    return " / ".join(map(str, label)) if isinstance(label, tuple) else str(label).strip()


def by_label(frame: pd.DataFrame, fields: dict[str, Any]) -> dict[str, Any]:
    """A job's fields, with the frame's labels turned into the server's column names and row numbers."""

    def renamed(name: str, value: Any) -> Any:
        match name, value:
            case "init" | "order", _ if fields.get("transpose"):  # They name columns.
                return value
            case "rows" | "order", pd.Index():
                return _positions(frame, value)
            case "init", {"rows": pd.Index() as labels}:
                return value | {"rows": _positions(frame, labels)}
            case "types" | "weights", dict():
                return {column_name(label): item for label, item in value.items()}
            case "class_column" | "label_column", _ if value is not None:
                return column_name(value)
            case "columns", set() | frozenset():
                return sorted(map(column_name, value))
            case "columns", _ if pd.api.types.is_list_like(value):
                return [column_name(label) for label in value]
        return value

    return {name: renamed(name, value) for name, value in fields.items()}


def _positions(frame: pd.DataFrame, labels: pd.Index) -> np.ndarray:
    if not frame.index.is_unique:
        raise ValueError(
            "The DataFrame's index repeats, so its labels name no rows. Pass a mask or positions."
        )
    positions = frame.index.get_indexer(labels)
    if (positions < 0).any():
        raise ValueError(f"The DataFrame's index has no {labels[positions < 0].tolist()[0]!r}.")
    return positions


def ordered_levels(frame: pd.DataFrame) -> dict[str, list[str]]:
    """The levels of each ordered categorical, lowest first."""
    return {
        column_name(label): list(dtype.categories.astype(str).str.strip())
        for label, dtype in frame.dtypes.items()
        if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered and len(dtype.categories) > 1
    }


def original_classes(frame: pd.DataFrame, column: str, classes: list[Any]) -> list[Any]:
    """The server knows categories only as text, and booleans as numbers. Map them back."""
    for label, series in frame.items():
        if column_name(label) == column:
            values = series.dropna().drop_duplicates()
            sent = _as_column(column, values)[1].to_pylist()
            keys = (key.strip() if isinstance(key, str) else key for key in sent)
            originals = dict(zip(keys, values.tolist(), strict=True))
            return [originals.get(name, name) for name in classes]
    return classes


def from_parquet(content: bytearray) -> pd.DataFrame:
    table = parquet.ParquetFile(pa.BufferReader(content)).read()
    # Otherwise one row left out would turn the clusters' numbers into floats.
    nullable = {pa.int32(): pd.Int32Dtype(), pa.int64(): pd.Int64Dtype()}
    return pd.DataFrame(table.to_pandas(types_mapper=nullable.get))


def with_results(frame: pd.DataFrame, results: dict[str, np.ndarray], rows_used: np.ndarray) -> pd.DataFrame:
    """As in the server's table, a row left out has no results, and a clashing input column is renamed."""
    names = {*frame.columns, *results}
    table = frame.rename(columns={name: _unique_name(name, names, "_uploaded") for name in results})
    for name, values in results.items():
        column = pd.Series(pd.array(values[rows_used]) if values.dtype.kind != "f" else values[rows_used])
        table[name] = column.set_axis(rows_used).reindex(pd.RangeIndex(len(frame))).array
    return table


def _unique_name(name: str, taken: Container[object], suffix: str) -> str:
    while name in taken:
        name += suffix
    return name


def _as_column(name: str, series: pd.Series) -> tuple[pa.Field, pa.Array]:
    """Numbers and booleans are features. Text, categories and times are not."""
    metadata = None
    if isinstance(series.dtype, pd.SparseDtype):
        series = pd.Series(series.to_numpy())
    if series.dtype.kind == "c":
        raise TypeError(f"Column {name!r} holds complex numbers. Pass its real and imaginary parts.")
    if series.dtype.kind in "biuf":
        values = pa.array(series)
    elif series.dtype == object and pd.api.types.infer_dtype(series) in _NUMERIC:
        values = pa.array(pd.to_numeric(series))
    elif len(series) and isinstance(series.iloc[0], list | np.ndarray):  # The server expands it into columns.
        values = pa.array(series)
    else:
        if isinstance(series.dtype, pd.CategoricalDtype):
            series = series.cat.rename_categories(list(series.cat.categories.astype(str)))
        values = pa.array(series.astype(str)).cast(pa.string())
        # The server parses numbers mixed with text, as it does in a workbook.
        is_mixed = series.dtype == object and pd.api.types.infer_dtype(series).startswith(("mixed", "empty"))
        metadata = None if is_mixed else _NOMINAL
    if pa.types.is_boolean(values.type):
        values = values.cast(pa.int8())
    return pa.field(name, values.type, metadata=metadata), values
