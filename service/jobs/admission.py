"""From a request to a plan, refusing at once whatever can be known to fail."""

from dataclasses import dataclass
from pathlib import Path
from weakref import WeakValueDictionary

from sqlalchemy import bindparam, select, union
from sqlalchemy.orm import Session

from gpu_kernels import InputError
from gpu_kernels.algorithms.driver import Cost
from gpu_kernels.common import Array, no_progress
from gpu_kernels.row_transforms import transform_rows
from service.analyses import load_spec
from service.analyses.base import JobSpec
from service.analyses.kept_rows import cost_of_row_records
from service.analyses.sources import Parent, Sources
from service.core.problems import ServiceError, counted, in_bytes
from service.datasets.stored import StoredDataset
from service.datasets.tables import DatasetRecord
from service.jobs.policy.fair_share import ResourceRequest
from service.jobs.policy.placement import HostMemory, Slot, could_ever_start
from service.jobs.policy.sizes import size_for
from service.jobs.row_loss import refuse_losing_most_rows
from service.jobs.schemas import Estimate
from service.jobs.tables import JobRecord
from service.preparation.pipeline import preparation_bytes
from service.preparation.selection import Selection
from service.storage.directory import DataDirectory
from service.storage.disk_limits import MAKE_ROOM, DiskLimits
from service.storage.records import Share
from service.workers.common.devices import DeviceKind, Gpu, faster_device
from service.workers.common.messages import Plan

# Up to this many cells, the preparation is tried at submission, so that its errors refuse the request.
_TRIAL_CELLS = 200_000

# A wide dataset's columns take megabytes, so its queued jobs share one copy. Neither record ever changes.
_datasets_in_use: WeakValueDictionary[Path, StoredDataset] = WeakValueDictionary()
_parents_in_use: WeakValueDictionary[Path, Parent] = WeakValueDictionary()
_IF_READABLE = union(
    *(
        select(record_id).where(record_id == bindparam("id"), user_id == bindparam("user"))
        for record_id, user_id in (
            (DatasetRecord.id, DatasetRecord.owner_id),
            (JobRecord.id, JobRecord.owner_id),
            (Share.record_id, Share.reader_id),
        )
    )
)


@dataclass(frozen=True)
class Capacity:
    """What the server can offer a job."""

    budgets: dict[DeviceKind, int | None]  # as `Cluster.budget_for`
    slots: list[Slot]
    hosts: dict[str, HostMemory]
    prefers_gpu: bool  # whatever the job's size
    threads: int  # of the largest CPU worker
    gpus: list[Gpu]

    def n_workers(self, kind: DeviceKind) -> int:
        return sum(slot.kind == kind and not slot.lane for slot in self.slots)


@dataclass(frozen=True)
class Admitted:
    plan: Plan
    selection: Selection
    estimate: Estimate


def find_sources(session: Session, owner_id: str, spec: JobSpec, directory: DataDirectory) -> Sources:
    """Look up every id in a spec, among the records that its owner may read."""

    def find_job(job_id: str) -> Parent:
        job = JobRecord.require_readable(session, owner_id, job_id)
        job.require_success()
        parent = Parent(job.id, load_spec(job.spec), job.model or {}, directory.jobs / job.id)
        return _parents_in_use.setdefault(parent.folder, parent)

    def find_dataset(dataset_id: str | None) -> StoredDataset:
        assert dataset_id is not None
        stored = DatasetRecord.require_readable(session, owner_id, dataset_id).stored(directory)
        return _datasets_in_use.setdefault(stored.folder, stored)

    ids = spec.references()
    jobs = parent, merged, split = [
        find_job(job) if job else None for job in (ids.job, ids.merged, ids.split)
    ]
    dataset = find_dataset(ids.dataset or next(job.spec.dataset for job in jobs if job))
    return Sources(dataset, find_dataset(ids.against) if ids.against else None, parent, split, merged)


def recheck_sources(session: Session, owner_id: str, spec: JobSpec, directory: DataDirectory) -> None:
    """For the write that records a job: a source may have been deleted or withdrawn since it was found."""
    for record_id in filter(None, spec.references()):
        if not session.connection().scalar(_IF_READABLE, {"id": record_id, "user": owner_id}):
            find_sources(session, owner_id, spec, directory)  # Slower, and raises the right error.


