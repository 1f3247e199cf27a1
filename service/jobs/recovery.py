"""Taking up the jobs that the last server left."""

import logging

from sqlalchemy.orm import Session

from service.analyses import load_spec
from service.analyses.sources import References, Sources
from service.core.problems import ServiceError, problem_from
from service.jobs.admission import find_sources
from service.jobs.tables import JobRecord
from service.jobs.ticket import Ticket
from service.storage.directory import DataDirectory
from service.workers.common.messages import Plan

log = logging.getLogger(__name__)

# A job is seldom to blame when the whole server dies, so that is counted apart from its worker's crashes.
# But one that takes the machine down must not do so at every start.
MAX_INTERRUPTIONS = 10


def recover(session: Session, directory: DataDirectory) -> list[Ticket]:
    JobRecord.requeue_running(session, refund_attempt=False)
    tickets = []
    sources: dict[tuple[str, References], Sources] = {}  # A long queue mostly reads the same few things.
    for job in JobRecord.queued(session):
        try:
            if (interruptions := job.attempts - job.crashes) >= MAX_INTERRUPTIONS:
                detail = f"The server died {interruptions} times while this job ran, so it was given up."
                raise ServiceError(500, "server_died", detail)
            spec = load_spec(job.spec)
            if (key := (job.owner_id, spec.references())) not in sources:
                sources[key] = find_sources(session, job.owner_id, spec, directory)
            tickets.append(Ticket.of(job, Plan(spec, sources[key])))
        except Exception as error:
            job.state, job.error = "failed", problem_from(error)
            fields = {"job": job.id, "user": job.owner_id, "state": "failed"}
            log.warning("Job %s cannot resume: %s.", job.id, job.error["code"], extra=fields)
    if tickets:
        log.info("Resuming %d unfinished jobs.", len(tickets))
    return tickets
