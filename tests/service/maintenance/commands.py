"""Running the admin's commands, and looking at what they leave."""

import asyncio
import json
import tarfile
from pathlib import Path

from typer.testing import CliRunner

from julei.cli import app
from service.core.settings import Settings
from service.maintenance.startup import opened_database
from service.storage.directory import DataDirectory

# For a test of SQLite itself, also while the other tests run on PostgreSQL.
SQLITE = {"JULEI_DATABASE_URL": ""}


def julei(*arguments, **env):
    """In this process, which saves the imports."""
    return CliRunner().invoke(app, list(map(str, arguments)), env=env, catch_exceptions=False)


def unpack_release(folder, version="0.1.0"):
    """Fill `folder / "data"` as a release did, and return what it answered. See `released/make.py`."""
    with tarfile.open(Path(__file__).with_name("released") / f"{version}.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return json.loads((folder / "expected.json").read_text())


def with_database(data_dir, url=None, work=None):
    """Open the storage as a starting server does, and return what `work(database)` gives."""

    async def run():
        with (directory := DataDirectory(data_dir)).claimed():
            async with opened_database(Settings(database_url=url), directory) as database:
                return work and await work(database)

    return asyncio.run(run())


def contents(folder, pattern="**/*"):
    return {path.relative_to(folder): path.read_bytes() for path in folder.glob(pattern) if path.is_file()}


def stored_files(data_dir):
    return contents(data_dir, "datasets/*/*") | contents(data_dir, "jobs/*/*")
