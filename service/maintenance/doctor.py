"""`julei doctor`: what would keep a server from working, and what to do about it.

It changes nothing in the data directory, and is safe beside a running server.
"""

import asyncio
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import distributions
from pathlib import Path
from typing import Literal, NamedTuple

import psutil
import pynvml
from sqlalchemy import Connection

from gpu_kernels import open_cpu
from gpu_kernels.compile_cache import compile_cache_dir
from gpu_kernels.selftest import STAGES, self_test
from service.core import host
from service.core.pool import Pool
from service.core.problems import StartError, counted, in_bytes, listed
from service.core.settings import Settings
from service.maintenance.backup import listed_folders
from service.maintenance.storage_id import require_same_storage_id
from service.storage.database.engines import describe, explaining_faults, is_sqlite, locate, open_engine
from service.storage.database.schema import revision_of, snapshot
from service.storage.directory import FORMAT, DataDirectory, named_folders
from service.storage.disk_limits import floor_for
from service.workers.common.devices import NO_DEVICE_YET, GpuSearch, gpus_to_use
from service.workers.worker.runtime import as_text, call

_NETWORK_FILESYSTEMS = (
    *("nfs", "nfs4", "cifs", "smb3", "9p", "afs", "ceph", "lustre", "gpfs", "beegfs", "panfs", "wekafs"),
    *("fuse.sshfs", "fuse.glusterfs", "fuse.ceph-fuse", "fuse.juicefs", "fuse.s3fs", "fuse.rclone"),
)


class Finding(NamedTuple):
    level: Literal["ok", "warning", "problem"]
    topic: str
    message: str


def examine(settings: Settings, *, all_kernels: bool) -> Iterator[Finding]:
    yield from examine_storage(settings)
    yield from _devices(settings, STAGES if all_kernels else STAGES[:2])


def examine_storage(settings: Settings) -> Iterator[Finding]:
    directory = DataDirectory(settings.data_dir)
    nearest = next(path for path in (directory.root, *directory.root.parents) if os.access(path, os.F_OK))
    yield (access := _permissions(directory, nearest))
    yield _free_disk(settings, nearest)
    yield _filesystem(settings, nearest)
    if access.level != "problem":
        try:
            yield from _database(settings, directory)
        except StartError as error:
            yield Finding("problem", "database", str(error))


def _permissions(directory: DataDirectory, nearest: Path) -> Finding:
    root = directory.root
    if not nearest.is_dir() or not os.access(nearest, os.R_OK | os.W_OK | os.X_OK):
        message = f"This user cannot keep files in {nearest}. Run as the server's user, or change --data-dir."
        return Finding("problem", "permissions", message)
    if nearest != root:
        return Finding("ok", "permissions", f"{root} does not exist yet, and `julei serve` can create it.")
    status = root.stat()
    for path in (*root.iterdir(), *root.glob("*/*")):
        with suppress(FileNotFoundError):
            if path.name != "lost+found" and path.lstat().st_uid != status.st_uid:
                message = f"{path} belongs to another user. Run: chown -R {status.st_uid} {root}"
                return Finding("problem", "permissions", message)
    if (mode := stat.S_IMODE(status.st_mode)) & 0o077:
        return Finding("warning", "permissions", f"{root} has mode {mode:o}. Run: chmod 700 {root}")
    return Finding("ok", "permissions", f"{root} is private to its owner.")


def _free_disk(settings: Settings, folder: Path) -> Finding:
    free, floor, inodes = shutil.disk_usage(folder).free, floor_for(settings, folder), os.statvfs(folder)
    if inodes.f_files and not inodes.f_favail:
        return Finding("problem", "disk", "The disk can hold no more files. Delete some: df -i counts them.")
    state = f"{in_bytes(free)} is free, and {in_bytes(floor)} must stay so (JULEI_MIN_FREE_DISK)."
    if free <= floor:
        return Finding("problem", "disk", f"{state} Uploads and jobs are refused until you free some space.")
    if free < 2 * floor:
        return Finding("warning", "disk", f"{state} Free some space soon.")
    return Finding("ok", "disk", state)


def _filesystem(settings: Settings, folder: Path) -> Finding:
    mounts = {mount.mountpoint: mount.fstype for mount in psutil.disk_partitions(all=True)}
    kind = next((mounts[str(path)] for path in (folder, *folder.parents) if str(path) in mounts), "unknown")
    if kind in _NETWORK_FILESYSTEMS and not settings.database_url:
        message = (
            f"SQLite is on a network filesystem ({kind}), where it can be corrupted. "
            "Use a local disk, or PostgreSQL by JULEI_DATABASE_URL."
        )
        return Finding("problem", "filesystem", message)
    if kind in ("tmpfs", "ramfs"):
        return Finding("warning", "filesystem", f"A reboot empties {kind}. Choose a --data-dir on a disk.")
    return Finding("ok", "filesystem", f"The data directory is on {kind}.")


