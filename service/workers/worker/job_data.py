"""A job's prepared rows on one worker: taken from its cache or made, and put back afterwards."""

import time
from typing import NamedTuple, Self

from gpu_kernels import Backend, InputError, Matrix, Progress
from service.preparation.pipeline import Prepared
from service.preparation.selection import Selection
from service.workers.common.messages import Plan
from service.workers.worker.cache import CacheEntry, ResidentCache


class Loaded(NamedTuple):
    prepared: Prepared
    data: Matrix
    was_resident: bool
    selected_at: float  # by `time.perf_counter`; preparing counts as computing


class JobData:
    def __init__(self, plan: Plan, key: str, backend: Backend, cache: ResidentCache) -> None:
        self.plan, self.backend, self._key, self._cache = plan, backend, key, cache
        self.entry = cache.take(key)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # A cancellation is no `Exception`. Anything unforeseen may have left the rows in any state.
        if self.entry and (isinstance(error, InputError) or not isinstance(error, Exception)):
            self._cache.put(self._key, self.entry)

    def load(self, progress: Progress) -> Loaded:
        if self.entry:
            return Loaded(self.entry.prepared, self.entry.data, True, time.perf_counter())
        spec, sources = self.plan.spec, self.plan.sources
        selection, selected_at = spec.select(sources), time.perf_counter()
        self.make_room(selection)
        prepared = spec.prepare(selection, sources, progress)
        return Loaded(prepared, self.hold(prepared), False, selected_at)

    def make_room(self, selection: Selection) -> None:
        self.entry = None
        self._cache.make_room(selection.n_cells * selection.dtype.itemsize)

    def hold(self, prepared: Prepared) -> Matrix:
        self.entry = CacheEntry(prepared, Matrix(prepared.values, self.backend))
        return self.entry.data
