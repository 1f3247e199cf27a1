"""`julei worker`: add this machine's workers to the server that uses the same data directory."""

import asyncio
import logging
import os
import pickle
import signal
from contextlib import suppress
from ipaddress import ip_address

import uvloop
from distributed.comm.addressing import get_address_host
from distributed.comm.core import Comm, FatalCommClosedError, connect

from service.core import host
from service.core.problems import StartError
from service.core.processes import configure_logging
from service.core.settings import Settings
from service.storage.directory import DataDirectory, remove
from service.workers.agent.supervisor import Supervisor, host_resources
from service.workers.common.dask_config import configure_dask
from service.workers.common.devices import GpuSearch, gpus_to_use, log_devices, start_late_gpus
from service.workers.common.discovery import JOIN, ClusterFile, describe_build
from service.workers.common.host_protocol import (
    Command,
    Connection,
    DisableWorker,
    Draining,
    GpuSearchEnded,
    HostResources,
    Shutdown,
)
from service.workers.common.security import cluster_security

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1.0
_SECONDS_TO_CONNECT = 3.0
_SECONDS_TO_ANSWER = 30.0
_SECONDS_FOR_SHUTDOWN = 2.0


def work(settings: Settings) -> None:
    """Join, and rejoin whenever the server returns, until Ctrl-C or SIGTERM."""
    configure_logging()
    os.umask(0o077)
    directory = DataDirectory(settings.data_dir)
    _require_access(directory)
    uvloop.run(_Agent(settings, directory).run())


def _require_access(directory: DataDirectory) -> None:
    try:
        owner = directory.cluster_key.stat().st_uid
        directory.cluster_key.read_bytes()
    except PermissionError:
        raise StartError(f"Cannot read {directory.root}. Run the worker as the server's user.") from None
    except OSError:
        message = (
            f"No server has used {directory.root}. Pass the data directory of `julei serve` as --data-dir."
        )
        raise StartError(message) from None
    if os.geteuid() == 0 and owner != 0:
        raise StartError(f"The server could not read root's results. Run the worker as user {owner}.")


class _Agent:
    def __init__(self, settings: Settings, directory: DataDirectory) -> None:
        self._settings, self._directory, self._build = settings, directory, describe_build()
        self._security = cluster_security(directory.cluster_key)
        self._connection: Connection | None = None  # while joined
        self._is_stopping = False
        self._last_problem = ""  # so that each is logged once

    async def run(self) -> None:
        loop, self._task = asyncio.get_running_loop(), asyncio.create_task(self._join_repeatedly())
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda number, frame: loop.call_soon_threadsafe(self._stop))
        with suppress(asyncio.CancelledError):
            await self._task
        log.info("Stopped.")

    def _stop(self) -> None:
        if self._is_stopping:
            return
        self._is_stopping, seconds = True, 0.0
        if self._connection:
            log.info("Leaving. Running jobs have %g s to finish.", self._settings.drain_seconds)
            self._connection.send(Draining(self._settings.drain_seconds))
            seconds = self._settings.drain_seconds + _SECONDS_FOR_SHUTDOWN
        asyncio.get_running_loop().call_later(seconds, self._task.cancel)

    async def _join_repeatedly(self) -> None:
        configure_dask(host.threads_per_worker(self._settings))
        search = await gpus_to_use(self._settings)
        if not self._settings.workers and not search.gpus:
            raise StartError(f"--workers 0 leaves no worker to start. {search.why_none}")
        log_devices(self._settings, search, host.memory_budget(self._settings))
        while True:
            resources = host_resources(self._settings, self._directory, search.problem)
            if problem := await self._try_to_join(resources, search):
                if problem != self._last_problem:
                    log.warning("%s Waiting to join.", problem)
                self._last_problem = problem
            if self._is_stopping:
                return
            await asyncio.sleep(_RETRY_SECONDS)

    async def _try_to_join(self, resources: HostResources, search: GpuSearch) -> str | None:
        """Return why it could not join, or None once it has joined and the connection has ended."""
        cluster_file = await asyncio.to_thread(ClusterFile.read, self._directory)
        if not cluster_file.address:
            return f"No server is running on {self._directory.root}."
        try:
            arguments = self._security.get_connection_args("worker")
            comm = await asyncio.wait_for(
                connect(cluster_file.address, _SECONDS_TO_CONNECT, **arguments), _SECONDS_TO_ANSWER
            )
        except FatalCommClosedError:
            return f"What listens at {cluster_file.address} does not have the key of {self._directory.root}."
        except OSError:
            return _why_unreachable(cluster_file, resources)
        scratch = self._directory.staging / resources.scratch
        try:
            try:
                await asyncio.to_thread(scratch.mkdir)
            except OSError as error:
                return f"Cannot write in {self._directory.staging}: {error.strerror}."
            await comm.write(
                {"op": JOIN, "reply": False, "build": self._build, "resources": pickle.dumps(resources)}
            )
            answer = await asyncio.wait_for(comm.read(), _SECONDS_TO_ANSWER)
            if "refusal" in answer:
                raise StartError(answer["refusal"])
            log.info("Joined the server at %s as %s.", cluster_file.address, answer["name"])
            self._last_problem = ""
            await self._work(
                comm, cluster_file.address, Connection(comm, answer["timeout"]), resources, search
            )
        except OSError:
            return f"The server at {cluster_file.address} did not answer."
        finally:
            comm.abort()
            remove(scratch)
        return None

    async def _work(
        self, comm: Comm, address: str, connection: Connection, resources: HostResources, search: GpuSearch
    ) -> None:
        # The interface that reaches the server is one at which the server and other workers can reach this.
        supervisor = Supervisor(
            resources, address, get_address_host(comm.local_address), self._security, connection.send
        )

        def handle_command(command: Command) -> None:
            if isinstance(command, Shutdown):
                closing.append(asyncio.create_task(leave()))
                return
            if isinstance(command, DisableWorker):
                log.error("Worker %s is out of service. %s", command.device, command.problem)
            supervisor.handle_command(command)

        async def leave() -> None:
            await supervisor.close()  # First, so that nothing still writes when the server cleans up.
            comm.abort()

        async def start_gpus_when_found() -> None:
            await start_late_gpus(self._settings, search, supervisor.start_gpu_worker)
            connection.send(GpuSearchEnded(search.problem))

        closing: list[asyncio.Task[None]] = []
        self._connection = connection
        gpu_search = asyncio.create_task(start_gpus_when_found())
        try:
            supervisor.start_cpu_workers(self._settings.workers)
            for gpu in search.gpus:
                supervisor.start_gpu_worker(gpu)
            cause = await connection.listen(handle_command)
            if not self._is_stopping:
                log.warning("The server %s. Its jobs here are stopped.", cause)
        finally:
            self._connection = None
            gpu_search.cancel()
            await asyncio.shield(supervisor.close())


def _why_unreachable(cluster_file: ClusterFile, resources: HostResources) -> str:
    assert cluster_file.address is not None
    if (
        cluster_file.hostname != resources.hostname
        and ip_address(get_address_host(cluster_file.address)).is_loopback
    ):
        return (
            f"The server on {cluster_file.hostname} takes only workers from its own machine. Start it with "
            "JULEI_CLUSTER_HOST set to an address that this machine can reach."
        )
    return f"Cannot reach the server at {cluster_file.address}. It may be down, or behind a firewall."
