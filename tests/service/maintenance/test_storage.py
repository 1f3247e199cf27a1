"""Opening a data directory: formats, migrations, and a database that is not its own."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

import service.server.app  # noqa: F401 (declares every table)
from service.core.problems import StartError
from service.storage.database import Base
from service.storage.directory import FORMAT
from tests.postgres import database_for
from tests.service.maintenance.commands import contents, julei, stored_files, unpack_release, with_database


def execute(statement):
    return lambda database: database.write(lambda session: session.execute(text(statement)))


def test_the_migrations_build_the_tables_that_the_code_declares(tmp_path, url):
    def compare(session):
        context = MigrationContext.configure(session.connection())
        return context.get_current_revision(), compare_metadata(context, Base.metadata)

    assert with_database(tmp_path, url, lambda database: database.read(compare)) == (FORMAT, [])


def test_a_newer_directory_is_refused_before_anything_is_touched(tmp_path):
    with_database(tmp_path)
    label = tmp_path / "storage.json"
    label.write_text(json.dumps(json.loads(label.read_text()) | {"format": "9999"}))
    (work := tmp_path / "staging" / ("a" * 20)).mkdir()
    (work / "file").write_text("A later version may keep this.")
    before = contents(tmp_path)
    with pytest.raises(StartError, match="newer Julei"):
        with_database(tmp_path)
    assert contents(tmp_path) == before


def test_a_newer_database_is_refused(tmp_path, url):
    with_database(tmp_path, url, execute("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(StartError, match="newer Julei"):
        with_database(tmp_path, url)


@pytest.mark.parametrize("is_migrated", [False, True])
def test_a_lost_or_foreign_database_is_refused_and_deletes_nothing(tmp_path, postgres_url, is_migrated):
    unpack_release(tmp_path)
    data, files = tmp_path / "data", stored_files(tmp_path / "data")
    if is_migrated:
        with_database(data)
    with pytest.raises(StartError, match=r"PostgreSQL database .* is missing or empty"):
        with_database(data, postgres_url)
    with_database(tmp_path / "other", postgres_url)
    with pytest.raises(StartError, match="belongs to another directory"):
        with_database(data, postgres_url)
    for file in data.glob("julei.db*"):
        file.unlink()
    with pytest.raises(StartError, match=r"julei\.db is missing or empty"):
        with_database(data)
    assert not (data / "julei.db").exists()
    assert stored_files(data) == files


def test_a_database_is_refused_without_its_directory(tmp_path, postgres):
    unpack_release(tmp_path)
    url = database_for(tmp_path, postgres.url)
    julei("backup", tmp_path / "backup", "--data-dir", tmp_path / "data")
    julei("restore", tmp_path / "backup", "--data-dir", tmp_path / "moved", JULEI_DATABASE_URL=url)
    with pytest.raises(StartError, match=r"files of .* are not in"):
        with_database(tmp_path / "mistyped", url)
    with pytest.raises(StartError, match="last used with the PostgreSQL database"):
        with_database(tmp_path / "moved")


def test_an_older_copy_of_the_database_loses_no_files(tmp_path):
    unpack_release(tmp_path)
    data, files = tmp_path / "data", stored_files(tmp_path / "data")
    with_database(data)
    shutil.copy(data / "julei.db", tmp_path / "current.db")
    with closing(sqlite3.connect(data / "julei.db")) as older, older:
        older.executescript("DELETE FROM jobs; DELETE FROM datasets")
    with_database(data)
    assert (stored_files(data), stored_files(data / "unlisted")) == ({}, files)
    shutil.copy(tmp_path / "current.db", data / "julei.db")
    with_database(data)
    assert (stored_files(data), stored_files(data / "unlisted")) == (files, {})
