"""Running one job, from a dataset's files to a synced folder of results."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from gpu_kernels import Backend, Progress
from service.analyses.base import JobSpec, Outcome, Run
from service.analyses.kept_rows import table_row_arrays
from service.analyses.sources import MODEL_PREFIX
from service.preparation.matching import headerless_width
from service.preparation.selection import Centers
from service.storage import npy
from service.storage.directory import sync_folder
from service.workers.common.messages import ArrayInfo, Attempt, ShardAttempt, Success
from service.workers.worker.cache import ResidentCache
from service.workers.worker.job_data import JobData, Loaded
from service.workers.worker.shard_loading import WorkerShard, load_shards
from service.workers.worker.shard_transport import ShardLost, follow, leading


class Cancelled(BaseException):
    """Raised by the progress callback. Not an `Exception`, so that no handler on the way swallows it."""


def execute(attempt: Attempt, backend: Backend, cache: ResidentCache, progress: Progress) -> Success:
    progress("load", 0.0)
    if not isinstance(attempt, ShardAttempt):
        with JobData(attempt.plan, attempt.plan.data_key, backend, cache) as job_data:
            return _compute_and_write(attempt, partial(job_data.load, progress), progress)
    with JobData(attempt.plan, attempt.data_key, backend, cache) as job_data, suppress(ShardLost):
        if attempt.rank:
            follow(attempt, WorkerShard(attempt, job_data, progress))
        else:
            with leading(attempt, shard := WorkerShard(attempt, job_data, progress)) as transport:
                return _compute_and_write(attempt, partial(load_shards, transport, shard), shard.progress)
    raise Cancelled  # Only the leader has a result. `run_sharded` expects the others to stop.


def _compute_and_write(attempt: Attempt, load: Callable[[], Loaded], progress: Progress) -> Success:
    started = time.perf_counter()
    spec, sources = attempt.plan.spec, attempt.plan.sources
    attempt.folder.mkdir()
    prepared, data, was_resident, loaded = load()
    run = Run(sources, prepared, data, prepared.metric(spec), attempt.folder, progress)
    outcome = spec.run(run)
    computed = time.perf_counter()

    progress("write", 0.0)
    _add_rows(outcome, run, spec)
    _write_model(outcome, run)
    arrays = _write_arrays(outcome, attempt)
    preparation = {
        "statistics": prepared.statistics,
        "n_dataset_rows": sources.dataset.n_rows,
        "headerless_width": headerless_width(sources.dataset),
    }
    return Success(
        result={name: _finite_or_none(value) for name, value in outcome.result.items()},
        arrays=arrays,
        notes=prepared.selection.notes + outcome.notes,
        model=preparation | outcome.model,
        resident=was_resident,
        timings={
            "load": loaded - started,
            "compute": computed - loaded,
            "write": time.perf_counter() - computed,
        },
    )


def _add_rows(outcome: Outcome, run: Run, spec: JobSpec) -> None:
    """Say what was used, fully enough that a later job needs nothing from this one's own parents."""
    selection, source = run.selection, run.selection.source
    outcome.arrays["rows"] = rows = selection.row_numbers()
    if isinstance(source, Centers):
        is_used = selection.spread(np.ones(selection.n_rows, bool), False)
        outcome.arrays |= {
            "rows": np.flatnonzero(is_used).astype(rows.dtype),
            "center_of_row": source.center_of_row,
        }
        outcome.model_arrays["centers"] = source.values
    outcome.model_arrays |= table_row_arrays(spec, selection, run.sources)


def _write_model(outcome: Outcome, run: Run) -> None:
    for name, array in outcome.model_arrays.items():
        path = run.folder / f"{MODEL_PREFIX}{name}.npy"
        if run.selection.is_the_stored_file and (array is run.prepared.values or array is run.data.rows):
            # A hard link to the dataset's file takes no space, and outlives the dataset.
            with suppress(OSError):
                path.hardlink_to(run.sources.dataset.storage.path)
        if not path.exists():
            npy.save(path, array)


def _write_arrays(outcome: Outcome, attempt: Attempt) -> dict[str, ArrayInfo]:
    for name, array in outcome.arrays.items():
        path = attempt.folder / f"{name}.npy"
        if not path.exists():  # The largest are computed into their files.
            npy.save(path, array)
    sync_folder(attempt.folder)
    return {
        name: ArrayInfo(shape=list(array.shape), dtype=array.dtype.name)
        for name, array in outcome.arrays.items()
    }


def _finite_or_none(value: object) -> object:
    return None if isinstance(value, float) and not math.isfinite(value) else value
