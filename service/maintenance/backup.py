"""Backing up a data directory and its database, and restoring them.

A backup is a folder: `records.db` (SQLite, whichever database the server uses), the datasets' and results'
folders, the keys, and `backup.json`, which is written last and lists every file's checksum.
"""

import json
import os
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, create_engine, delete, inspect, text

from service.core.problems import StartError, in_bytes
from service.core.settings import Settings
from service.maintenance.expiry import note_all_used
from service.maintenance.storage_id import ensure_storage_id, require_same_storage_id
from service.storage.database import now
from service.storage.database.columns import strict_json
from service.storage.database.engines import describe, explaining_faults, locate, open_engine
from service.storage.database.schema import copy_records, migrate, rebuilding, revision_of, snapshot
from service.storage.directory import DataDirectory, open_folder, require_known_format, sync, write_secret
from service.storage.tables import LastUse

_RECORDS, _MANIFEST = "records.db", "backup.json"
_BLOCK_BYTES = 1 << 22


@dataclass(frozen=True)
class Summary:
    n_datasets: int
    n_results: int
    size_bytes: int
    missing: list[str]  # folders that the database lists, and that were not there to be copied


def back_up(settings: Settings, target: Path) -> Summary:
    """The backup shows one moment. Published folders never change, and deleting them waits until the end."""
    directory, target = DataDirectory(settings.data_dir), target.expanduser().resolve()
    if target.is_relative_to(directory.root):
        raise StartError(f"{target} is inside the data directory. Put the backup on another disk.")
    url = locate(settings.database_url, directory.database)
    if not (directory.read_metadata() or directory.database.exists()):
        raise StartError(f"No server has used {directory.root}. Pass the server's --data-dir.")
    with _filling(target), _connected(open_engine(url)) as engine, directory.keeping_deleted():
        require_same_storage_id(directory, engine)
        with snapshot(engine) as source, _records(target) as records:
            copy_records(source, records)
            records.commit()
            revision, folders = revision_of(records), listed_folders(records)
        copier, missing = _Copier(target), []
        for name in folders:
            try:
                with open_folder(directory.root / name) as folder:
                    copier.copy(folder, name, os.listdir(folder))  # noqa: PTH208 (a path takes no descriptor)
            except FileNotFoundError:
                missing.append(name)
        with open_folder(directory.root) as root:
            keys = (directory.admin_token, directory.cluster_key)
            copier.copy(root, "", [key.name for key in keys if key.exists()])
        copier.sync()
        manifest = {
            "format": revision,
            "made_at": now().isoformat(),
            "records": _checksum(target / _RECORDS),
            "files": copier.checksums,
            "missing": missing,
        }
        write_secret(target / _MANIFEST, json.dumps(manifest, indent=0).encode())
    return _summary(folders, copier, missing)


def restore(settings: Settings, source: Path) -> Summary:
    """Into a new data directory and an empty database, so that nothing is ever overwritten."""
    directory = DataDirectory(settings.data_dir)
    url = locate(settings.database_url, directory.database)
    try:
        manifest = json.loads((source / _MANIFEST).read_text())
    except (OSError, ValueError) as error:
        raise StartError(
            f"{source} is not a finished backup: cannot read its {_MANIFEST} ({error})."
        ) from None
    require_known_format(manifest["format"], f"The backup {source}")
    with (
        _filling(directory.root),
        directory.claimed(),
        _connected(open_engine(url, is_sole_writer=True)) as engine,
        rebuilding(engine) as connection,
    ):
        if inspect(connection).get_table_names():
            raise StartError(f"Cannot restore into {describe(url)}, which is not empty. Create a new one.")
        _require_intact(source / _RECORDS, _checksum(source / _RECORDS), manifest["records"])
        copier = _Copier(directory.root)
        for name, checksum in manifest["files"].items():
            path = Path(name)
            if path.is_absolute() or ".." in path.parts:
                raise StartError(f"The backup is damaged: its {_MANIFEST} lists {name!r}.")
            with open_folder(source / path.parent) as folder:
                copier.copy(folder, str(path.parent), [path.name])
            _require_intact(source / name, copier.checksums[name], checksum)
        copier.sync()
        with _records(source, mode="ro") as records:
            copy_records(records, connection)
        migrate(connection)
        connection.execute(delete(LastUse))  # Or an old backup would expire as soon as it was served.
        note_all_used(connection)
        # The backup's own directory may still exist, and must not take this database for its own.
        directory.write_metadata(ensure_storage_id(connection, renew=True), describe(url))
        folders = listed_folders(connection)
    return _summary(folders, copier, manifest["missing"])


