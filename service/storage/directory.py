"""The data directory. A folder is written under `staging/`, synced, renamed, and only then recorded.

admin.token  julei.db  cluster.pem  storage.json  server.lock  reserve  datasets/ID/  jobs/ID/  staging/ID/
"""

import fcntl
import json
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from service.core.problems import StartError
from service.storage.reserve import Reserve

# The storage format is the number of the newest migration. A change to the files alone adds an empty one.
FORMAT = max(path.name[:4] for path in Path(__file__).with_name("migrations").glob("versions/[0-9]*.py"))

STORAGE_ID = "pairing"  # its key in `storage.json`

_ID_BYTES = 10
ID_PATTERN = f"[0-9a-f]{{{2 * _ID_BYTES}}}"
_ID = re.compile(ID_PATTERN)
_DELETED = ".deleted"


def new_id() -> str:
    return secrets.token_hex(_ID_BYTES)


def require_known_format(found: str, holder: str) -> None:
    if found > FORMAT:
        raise StartError(
            f"{holder} was written by a newer Julei: its format is {found}, and this one knows {FORMAT}. "
            "Nothing was changed. Upgrade Julei, or restore a backup from before the upgrade."
        )


class DataDirectory:
    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().resolve()
        self.admin_token = self.root / "admin.token"
        self.database = self.root / "julei.db"
        self.cluster_key = self.root / "cluster.pem"
        self.metadata = self.root / "storage.json"
        self.reserve = Reserve(self.root / "reserve")
        self.datasets = self.root / "datasets"
        self.jobs = self.root / "jobs"
        self.staging = self.root / "staging"
        self.unlisted = self.root / "unlisted"

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Create the directory and hold it against other servers. The lock ends with the process."""
        try:
            self.read_metadata()
            for folder in (self.root, self.datasets, self.jobs, self.staging):
                folder.mkdir(parents=True, exist_ok=True)
            self.root.chmod(0o700)
            lock = (self.root / "server.lock").open("w")
        except OSError as error:
            raise StartError(f"Cannot use {self.root} as the data directory: {error.strerror}.") from error
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                message = f"Another server is using {self.root}. Stop it, or choose another --data-dir."
                raise StartError(message) from None
            self._empty_staging()
            try:
                yield
            finally:
                self._empty_staging()

    def read_metadata(self) -> dict[str, str] | None:
        """The format, the storage id and the database's description. Refuses a newer format."""
        try:
            metadata: dict[str, str] = json.loads(self.metadata.read_text())
            require_known_format(metadata["format"], f"The data directory {self.root}")
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (ValueError, KeyError, TypeError):
            raise StartError(f"{self.metadata} is damaged. Restore a backup.") from None
        return metadata

    def write_metadata(self, storage_id: str, database: str, storage_format: str = FORMAT) -> None:
        metadata = {"format": storage_format, STORAGE_ID: storage_id, "database": database}
        if metadata != self.read_metadata():
            write_secret(self.metadata, json.dumps(metadata).encode())

    def new_staging_path(self) -> Path:
        return self.staging / new_id()

    def free_bytes(self) -> int:
        """Less what the reserve file lacks, so that new work cannot use the reserve's space."""
        return max(0, shutil.disk_usage(self.root).free - self.reserve.missing_bytes())

    @contextmanager
    def keeping_deleted(self) -> Iterator[None]:
        """Meanwhile `remove` only renames, in every process, and `open_folder` finds either name."""
        try:
            with ExitStack() as stack:
                for parent in (self.datasets, self.jobs):
                    fcntl.flock(stack.enter_context(_opened(parent)), fcntl.LOCK_EX)
                yield
        finally:
            self.finish_deleting()

    def finish_deleting(self) -> None:
        for parent in (self.datasets, self.jobs):
            remove(*parent.glob(f"*{_DELETED}"))

    def _empty_staging(self) -> None:
        remove(*named_folders(self.staging))


def named_folders(parent: Path) -> list[Path]:
    """Those whose name is an id. Anything else is left alone."""
    return [folder for folder in parent.glob("*") if _ID.fullmatch(folder.name)]


def remove(*folders: Path) -> None:
    """Delete them, or leave that for later if a backup may still need them. Never fails."""
    for folder in folders:
        with suppress(OSError):
            _remove(folder)


def _remove(folder: Path) -> None:
    with _opened(folder.parent) as parent:
        try:
            fcntl.flock(parent, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            folder.rename(folder.with_suffix(_DELETED))
            return
        except OSError:
            pass  # The filesystem has no locks, so no backup holds one.
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def open_folder(folder: Path) -> Iterator[int]:
    """A descriptor, which stays good if `remove` renames the folder."""
    with ExitStack() as stack:
        try:
            descriptor = stack.enter_context(_opened(folder))
        except FileNotFoundError:
            descriptor = stack.enter_context(_opened(folder.with_suffix(_DELETED)))
        yield descriptor


def folder_size(folder: Path) -> int:
    return sum(entry.stat().st_size for entry in os.scandir(folder))


def sync(path: Path) -> None:
    with _opened(path) as descriptor:
        os.fsync(descriptor)


def sync_folder(folder: Path) -> None:
    for path in (*folder.iterdir(), folder):
        sync(path)


def publish(synced: Path, final: Path) -> None:
    """May be repeated, as it is when the transaction around it runs again."""
    if synced.exists() or not final.exists():
        synced.rename(final)
    sync(final.parent)


def write_secret(path: Path, content: bytes) -> None:
    """Write a file that is whole or absent, and that only this user can read."""
    partial = path.with_suffix(".partial")
    partial.touch(0o600)
    partial.write_bytes(content)
    sync(partial)
    publish(partial, path)


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
