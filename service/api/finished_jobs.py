"""From a job's record to what a helper process needs to read it."""

from dataclasses import replace
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from service.api.delivery import Keep
from service.core.problems import ServiceError
from service.datasets.tables import DatasetRecord
from service.exports.finished import FinishedJob
from service.jobs.tables import JobRecord
from service.lifespan import AppState


async def open_finished(job: JobRecord, services: AppState) -> FinishedJob:
    record = await services.database.read(DatasetRecord.find_readable, job.owner_id, job.spec["dataset"])
    if record is None:
        detail = "The job's dataset was deleted, or is no longer shared with the job's owner."
        raise ServiceError(410, "dataset_deleted", f"{detail} Its arrays remain.")
    dataset, folder = record.stored(services.directory), services.directory.jobs / job.id
    return FinishedJob(dataset, folder, job.spec, job.result or {}, frozenset(job.arrays))


async def open_kept(job: JobRecord, services: AppState, keep: Keep) -> FinishedJob:
    """A delete removes the record first, so files that were kept before it was found are whole."""
    folder = await keep(services.directory.datasets / job.spec["dataset"])
    finished = await open_finished(job, services)
    dataset = replace(finished.dataset, folder=folder)
    return replace(finished, dataset=dataset, folder=await keep(finished.folder))


async def with_model(finished: FinishedJob, job: JobRecord, services: AppState) -> FinishedJob:
    """For preparing the rows again, as the job did."""
    return replace(finished, model=await services.database.read(_model, job.id))


def _model(session: Session, job_id: str) -> dict[str, Any]:
    return session.scalar(select(JobRecord.model).where(JobRecord.id == job_id)) or {"statistics": {}}
