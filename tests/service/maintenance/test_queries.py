"""The work that lists and quotas give the database, which must not grow with what they leave out."""

import tracemalloc

import numpy as np
from sqlalchemy import insert, select, text

from service.accounts.tables import User
from service.jobs.disk_usage import reserved_bytes, used_bytes
from service.jobs.tables import JobRecord
from tests.postgres import database_setting
from tests.service.in_process import InProcessApi
from tests.service.maintenance.commands import unpack_release, with_database


def peak_of_listing(api, path):
    api.get(path, brief=True)  # The first call builds queries and schemas.
    tracemalloc.start()
    try:
        return api.get(path, brief=True).json()["items"], tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_brief_list_of_datasets_loads_no_columns(tmp_path):
    with InProcessApi(tmp_path) as api:
        api.upload(np.ones((2, 20_000), np.float32))
        datasets, peak = peak_of_listing(api, "/v1/datasets")
    assert (datasets[0]["n_columns"], datasets[0]["columns"]) == (20_000, [])
    assert peak < 500_000


def test_a_brief_list_of_jobs_loads_no_large_spec(tmp_path):
    with InProcessApi(tmp_path) as api:
        dataset = api.upload(np.arange(100_000, dtype=np.float32))

    async def add_job(database):
        owner = await database.read(lambda session: session.scalar(select(User.id)))
        spec = {"dataset": dataset["id"], "rows": list(range(100_000)), "init": {"centers": [[0] * 51]}}
        estimate = {"memory_bytes": 1, "disk_bytes": 1, "device": "cpu", "is_small": False}
        fields = {"spec": spec, "result": {"sizes": [1] * 100_000, "k": 2}, "estimate": estimate}
        job = JobRecord(id="job", owner_id=owner, state="failed", **fields)
        await database.write(lambda session: session.add(job))

    with_database(api.data_dir, database_setting(api.data_dir).get("JULEI_DATABASE_URL"), add_job)
    with InProcessApi(tmp_path) as api:
        (job,), peak = peak_of_listing(api, "/v1/jobs")
    assert (job["spec"], job["result"]) == ({"dataset": dataset["id"]}, {"k": 2})
    assert job["dataset_name"] == dataset["name"]
    assert peak < 500_000


def test_checking_a_quota_takes_no_more_steps_with_many_jobs(tmp_path):
    def steps_with(session, ids):
        fields = {"owner_id": "owner", "state": "succeeded", "spec": {}, "estimate": {}}
        session.execute(insert(JobRecord), [{"id": str(job_id), **fields} for job_id in ids])
        steps, sqlite = [], session.connection().connection.driver_connection
        sqlite.set_progress_handler(lambda: steps.append(1), 1)
        used_bytes(session, "owner"), reserved_bytes(session), JobRecord.count_unfinished(session, "owner")
        sqlite.set_progress_handler(None, 1)
        return len(steps)

    async def work(database):
        await database.write(lambda session: session.add(User(id="owner", name="owner", is_admin=False)))
        return await database.write(steps_with, range(10)), await database.write(steps_with, range(10, 2000))

    few, many = with_database(tmp_path, work=work)
    assert many <= few


def test_an_upgrade_counts_what_is_stored_and_puts_large_columns_last(tmp_path):
    unpack_release(tmp_path, "0.2.0")

    def read(session):
        last = [
            list(session.execute(text(f"SELECT * FROM {table}")).keys())[-3:]
            for table in ("jobs", "datasets")
        ]
        return sum(session.scalars(select(User.stored_bytes))), last

    stored, last = with_database(tmp_path / "data", work=lambda database: database.read(read))
    files = [path.stat() for name in ("datasets", "jobs") for path in tmp_path.glob(f"data/{name}/*/*")]
    assert stored == sum({file.st_ino: file.st_size for file in files}.values())
    assert (last[0], last[1][-1]) == (["result", "spec", "model"], "columns")
