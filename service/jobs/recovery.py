"""Resuming the jobs that the last server left."""

import logging

from sqlalchemy.orm import Session

from service.analyses import load_spec
from service.analyses.sources import References, Sources
from service.core.problems import ServiceError, problem_from
from service.jobs.active_job import ActiveJob
from service.jobs.admission import find_sources
from service.jobs.tables import JobRecord
from service.storage.directory import DataDirectory
from service.workers.common.messages import Plan

log = logging.getLogger(__name__)

# A job is seldom to blame when the whole server dies, so that is counted apart from its worker's crashes.
# But one that takes the machine down must not do so at every start.
MAX_INTERRUPTIONS = 10


def recover(session: Session, directory: DataDirectory) -> list[ActiveJob]:
    JobRecord.requeue_running(session, refund_attempt=False)
    jobs = []
    sources: dict[tuple[str, References], Sources] = {}  # A long queue mostly reads the same few things.
    for record in JobRecord.queued(session):
        try:
            if (interruptions := record.attempts - record.crashes) >= MAX_INTERRUPTIONS:
                detail = f"The server died {interruptions} times while this job ran, so it was given up."
                raise ServiceError(500, "server_died", detail)
            spec = load_spec(record.spec)
            if (key := (record.owner_id, spec.references())) not in sources:
                sources[key] = find_sources(session, record.owner_id, spec, directory)
            jobs.append(ActiveJob.of(record, Plan(spec, sources[key])))
        except Exception as error:
            record.state, record.error = "failed", problem_from(error)
            fields = {"job": record.id, "user": record.owner_id, "state": "failed"}
            log.warning("Job %s cannot resume: %s.", record.id, record.error["code"], extra=fields)
    if jobs:
        log.info("Resuming %d unfinished jobs.", len(jobs))
    return jobs
