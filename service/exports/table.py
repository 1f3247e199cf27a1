"""The user's own rows with a job's results beside them, for any format to write."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_kernels.common import Array
from service.exports.finished import FinishedJob, whole_if_possible
from service.exports.text import number_text
from service.preparation.selection import LEFT_OUT

# The per-row arrays that the table shows, and their headings.
RESULT_COLUMNS = {"labels": "cluster", "predictions": "predicted", "silhouette": "silhouette"}
_BYTES_PER_CELL = 16

# Turns text, with null for an empty cell, into a format's cells.
Encode = Callable[[pa.Array], pa.Array]


@dataclass(frozen=True)
class Block:
    """Some rows, keyed by each column's place in the table. A feature with stray text is in both fields."""

    features: Array
    feature_places: list[int]
    others: dict[int, pa.Array]

    def cells(self, numbers: Encode, text: Encode) -> pa.Array:
        """Row by row. The features are encoded as one run, so a wide table costs no more than a tall one."""
        height, n_features = self.features.shape
        runs, rows = [numbers(number_text(self.features))], np.arange(height)
        order = np.empty((height, len({*self.feature_places, *self.others})), np.int64)
        order[:, self.feature_places] = np.arange(self.features.size).reshape(height, n_features)
        feature_at = {place: index for index, place in enumerate(self.feature_places)}
        for count, (place, column) in enumerate(self.others.items()):
            runs.append(
                text(column) if pa.types.is_string(column.type) else numbers(column.cast(pa.string()))
            )
            wanted = np.isnan(self.features[:, feature_at[place]]) if place in feature_at else slice(None)
            order[wanted, place] = (self.features.size + count * height + rows)[wanted]
        return pa.concat_arrays(runs).take(order.ravel())


@dataclass(frozen=True)
class ResultTable:
    job: FinishedJob

    @property
    def n_rows(self) -> int:
        return self.job.n_entries

    @cached_property
    def header(self) -> list[str]:
        """An uploaded column is renamed if a result column has its name."""
        results = [heading for name, heading in RESULT_COLUMNS.items() if name in self.job.array_names]
        header, taken = [], {*self._own_names, *results}
        for name in self._own_names:
            if name in results:
                while name in taken:
                    name += "_uploaded"
            header.append(name)
        return header + results

    def text_columns(self) -> Iterator[tuple[str, pa.ChunkedArray]]:
        for name, column in self._own_others().items():
            if pa.types.is_string(column.type):
                yield name, column
        if "predictions" in self.job.array_names and pa.types.is_string((classes := self._classes()).type):
            yield RESULT_COLUMNS["predictions"], pa.chunked_array([classes])

    def block_height(self, cells: int) -> int:
        """Long text counts as several cells."""
        text_bytes = sum(column.nbytes for _, column in self.text_columns())
        return max(1, cells // (len(self.header) + text_bytes // (_BYTES_PER_CELL * self.n_rows)))

    def blocks(self, cells: int) -> Iterator[Block]:
        """In these, each column keeps one type throughout."""
        height = self.block_height(cells)
        columns = {name: whole_if_possible(column) for name, column in self._own_others().items()}
        for start in range(0, self.n_rows, height):
            stop = min(start + height, self.n_rows)
            yield self._block(start, stop, {name: column[start:stop] for name, column in columns.items()})

    def block(self, start: int, stop: int) -> Block:
        columns = {name: whole_if_possible(column[start:stop]) for name, column in self._own_others().items()}
        return self._block(start, stop, columns)

    def _block(self, start: int, stop: int, own_others: dict[str, pa.ChunkedArray]) -> Block:
        job, places = self.job, {name: place for place, name in enumerate(self._own_names)}
        names = [] if job.is_transposed else job.dataset.feature_names
        features = (
            job.dataset.storage.feature_rows(slice(start, stop)) if names else np.empty((stop - start, 0))
        )
        others = {places[name]: column.combine_chunks() for name, column in own_others.items()}
        results = [
            self._result_column(name, start, stop) for name in RESULT_COLUMNS if name in job.array_names
        ]
        return Block(
            features, [places[name] for name in names], others | dict(enumerate(results, len(places)))
        )

    @cached_property
    def _own_names(self) -> list[str]:
        return ["column"] if self.job.is_transposed else list(self.job.dataset.by_name) or ["row"]

    def _own_others(self) -> dict[str, pa.ChunkedArray]:
        if self.job.is_transposed or not self.job.dataset.columns:
            return {self._own_names[0]: pa.chunked_array([self.job.names_or_numbers(np.arange(self.n_rows))])}
        others = self.job.dataset.others()
        return dict(zip(others.column_names, others.columns, strict=True))

    def _classes(self) -> pa.Array:
        return whole_if_possible(pa.chunked_array([self.job.result["classes"]])).combine_chunks()

    def _result_column(self, name: str, start: int, stop: int) -> pa.Array:
        values = self.job.array(name)[start:stop]
        if name == "predictions":
            return pc.take(self._classes(), pa.array(values, mask=values < 0))
        return pa.array(values, mask=values == LEFT_OUT if name == "labels" else np.isnan(values))
