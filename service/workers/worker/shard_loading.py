"""Loading a job's rows so that each worker reads and prepares only its own."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from gpu_kernels import Progress
from gpu_kernels.common import Array
from gpu_kernels.sharded import Shard, ShardedMatrix, ShardTransport, split_rows
from service.core.problems import Note
from service.preparation import pipeline
from service.preparation.cells import Cells
from service.preparation.recipe import Statistics
from service.workers.common.messages import ShardAttempt
from service.workers.worker.job_data import JobData, Loaded

T = TypeVar("T")


class WorkerShard(Shard):
    """A worker's shard. Its `selection` covers the whole job, and is the same on every worker."""

    def __init__(self, attempt: ShardAttempt, job_data: JobData, progress: Progress) -> None:
        super().__init__()
        self.job_data, self._progress, self._last_report = job_data, progress, ("load", 0.0)
        self._spec, self._rank = attempt.plan.spec, attempt.rank

    def progress(self, stage: str, fraction: float) -> None:
        self._last_report = stage, fraction
        self._progress(stage, fraction)

    def check_cancelled(self) -> None:
        self._progress(*self._last_report)

    def resume(self) -> bool:
        if self.job_data.entry:
            self.hold(self.job_data.entry.data)
        return self.job_data.entry is not None

    def select(self) -> None:
        self.selection = self._spec.select(self.job_data.plan.sources)
        self.job_data.make_room(self.selection.share(self._spec.n_workers))
        self._take_part()

    def answer(self, question: Callable[..., T], *arguments: Any) -> list[T]:
        return pipeline.map_own_chunks(self._cells, self.progress, question, *arguments)

    def prepare(self, statistics: Statistics) -> Array:
        """Returns the job's positions of this shard's rows for which the metric is undefined."""
        if self.selection.is_the_stored_file:
            self._values = self.selection.dataset.storage.feature_rows(self._part)
        else:
            self._values = pipeline.prepared_values(self._cells, self.progress, self._spec, statistics)
        return np.asarray(self._part.start + pipeline.undefined_positions(self._values, self._spec))

    def leave_out(self, positions: Array) -> None:
        del self._values
        self.selection = pipeline.without_undefined(self.selection, positions, self._spec)
        self._take_part()

    def add_notes(self, notes: list[Note]) -> None:
        self.selection = replace(self.selection, notes=self.selection.notes + notes)

    def keep(self, statistics: Statistics) -> None:
        self.hold(self.job_data.hold(pipeline.Prepared(self.selection, self._values, statistics)))

    @property
    def all_cells(self) -> Cells:
        assert isinstance(self.selection.source, Cells)
        return self.selection.source

    def _take_part(self) -> None:
        start, stop = split_rows(self.selection.n_rows, self._spec.n_workers)[self._rank : self._rank + 2]
        self._part, rows = slice(start, stop), self.selection.rows
        self._cells = replace(
            self.all_cells, rows=np.arange(start, stop) if rows is None else rows[self._part]
        )


def load_shards(transport: ShardTransport, leader: WorkerShard) -> Loaded:
    if not (was_resident := all(transport.ask(WorkerShard.resume))):
        transport.ask(WorkerShard.select)
    selected_at = time.perf_counter()
    if not was_resident:
        _prepare(transport, leader)
    assert leader.job_data.entry is not None
    data = ShardedMatrix(transport, leader.job_data.backend)
    return Loaded(replace(leader.job_data.entry.prepared, values=data.rows), data, was_resident, selected_at)


def _prepare(transport: ShardTransport, leader: WorkerShard) -> None:
    def survey(question: Callable[..., T], *arguments: Any) -> list[T]:
        return [
            answer
            for answers in transport.ask(WorkerShard.answer, question, *arguments)
            for answer in answers
        ]

    spec = leader.job_data.plan.spec
    known = spec.known_statistics(leader.job_data.plan.sources)
    statistics, notes = pipeline.measure(leader.all_cells, spec, known, survey)
    leader.add_notes(notes)
    if len(undefined := np.concatenate(transport.ask(WorkerShard.prepare, statistics))):
        # The other rows are split again, or a shard might have none.
        transport.ask(WorkerShard.leave_out, undefined)
        transport.ask(WorkerShard.prepare, statistics)
    transport.ask(WorkerShard.keep, statistics)
