"""What differs between SQLite and PostgreSQL, and must not show."""

import asyncio
import math
from datetime import UTC

import psycopg
import pytest
from sqlalchemy import event, func, select
from sqlalchemy.orm import Session

from service.accounts.tables import User
from service.core.problems import ServiceError, StartError
from service.jobs.tables import JobRecord
from service.storage.database import now, transactions
from tests.service.maintenance.commands import with_database


def add_user(session, name):
    session.add(user := User(id=name, name=name, is_admin=False))
    return user


def count_users(session):
    return session.scalar(select(func.count()).select_from(User))


def test_awkward_values_come_back_as_they_went_in(tmp_path, url):
    keys = ["a\0b", "ab", "a\ufdd00b", "聚类 🐧"]
    spec = {
        "z": "\0 \ud800 NaN 🐧 \ufdd00000 \\u0000 \\\0",
        "a": [2**70, math.inf, -math.inf, 1e-320, -0.0],
        "Infinity": '"Infinity',
    }
    moment = now()

    async def work(database):
        await database.write(add_user, "owner")
        for number, key in enumerate(keys):
            fields = {"spec": spec, "result": {"score": math.nan}, "estimate": {}, "created_at": moment}
            await database.write(
                Session.add, JobRecord(id=str(number), owner_id="owner", idempotency_key=key, **fields)
            )
        with pytest.raises(ServiceError, match="too large"):
            await database.read(lambda session: session.get(JobRecord, 2**70))
        return [await database.read(JobRecord.earlier, "owner", key, None) for key in keys]

    for key, job in zip(keys, with_database(tmp_path, url, work), strict=True):
        assert (job.idempotency_key, repr(job.spec), job.result) == (key, repr(spec), {"score": None})
        assert (job.created_at, job.created_at.tzinfo) == (moment, UTC)


def test_postgres_may_restart_and_stays_locked(tmp_path, postgres, postgres_url, monkeypatch, caplog):
    async def work(database):
        await database.write(add_user, "before")
        postgres.stop()
        try:
            with monkeypatch.context() as patch:
                patch.setattr(transactions, "_SECONDS_FOR_A_RESTART", 0)
                with pytest.raises(ServiceError, match="database_unavailable"):
                    await database.read(count_users)
            waiting = database.write(add_user, "meanwhile")
        finally:
            postgres.start()
        await waiting
        with pytest.raises(StartError, match="another Julei server"):
            await asyncio.to_thread(with_database, tmp_path / "second", postgres_url)
        return await database.read(count_users)

    assert with_database(tmp_path / "first", postgres_url, work) == 2
    assert "PostgreSQL broke" in caplog.text
    assert postgres.password not in caplog.text


@pytest.mark.parametrize("is_committed", [True, False])
def test_a_write_happens_once_if_the_connection_breaks_at_its_commit(tmp_path, postgres_url, is_committed):
    def cut(connection):
        driver = connection.connection.driver_connection
        if is_committed:
            driver.commit()
        with psycopg.connect(postgres_url) as other:
            other.execute("SELECT pg_terminate_backend(%s, 60000)", [driver.info.backend_pid])
        if is_committed:  # So that the commit has something to ask of the dead connection.
            driver.pgconn.send_query(b"BEGIN")

    async def work(database):
        event.listen(database.engine, "commit", cut, once=True)
        user = await database.write(add_user, "user1")
        return user.name, await database.read(count_users)

    assert with_database(tmp_path, postgres_url, work) == ("user1", 1)


def test_a_bad_url_is_explained_without_its_password(tmp_path, postgres):
    address = postgres.url.partition("@")[2]
    for url, cause in (
        (f"postgresql://julei:hidden@{address}", "password authentication failed"),
        (f"postgresql://julei@{address}?password=hidden", "password authentication failed"),
        (f"postgresql://julei:hid@hidden@{address}", "%40"),
        (f"mysql://julei:hidden@{address}", "must look like"),
        ("julei:hidden", "must look like"),
    ):
        with pytest.raises(StartError, match=cause) as refusal:
            with_database(tmp_path, url)
        assert "hidden" not in str(refusal.value)