def listed_folders(connection: Connection) -> list[str]:
    """In plain SQL, as the database may be from before a migration."""
    query = (
        "SELECT 'datasets/' || id FROM datasets "
        "UNION ALL SELECT 'jobs/' || id FROM jobs WHERE state = 'succeeded'"
    )
    return list(connection.scalars(text(query)))


class _Copier:
    """Files with several names, as when a model shares its dataset's rows, are copied once."""

    def __init__(self, root: Path) -> None:
        self.checksums: dict[str, int] = {}
        self.size_bytes = 0
        self._root = root
        self._first_names: dict[int, str] = {}  # by inode

    def copy(self, folder: int, folder_name: str, names: Iterable[str]) -> None:
        (self._root / folder_name).mkdir(0o700, parents=True, exist_ok=True)
        for name in names:
            with open(name, "rb", opener=partial(os.open, dir_fd=folder)) as file:
                key, status = str(Path(folder_name, name)), os.fstat(file.fileno())
                if status.st_nlink > 1 and self._link(self._first_names.setdefault(status.st_ino, key), key):
                    continue
                checksum = 0
                with (self._root / key).open("xb") as copy:
                    while block := file.read(_BLOCK_BYTES):
                        checksum = zlib.crc32(block, checksum)
                        self.size_bytes += copy.write(block)
                self.checksums[key] = checksum

    def sync(self) -> None:
        """At the end, by when the kernel has written most of it."""
        for path in (*self._root.rglob("*"), self._root, self._root.parent):
            with suppress(PermissionError):
                sync(path)

    def _link(self, first: str, key: str) -> bool:
        if first == key:
            return False
        try:
            (self._root / key).hardlink_to(self._root / first)
        except OSError:  # The filesystem has no hard links.
            return False
        self.checksums[key] = self.checksums[first]
        return True


@contextmanager
def _filling(folder: Path) -> Iterator[None]:
    """Demands a new or empty folder, and leaves it empty if filling it fails."""

    def entries() -> list[Path]:
        return [path for path in folder.iterdir() if path.name != "lost+found"]

    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if entries():
            raise StartError(f"{folder} is not empty, and nothing is overwritten. Choose a new folder.")
        folder.chmod(0o700)
        try:
            yield
        except BaseException:
            for path in entries():
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            raise
    except OSError as error:
        free = f" {in_bytes(shutil.disk_usage(folder).free)} is free there." if folder.is_dir() else ""
        raise StartError(f"Could not write {folder}: {error}.{free}") from error


@contextmanager
def _connected(engine: Engine) -> Iterator[Engine]:
    try:
        with explaining_faults(engine.url):
            yield engine
    finally:
        engine.dispose()


@contextmanager
def _records(backup: Path, mode: str = "rwc") -> Iterator[Connection]:
    """Without a write-ahead log, so that it is one file, which can be read from a read-only disk."""
    uri = (backup / _RECORDS).resolve().as_uri()
    url = URL.create("sqlite", database=uri, query={"mode": mode, "uri": "true"})
    engine = create_engine(url, json_serializer=strict_json, hide_parameters=True)
    try:
        with engine.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection
    finally:
        engine.dispose()


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _require_intact(path: Path, found: int, expected: int) -> None:
    if found != expected:
        raise StartError(f"The backup is damaged: {path} has changed since it was made. Use another backup.")


def _summary(folders: list[str], copier: _Copier, missing: list[str]) -> Summary:
    n_datasets = sum(name.startswith("datasets/") for name in folders)
    return Summary(n_datasets, len(folders) - n_datasets, copier.size_bytes, missing)
