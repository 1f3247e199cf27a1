"""The table as Parquet, one row group at a time."""

from itertools import chain
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from service.exports.finished import FinishedJob
from service.exports.table import Block, ResultTable

_GROUP_CELLS = 1 << 22


def write_parquet(job: FinishedJob, file: BinaryIO) -> None:
    import pyarrow.parquet as pq  # The API process imports this module, and never needs it.

    table = ResultTable(job)
    groups = (_as_batch(block, table.header) for block in table.blocks(_GROUP_CELLS))
    first = next(groups)
    text_columns = [field.name for field in first.schema if pa.types.is_string(field.type)]
    with pq.ParquetWriter(file, first.schema, use_dictionary=text_columns) as writer:
        for group in chain([first], groups):
            writer.write_batch(group)


def _as_batch(block: Block, header: list[str]) -> pa.RecordBatch:
    """A column has one type, so a feature with stray text goes as it was typed."""
    dtype = np.float32 if block.features.dtype == np.float16 else None  # Few readers know float16.
    series = np.ascontiguousarray(block.features.T, dtype)
    features = (pa.array(values, from_pandas=True) for values in series)
    columns = dict(zip(block.feature_places, features, strict=True)) | block.others
    return pa.record_batch([columns[place] for place in range(len(header))], names=header)