def _database(settings: Settings, directory: DataDirectory) -> Iterator[Finding]:
    url = locate(settings.database_url, directory.database)
    engine = open_engine(url)
    try:
        with explaining_faults(url):
            require_same_storage_id(directory, engine)
            if is_sqlite(url) and not directory.database.exists():
                yield Finding("ok", "database", f"`julei serve` will create {describe(url)}.")
                return
            with snapshot(engine) as connection:
                revision = revision_of(connection)
                if is_sqlite(url) and connection.exec_driver_sql("PRAGMA quick_check(1)").scalar() != "ok":
                    raise StartError(f"{url.database} is corrupt. Stop the server, and restore a backup.")
                later = "" if revision == FORMAT else f" The next start brings it to format {FORMAT}."
                yield Finding("ok", "database", f"Using {describe(url)}.{later}")
                recorded = listed_folders(connection) if revision else []
            if revision:
                with engine.connect() as connection:
                    yield from _files(directory, recorded, connection)
    finally:
        engine.dispose()


def _files(directory: DataDirectory, recorded: list[str], connection: Connection) -> Iterator[Finding]:
    absent = {name for name in recorded if not (directory.root / name).is_dir()}
    if missing := sorted(absent.intersection(listed_folders(connection))):  # Others were just deleted.
        message = f"The folders {listed(missing, 3)} are gone. Restore a backup, or delete their records."
        yield Finding("problem", "files", message)
    else:
        yield Finding(
            "ok", "files", f"Found {counted(len(recorded), 'folder')}: all that the database lists."
        )
    if unlisted := [folder for parent in directory.unlisted.glob("*") for folder in named_folders(parent)]:
        message = (
            f"{directory.unlisted} holds {counted(len(unlisted), 'folder')} that the database did not list. "
            "Unless it was replaced by an older copy, a crash left them, and you may delete them."
        )
        yield Finding("warning", "files", message)


def _devices(settings: Settings, stages: tuple[str, ...]) -> Iterator[Finding]:
    try:
        cache = compile_cache_dir("numba")
        if not os.access(cache, os.W_OK):
            raise PermissionError(f"{cache} is read-only")
    except OSError as error:
        yield Finding("problem", "kernels", f"Cannot keep compiled kernels: {error}. Set XDG_CACHE_HOME.")
        return
    threads = host.threads_per_worker(settings)
    yield _kernels(None, threads, stages)
    if settings.device == "cpu":
        yield Finding("ok", "GPU", "Not looked for, as JULEI_DEVICE is cpu.")
        return
    yield _driver()
    yield _cupy()
    try:
        search = asyncio.run(gpus_to_use(settings))
    except StartError as error:
        search = GpuSearch(problem=str(error))
    if search.problem:
        yield Finding("problem", "GPU", search.problem)
    elif search.may_appear:
        yield Finding("warning", "GPU", f"{NO_DEVICE_YET} If there is one, run nvidia-smi, which loads it.")
    elif not search.gpus:
        advice = " For the host's GPUs, set CONTAINER_RUNTIME=nvidia." if settings.in_container else ""
        yield Finding("ok", "GPU", f"None was found, so jobs run on the CPU.{advice}")
    for gpu in search.gpus:
        yield Finding("ok", "GPU", f"cuda:{gpu.number} is a {gpu.name} with {in_bytes(gpu.total_memory)}.")
        yield _kernels(gpu.number, threads, stages)


def _driver() -> Finding:
    try:
        pynvml.nvmlInit()
        return Finding("ok", "driver", f"NVIDIA's driver is version {pynvml.nvmlSystemGetDriverVersion()}.")
    except pynvml.NVMLError as error:
        if error.value == pynvml.NVML_ERROR_LIBRARY_NOT_FOUND:
            return Finding("ok", "driver", "NVIDIA's driver is not installed. Only a GPU needs it.")
        message = f"NVIDIA's driver does not answer ({error}). Try nvidia-smi; after an update, reboot."
        return Finding("warning", "driver", message)


def _cupy() -> Finding:
    found = sorted(
        {f"{item.name} {item.version}" for item in distributions() if item.name.startswith("cupy")}
    )
    if len(found) > 1:
        message = f"{listed(found)} overwrite each other. Uninstall them, and install one CUDA extra."
        return Finding("problem", "CuPy", message)
    return Finding(
        "ok", "CuPy", f"{found[0]} is installed." if found else "Not installed. Only a GPU needs it."
    )


def _kernels(gpu: int | None, threads: int, stages: tuple[str, ...]) -> Finding:
    """In a process of their own, since a bad kernel may crash it."""
    name = "the CPU" if gpu is None else f"cuda:{gpu}"

    async def test() -> bool:
        pool = Pool(1)
        try:
            return bool(await pool.run(call, _self_test, gpu, threads, stages))
        finally:
            pool.close()

    try:
        has_run = asyncio.run(test())
    except Exception as error:
        advice = (
            "Reinstall Julei." if gpu is None else "Check it with nvidia-smi, or leave it out by JULEI_GPUS."
        )
        return Finding("problem", "kernels", f"They fail on {name}: {as_text(error)}. {advice}")
    if not has_run:
        message = (
            f"Not checked on {name}, which other programs hold. Jobs wait for it; nvidia-smi names them."
        )
        return Finding("warning", "kernels", message)
    return Finding(
        "ok", "kernels", f"{len(stages)} of {len(STAGES)} groups ran on {name}, and agree with NumPy."
    )


def _self_test(gpu: int | None, threads: int, stages: tuple[str, ...]) -> bool:
    """False if the GPU is too full or busy to try."""
    if gpu is None:
        self_test(open_cpu(threads), stages=stages)
        return True
    from gpu_kernels.backends import cuda

    try:
        self_test(cuda.open_cuda(gpu), stages=stages)
    except Exception as error:
        if cuda.is_device_full(error):
            return False
        raise
    return True
