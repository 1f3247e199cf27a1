"""What a new server makes of records that would take many restarts to bring about."""

import asyncio

import pytest

from service.accounts.tables import User
from service.core.settings import Settings
from service.jobs.recovery import MAX_INTERRUPTIONS, recover
from service.jobs.tables import JobRecord
from service.maintenance.startup import opened_database
from service.storage.directory import DataDirectory

pytestmark = pytest.mark.slow


def test_a_job_that_may_be_killing_the_server_is_given_up_at_last(tmp_path):
    directory = DataDirectory(tmp_path)
    # Its dataset is gone, so a job that gets past the count fails for that instead.
    spec = {"algorithm": "kmeans", "dataset": "gone", "k": 2}
    counts = {"guilty": (MAX_INTERRUPTIONS, 0), "spared": (MAX_INTERRUPTIONS + 1, 2)}

    def restart(session):
        session.add(User(id="owner", name="owner", is_admin=False))
        session.flush()
        fields = {"owner_id": "owner", "state": "running", "spec": spec, "estimate": {}}
        jobs = [
            JobRecord(id=name, attempts=n, crashes=crashes, **fields) for name, (n, crashes) in counts.items()
        ]
        session.add_all(jobs)
        assert recover(session, directory) == []
        return [(job.state, job.error["code"]) for job in jobs]

    async def run():
        async with opened_database(Settings(data_dir=tmp_path, database_url=None), directory) as database:
            return await database.write(restart)

    with directory.claimed():
        assert asyncio.run(run()) == [("failed", "server_died"), ("failed", "dataset_not_found")]
