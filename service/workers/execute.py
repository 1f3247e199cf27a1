"""Running one job, from a dataset's files to a synced folder of results."""

import math
import time

from gpu_kernels import Backend, InputError, Matrix, Progress
from service import npy
from service.analyses.base import Outcome, Run
from service.preparation.matching import headerless_width
from service.preparation.pipeline import prepare
from service.preparation.selection import select
from service.storage import sync_folder
from service.workers.cache import Resident, ResidentCache
from service.workers.messages import ArrayInfo, Attempt, Success


class Cancelled(BaseException):
    """Raised by the progress callback. Not an `Exception`, so that no handler on the way swallows it."""


def execute(attempt: Attempt, backend: Backend, cache: ResidentCache, progress: Progress) -> Success:
    started = time.perf_counter()
    plan, spec, sources = attempt.plan, attempt.plan.spec, attempt.plan.sources
    progress("load", 0.0)
    attempt.folder.mkdir()
    entry = cache.take(plan.data_key)
    was_resident = entry is not None
    selection = entry.prepared.selection if entry else select(sources.dataset, spec)
    loaded = time.perf_counter()

    if entry is None:
        cache.make_room(selection.n_cells * selection.dtype.itemsize)
        prepared = prepare(selection, spec, spec.distance.embedding, spec.known_statistics(sources), progress)
        entry = Resident(prepared, Matrix(prepared.values, backend))
    try:
        outcome = spec.run(Run(sources, entry.prepared, entry.data, attempt.folder, progress))
    except (Cancelled, InputError):
        cache.put(plan.data_key, entry)
        raise
    computed = time.perf_counter()
    cache.put(plan.data_key, entry)

    progress("write", 0.0)
    outcome.arrays["rows"] = entry.prepared.selection.row_numbers()
    arrays = _write_arrays(outcome, attempt)
    preparation = {
        "statistics": entry.prepared.statistics,
        "headerless_width": headerless_width(sources.dataset),
    }
    return Success(
        result={name: _finite_or_none(value) for name, value in outcome.result.items()},
        arrays=arrays,
        notes=entry.prepared.selection.notes + outcome.notes,
        model=preparation | outcome.model,
        resident=was_resident,
        timings={
            "load": loaded - started,
            "compute": computed - loaded,
            "write": time.perf_counter() - computed,
        },
    )


def _write_arrays(outcome: Outcome, attempt: Attempt) -> dict[str, ArrayInfo]:
    for name, array in outcome.arrays.items():
        if not (
            path := attempt.folder / f"{name}.npy"
        ).exists():  # The largest are computed into their files.
            npy.save(path, array)
    sync_folder(attempt.folder)
    return {
        name: ArrayInfo(shape=list(array.shape), dtype=array.dtype.name)
        for name, array in outcome.arrays.items()
    }


def _finite_or_none(value: object) -> object:
    return None if isinstance(value, float) and not math.isfinite(value) else value
