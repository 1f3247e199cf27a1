"""Telling a deleted input from a file that is missing for another reason. Only the database knows which."""

import re
from collections.abc import Collection

from sqlalchemy import select, union
from sqlalchemy.orm import Session

from service.core.problems import problem
from service.datasets.tables import DatasetRecord
from service.jobs.tables import JobRecord
from service.storage.directory import ID_PATTERN

INPUT_DELETED = problem(410, "input_deleted", "A dataset or job that this reads was deleted.")


def ids_named_by(error: OSError) -> list[str]:
    """The records whose folders it names. Arrow gives the path only in its message."""
    return re.findall(f"/(?:datasets|jobs)/({ID_PATTERN})", str(error))


def is_any_deleted(session: Session, record_ids: Collection[str]) -> bool:
    """A record is deleted before its files are."""
    queries = (select(table.id).where(table.id.in_(record_ids)) for table in (DatasetRecord, JobRecord))
    return not set(session.scalars(union(*queries))).issuperset(record_ids)