def admit(spec: JobSpec, sources: Sources, capacity: Capacity) -> Admitted:
    """Reads files, so call it on a thread."""
    request, spec = spec, spec.inherit(sources)
    selection, values = _try_preparing(spec, sources)
    refuse_losing_most_rows(request, spec, selection, sources)
    spec = spec.complete(selection, sources)
    cost = spec.cost(selection, sources) + cost_of_row_records(spec, selection, sources)
    cost += Cost(memory=preparation_bytes(selection, spec))

    device = _choose_device(spec, selection, cost, capacity)
    _require_workers(spec, cost, device, capacity)
    if values is not None:
        spec.check_values(values)
    size = size_for(cost.seconds) if spec.n_workers == 1 else "large"
    is_small, is_short = size == "small", size != "large"
    estimate = Estimate(
        memory_bytes=cost.memory, disk_bytes=cost.disk, device=device, is_small=is_small, is_short=is_short
    )
    return Admitted(Plan(spec, sources), selection, estimate)


def require_disk(limits: DiskLimits, estimate: Estimate, advice: str) -> None:
    """Apart from `admit`, so that the write that records a job can check it, and reserve the space."""
    limits.require(estimate["disk_bytes"], "This job's result", f"{advice} {MAKE_ROOM}")


def _try_preparing(spec: JobSpec, sources: Sources) -> tuple[Selection, Array | None]:
    """What the job would use, and the prepared rows if they are few."""
    selection = spec.select(sources)
    inverts_covariance = spec.metric == "mahalanobis" and not spec.places_new_rows
    if inverts_covariance and selection.n_rows <= selection.n_columns:
        shape = f"{selection.n_rows:,} by {selection.n_columns:,}"
        message = f"mahalanobis needs more rows than columns, not {shape}. Use seuclidean."
        raise InputError("singular_covariance", message)
    if selection.n_cells > _TRIAL_CELLS or not sources.dataset.storage.has_coordinates:
        return selection, None
    prepared = spec.prepare(selection, sources, no_progress)
    if inverts_covariance:
        transform_rows(prepared.values, spec.distance.row_transform, float)
    return prepared.selection, prepared.values


def _choose_device(spec: JobSpec, selection: Selection, cost: Cost, capacity: Capacity) -> DeviceKind:
    has_gpu = capacity.budgets["gpu"] is not None
    if spec.device == "gpu" and not has_gpu:
        message = "This server has no working GPU; GET /v1/system says more. Use `device: auto` or `cpu`."
        raise InputError("no_gpu", message)
    if spec.device != "auto":
        return spec.device
    if not has_gpu:
        return "cpu"
    faster = faster_device(cost.work, spec.arithmetic(selection), capacity.threads, capacity.gpus)
    best: DeviceKind = "gpu" if capacity.prefers_gpu else faster
    other: DeviceKind = "cpu" if best == "gpu" else "gpu"
    lacks_shards = capacity.n_workers(best) < spec.n_workers > 1 and spec.n_workers <= capacity.n_workers(
        other
    )
    return other if lacks_shards or capacity.budgets[best] is None else best


def _require_workers(spec: JobSpec, cost: Cost, kind: DeviceKind, capacity: Capacity) -> None:
    budget, advice = capacity.budgets[kind], spec.advice_if_too_large()
    if budget is None:
        raise ServiceError(
            503, "no_worker", f"No {kind.upper()} worker is in service. GET /v1/system says why."
        )
    if cost.memory > budget:
        message = (
            f"This job needs {in_bytes(cost.memory)} of memory, and the server allows {in_bytes(budget)}."
        )
        raise InputError("insufficient_memory", f"{message} {advice}")
    if spec.n_workers == 1:
        return
    if spec.n_workers > capacity.n_workers(kind):
        workers = counted(capacity.n_workers(kind), f"{kind.upper()} worker")
        message = (
            f"`shards` is {spec.n_workers}, and this server has {workers}. Ask for fewer, or add workers."
        )
        raise InputError("too_many_shards", message)
    needs = ResourceRequest(
        serial=0, owner_id="", kind=kind, size="large", memory=cost.memory, n_workers=spec.n_workers
    )
    if not could_ever_start(needs, capacity.slots, capacity.hosts):
        message = (
            f"Each of this job's {spec.n_workers} shards needs {in_bytes(cost.memory)} of memory, and "
            f"together they exceed what the workers' hosts allow. {advice}"
        )
        raise InputError("insufficient_memory", message)
