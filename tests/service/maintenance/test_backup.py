import json
import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import update

from service.maintenance import backup
from service.storage.database import now
from service.storage.tables import LastUse
from tests.service.accounts.people import acting_with, new_user, path_of, share
from tests.service.helpers import blobs, cancel, refusal, start_endless
from tests.service.maintenance.commands import (
    SQLITE,
    contents,
    julei,
    stored_files,
    unpack_release,
    with_database,
)
from tests.service.server import Server, eventually

pytestmark = pytest.mark.slow


def succeeds(*arguments, **env):
    ended = julei(*arguments, **env)
    assert ended.exit_code == 0, ended.output
    return ended.output


def rows(backup_folder):
    with closing(sqlite3.connect(backup_folder / "records.db")) as records:
        tables = ("users", "tokens", "datasets", "jobs")
        return {name: sorted(records.execute(f"SELECT * FROM {name}"), key=repr) for name in tables}


@pytest.fixture
def saved(tmp_path):
    """A backup of the released directory, made before any migration."""
    unpack_release(tmp_path)
    assert "3 datasets" in succeeds("backup", tmp_path / "backup", "--data-dir", tmp_path / "data")
    return tmp_path / "backup"


def test_a_running_server_moves_to_postgres_and_old_data_expires(
    tmp_path, postgres, postgres_url, monkeypatch
):
    with Server(tmp_path / "old", "--device", "cpu", env=SQLITE) as old:
        owner, reader = new_user(old), new_user(old)
        kept, doomed = owner.upload(blobs()), owner.upload(blobs(seed=1))
        model = owner.run(doomed, "kmeans", k=3)
        labels = owner.array(model, "labels").tolist()
        share(owner, kept, reader)
        running = start_endless(owner, kept)
        list_folders = backup.listed_folders

        def list_and_change_everything(records):
            cancel(owner, running)
            owner.run(owner.upload(blobs(seed=2)), "kmeans", k=2)
            assert [owner.http.delete(path_of(item)).status_code for item in (model, doomed)] == [204, 204]
            return list_folders(records)

        with monkeypatch.context() as patch:  # Between the copies of the records and of the files.
            patch.setattr(backup, "listed_folders", list_and_change_everything)
            output = succeeds("backup", tmp_path / "backup", "--data-dir", old.data_dir)
        assert "2 datasets and 1 result" in output
        assert not [*old.data_dir.glob(f"*/{model['id']}*"), *old.data_dir.glob(f"*/{doomed['id']}*")]

    env = {"JULEI_DATABASE_URL": postgres_url, "JULEI_EXPIRE_DAYS": "30"}
    new = Server(tmp_path / "new", "--device", "cpu", env=env)
    succeeds("restore", tmp_path / "backup", "--data-dir", new.data_dir, **env)
    # `kept` is as stale as `doomed`, but an unfinished job needs it.
    age = (
        update(LastUse)
        .where(LastUse.record_id != model["id"])
        .values(used_at=now().replace(year=2000, day=1))
    )
    with_database(new.data_dir, postgres_url, lambda database: database.write(lambda s: s.execute(age)))
    with new:
        owner, reader = acting_with(new, owner.token), acting_with(new, reader.token)
        assert new.token == old.token
        eventually(lambda: not (new.data_dir / "datasets" / doomed["id"]).exists(), "expiry")
        refusal(owner.http.get(path_of(doomed)), "dataset_not_found", 404)
        assert (owner.job(model)["result"], owner.array(model, "labels").tolist()) == (
            model["result"],
            labels,
        )
        assert reader.get(path_of(kept)).json()["n_rows"] == 90
        assert owner.job(running)["state"] in ("queued", "running")
        cancel(owner, running)
        postgres.stop()
        postgres.start()
        assert (
            owner.run(owner.upload(blobs(), "a\0b"), "predict", job=model["id"])["result"]["n_clusters"] == 3
        )
        assert "2 datasets and 2 results" in succeeds(
            "backup", tmp_path / "again", "--data-dir", new.data_dir, **env
        )
    assert postgres.password not in new.log
    assert "Traceback" not in new.log
    # The reader's look counted as a use.
    used = with_database(
        new.data_dir, postgres_url, lambda database: database.read(lambda s: s.get(LastUse, kept["id"]))
    )
    assert used.used_at.year == now().year


def test_records_and_files_pass_through_either_database_unchanged(tmp_path, url):
    unpack_release(tmp_path)
    with_database(tmp_path / "data")
    env = {"JULEI_DATABASE_URL": url}
    succeeds("backup", tmp_path / "first", "--data-dir", tmp_path / "data")
    succeeds("restore", tmp_path / "first", "--data-dir", tmp_path / "moved", **env)
    succeeds("backup", tmp_path / "second", "--data-dir", tmp_path / "moved", **env)
    assert rows(tmp_path / "second") == rows(tmp_path / "first")
    assert len(rows(tmp_path / "first")["jobs"]) > 40
    assert stored_files(tmp_path / "second") == stored_files(tmp_path / "data")
    assert all(
        not path.stat().st_mode & 0o077 for path in (tmp_path / "second", *(tmp_path / "second").iterdir())
    )


def test_nothing_is_overwritten(tmp_path, saved, postgres_url):
    data, before = tmp_path / "data", contents(saved)
    with_database(tmp_path / "other", postgres_url)
    for arguments, env, cause in (
        (("backup", saved, "--data-dir", data), {}, "not empty"),
        (("backup", data / "inside", "--data-dir", data), {}, "inside the data directory"),
        (("backup", tmp_path / "b", "--data-dir", tmp_path / "nowhere"), {}, "No server has used"),
        (("restore", saved, "--data-dir", data), {}, "not empty"),
        (
            ("restore", saved, "--data-dir", tmp_path / "new"),
            {"JULEI_DATABASE_URL": postgres_url},
            "not empty",
        ),
    ):
        ended = julei(*arguments, **env)
        assert (ended.exit_code, cause in ended.output) == (1, True), ended.output
    assert (contents(saved), stored_files(data)) == (before, stored_files(saved))


@pytest.mark.parametrize(
    ("pattern", "damage", "cause"),
    [
        ("jobs/*/labels.npy", lambda content: content[:-1] + b"\1", "damaged"),
        ("jobs/*/labels.npy", None, "labels.npy"),
        ("records.db", lambda content: content[:-4096], "damaged"),
        ("backup.json", None, "not a finished backup"),
        (
            "backup.json",
            lambda content: json.dumps(json.loads(content) | {"format": "9999"}).encode(),
            "newer",
        ),
    ],
)
def test_a_damaged_backup_restores_nothing(tmp_path, saved, pattern, damage, cause):
    file = min(saved.glob(pattern))
    file.write_bytes(damage(file.read_bytes())) if damage else file.unlink()
    ended = julei("restore", saved, "--data-dir", tmp_path / "new")
    assert (ended.exit_code, cause in ended.output) == (1, True), ended.output
    assert not list(tmp_path.glob("new/*"))
