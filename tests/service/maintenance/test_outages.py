"""The queue, when its database, its disk, a worker or a source goes away at an awkward moment."""

import asyncio
from types import SimpleNamespace

import pytest
from sqlalchemy import delete, event
from sqlalchemy.orm import Session

from service.accounts.tables import User
from service.analyses import load_spec
from service.core.problems import ServiceError
from service.core.settings import Settings
from service.datasets.tables import DatasetRecord
from service.jobs import attempts, recorder
from service.jobs.active_job import ActiveJob
from service.jobs.dispatcher import Dispatcher
from service.jobs.quota import DiskQuota
from service.jobs.recorder import Recorder
from service.jobs.tables import JobRecord
from service.storage.database import transactions
from service.storage.directory import DataDirectory, new_id
from service.storage.records import Share
from service.workers.agent import supervisor
from service.workers.common.host_protocol import DisableWorker
from service.workers.common.messages import Attempt, Success
from tests.service.maintenance.commands import with_database

pytestmark = pytest.mark.slow

SPEC = load_spec({"algorithm": "kmeans", "dataset": "rows", "k": 2})


def space_in(folder, database=None):
    return DiskQuota(Settings(min_free_disk=0), DataDirectory(folder), database)


async def sharing(folder, database):
    """A recorder, for a database in which `owner` shares a dataset with `reader`."""
    table = {
        "name": "",
        "kind": "table",
        "n_rows": 9,
        "dtype": "float64",
        "size_bytes": 0,
        "has_header": False,
    }
    for record in (
        User(id="owner", name="owner", is_admin=False),
        User(id="reader", name="reader", is_admin=False),
        DatasetRecord(id="rows", owner_id="owner", columns=[], read={}, notes=[], **table),
        Share(record_id="rows", reader_id="reader", shared_by="owner"),
    ):
        await database.write(Session.add, record)
    return Recorder(database, DataDirectory(folder), space_in(folder, database))


async def without_workers(folder, database):
    cluster = SimpleNamespace(host="here", workers=[], budget_for=lambda kind: None, of_kind=lambda kind: [])
    await (
        dispatcher := Dispatcher(Settings(), database, DataDirectory(folder), cluster, space_in(folder))
    ).open()
    return dispatcher


def accept(records, user):
    estimate = {"memory_bytes": 1, "disk_bytes": 100, "device": "cpu", "is_small": True}
    job = JobRecord(id=new_id(), owner_id=user, spec=SPEC.model_dump(mode="json"), estimate=estimate)
    return records.accepted(job, SPEC, max_unfinished=9)


@pytest.mark.parametrize(("user", "gone"), [("reader", Share), ("owner", DatasetRecord)])
def test_a_job_is_refused_if_its_source_goes_during_its_admission(tmp_path, url, user, gone):
    async def work(database):
        records = await sharing(tmp_path, database)
        await accept(records, user)
        await database.write(Session.execute, delete(gone))
        with pytest.raises(ServiceError, match="dataset_not_found"):
            await accept(records, user)

    with_database(tmp_path, url, work)


def test_a_finished_result_outlasts_a_lost_database(tmp_path, postgres, postgres_url, monkeypatch, caplog):
    monkeypatch.setattr(transactions, "_SECONDS_FOR_A_RESTART", 0)
    monkeypatch.setattr(recorder, "_SECONDS_BETWEEN_WRITES", 0.05)

    async def work(database):
        records, plan = await sharing(tmp_path, database), SimpleNamespace(spec=SPEC, data_key="")
        active = ActiveJob.of(await accept(records, "owner"), plan)
        attempt = Attempt("", plan, DataDirectory(tmp_path).new_staging_path())
        attempt.folder.mkdir()
        (attempt.folder / "labels.npy").write_text("a day's work")
        postgres.stop()
        try:
            success = Success({}, {}, [], {}, resident=False, timings={})
            settling = asyncio.create_task(attempts.settle(active, attempt, success, records))
            while "record the state" not in caplog.text:
                assert not (await asyncio.wait([settling], timeout=0.02))[0]
        finally:
            postgres.start()
        await settling
        return await database.read(JobRecord.with_id, active.id)

    job = with_database(tmp_path, postgres_url, work)
    assert job.state == "succeeded"
    assert (tmp_path / "jobs" / job.id / "labels.npy").read_text() == "a day's work"


def test_stopping_does_not_wait_for_a_commit_that_the_database_died_in(tmp_path, postgres, postgres_url):
    async def work(database):
        dispatcher = await without_workers(tmp_path, database)
        event.listen(database.engine, "commit", lambda connection: postgres.stop(), once=True)
        intent_marked = database.write(Session.add, User(id="user1", name="user1", is_admin=False))
        await asyncio.wait_for(dispatcher.close(), 60)
        with pytest.raises(asyncio.CancelledError):  # No `Exception`, at which its caller would remove files.
            await intent_marked

    try:
        with_database(tmp_path, postgres_url, work)
    finally:
        postgres.start()


def test_jobs_wait_while_the_data_directory_is_away(tmp_path):
    assert space_in(tmp_path).can_hold(1)
    assert not space_in(tmp_path / "unmounted").can_hold(1)


def test_accepted_jobs_wait_while_the_cpu_worker_is_out_of_service(tmp_path):
    async def work(database):
        job = await accept(await sharing(tmp_path, database), "owner")
        dispatcher = await without_workers(tmp_path, database)
        waiting = dispatcher.queue.waiting(dispatcher.queue.jobs[job.id])
        await dispatcher.close()
        return waiting and waiting.reason

    assert with_database(tmp_path, work=work) == "no_worker"


def test_a_cpu_worker_that_was_disabled_is_started_again(tmp_path, monkeypatch):
    monkeypatch.setattr(supervisor, "_FIRST_BACKOFF", 0)
    monkeypatch.setattr(supervisor.Supervisor, "_run_nanny", lambda self, device: asyncio.Event().wait())

    async def starts():
        events, resources = asyncio.Queue(), supervisor.host_resources(Settings(), DataDirectory(tmp_path))
        (agent := supervisor.Supervisor(resources, "", "", None, events.put_nowait)).start_cpu_workers(1)
        agent.handle_command(DisableWorker("cpu:0", "It failed to start."))
        return [(await asyncio.wait_for(events.get(), 60)).device for _ in range(2)]

    assert asyncio.run(starts()) == ["cpu:0", "cpu:0"]
