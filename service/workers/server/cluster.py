"""The Dask scheduler and client on the server's event loop, and the hosts whose workers they reach."""

import asyncio
import logging
import math
import pickle
import time
from collections.abc import Callable
from itertools import chain, count
from typing import Any

import dask.config
from distributed import Client, Scheduler, SchedulerPlugin
from distributed.comm.core import Comm

from service.core.problems import StartError, in_bytes
from service.core.settings import Settings
from service.storage.directory import DataDirectory, remove
from service.workers.agent.supervisor import Supervisor, host_resources
from service.workers.common import dask_internals
from service.workers.common.dask_config import DASHBOARD_ADDRESS, configure_dask
from service.workers.common.devices import DeviceKind
from service.workers.common.discovery import JOIN, ClusterFileWriter, describe_build
from service.workers.common.host_protocol import Connection, HostResources
from service.workers.common.messages import COMPILE_TOPIC, PROGRESS_TOPIC
from service.workers.common.security import cluster_security
from service.workers.server.host_context import HostContext
from service.workers.server.host_handle import HostHandle
from service.workers.server.worker_handle import WorkerHandle, WorkerProcess

log = logging.getLogger(__name__)


class Cluster:
    """Executes only. Order, attempts and cancellation belong to the dispatcher, which sets the callbacks."""

    def __init__(self, settings: Settings, directory: DataDirectory) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self.on_progress: Callable[[str, str, float], None] = lambda key, stage, fraction: None
        self._settings, self._directory = settings, directory
        self._resources, self._build = host_resources(settings, directory), describe_build()
        self.host = self._resources.hostname  # the server's own
        self._security = cluster_security(directory.cluster_key)
        self._hosts: dict[str, HostHandle] = {}  # by `HostResources.scratch`
        self._processes: dict[str, WorkerProcess] = {}  # by address
        self._is_closing = False
        self._cluster_file = ClusterFileWriter(directory, self.host, self._changed)

    async def __aenter__(self) -> "Cluster":
        configure_dask(self._resources.threads)
        dask.config.set({"temporary-directory": str(self._directory.staging / self._resources.scratch)})
        self._scheduler = await self._start_scheduler()
        address = self._scheduler.address
        self._client = await Client(address, security=self._security, asynchronous=True, set_as_default=False)
        dask_internals.disable_batching(self._client)
        dask_internals.disable_batching(self._scheduler)
        self._client.subscribe_topic(PROGRESS_TOPIC, lambda event: self.on_progress(*event[1]))
        self._client.subscribe_topic(COMPILE_TOPIC, lambda event: self._on_compile(*event[1]))

        own = self._add_host(self._resources, None, lambda command: self.supervisor.handle_command(command))
        self._own_workers = own.workers
        self.supervisor: Supervisor = Supervisor(
            self._resources, address, self._scheduler.ip, self._security, own.handle_event
        )
        dask_internals.add_handler(self._scheduler, JOIN, self._receive_host)
        await self._cluster_file.open(address)
        return self

    async def __aexit__(self, *error: object) -> None:
        self._is_closing = True
        await self._cluster_file.close()
        hosts, self._hosts = self._hosts, {}
        for host in hosts.values():
            host.close("was disconnected as the server stopped")
        await self.supervisor.close()
        await self._client.close()
        await self._scheduler.close()

    @property
    def workers(self) -> list[WorkerHandle]:
        """The server's own come first. Side lanes are not listed."""
        staying = (host for host in self._hosts.values() if not host.is_draining)
        return [worker for host in staying for worker in host.workers.values() if not worker.is_lane]

    def lane(self, size: str, *, start: bool = False) -> WorkerHandle | None:
        """A side lane is a worker on the server's host with one thread and no cache."""
        name = f"lane:{size}"
        if start and name not in self._own_workers:
            self.supervisor.start_lane(name)
        return self._own_workers.get(name)

    def of_kind(self, kind: DeviceKind) -> list[WorkerHandle]:
        """The workers that are not broken."""
        return [worker for worker in self.workers if worker.kind == kind and worker.state != "broken"]

    def budget_for(self, kind: DeviceKind) -> int | None:
        """The most memory that a job on this kind of device can have. None if no worker is to be expected."""
        known = [*self._cluster_file.absent, *(host.budgets() for host in self._hosts.values())]
        budgets = [budgets[kind] for budgets in known if kind in budgets]
        if not budgets and kind == "cpu" and not self._settings.workers:
            return self._resources.budget
        return max(budgets, default=None)

    def gpu_problems(self) -> list[str]:
        """What is wrong with any GPU, and with the GPU set-up of joined hosts."""
        hosts = [(host.name, host.gpu_problem) for host in self._hosts.values()]
        gpus = [(worker.name, worker.problem) for worker in self.workers if worker.gpu]
        return [f"{name}: {problem}" for name, problem in hosts + gpus if problem]

    def host_memory(self, worker: WorkerHandle) -> int | None:
        """The process's resident bytes at its last heartbeat."""
        info = self._dask_workers().get(worker.process.address) if worker.process else None
        return info["metrics"].get("memory") if info else None

    async def evict_deleted_datasets(self) -> None:
        await asyncio.gather(*(worker.evict_deleted() for worker in self.workers))

    def process_joined(self, address: str) -> None:
        dask_internals.disable_batching(self._scheduler)
        scratch, device, _ = self._dask_workers()[address]["name"].split("/")
        if (host := self._hosts.get(scratch)) and device in host.workers:
            process = self._processes[address] = WorkerProcess(address)
            host.workers[device].new_processes.put_nowait(process)
        else:  # Its host has been removed.
            self._scheduler.close_worker(address)

    def process_left(self, address: str) -> None:
        if process := self._processes.pop(address, None):
            process.is_gone.set()

    def _on_compile(self, address: str, is_compiling: bool) -> None:
        if process := self._processes.get(address):
            process.compiled_at = math.inf if is_compiling else time.monotonic()

    def _dask_workers(self) -> dict[str, dict[str, Any]]:
        """By address."""
        return dict(self._scheduler.identity()["workers"])

    async def _start_scheduler(self) -> Scheduler:
        host, port = self._settings.cluster_host, self._settings.cluster_port
        try:
            scheduler: Scheduler = await Scheduler(
                host=host,
                port=port,
                protocol="tls",
                security=self._security,
                dashboard=False,
                extensions={},  # None is used, and `spans` would remember every task for ever.
                dashboard_address=DASHBOARD_ADDRESS,
            )
        except (RuntimeError, OSError, ValueError) as error:
            raise StartError(
                f"Cannot listen for workers on {host}:{port}: {error.__cause__ or error}. "
                "Choose another JULEI_CLUSTER_HOST or JULEI_CLUSTER_PORT."
            ) from error
        dask_internals.close_http_port(scheduler)
        scheduler.add_plugin(_MembershipPlugin(self), name="julei")
        return scheduler

    async def _receive_host(self, comm: Comm, build: str, resources: bytes) -> None:
        """Lasts as long as a `julei worker` stays joined."""
        refusal = await self._refusal(build, resources)
        if self._is_closing:
            comm.abort()
            return
        if refusal:
            log.warning("A worker at %s was refused. %s", comm.peer_address, refusal)
            await comm.write({"refusal": refusal})
            return
        joined: HostResources = pickle.loads(resources)
        taken = {name for host in self._hosts.values() for name in (host.name, host.context.memory_name)}
        names = chain([joined.hostname], (f"{joined.hostname}-{number}" for number in count(2)))
        connection, cause = Connection(comm, self._settings.cluster_timeout), "closed its connection"
        host = self._add_host(joined, next(name for name in names if name not in taken), connection.send)
        log.info("Host %s joined, with %s of memory for jobs.", host.name, in_bytes(joined.budget))
        if joined.gpu_problem:
            log.error("The GPU set-up of host %s is broken: %s", host.name, joined.gpu_problem)
        try:
            await comm.write({"name": host.name, "timeout": self._settings.cluster_timeout})
            cause = await connection.listen(host.handle_event)
        finally:
            if self._hosts.pop(joined.scratch, None):
                await self._remove_host(host, cause)

    async def _refusal(self, build: str, resources: bytes) -> str | None:
        if build != self._build:
            return f"The server runs {self._build}, and the worker {build}. Install the same on both."
        # A copy of the directory has the key too, but a folder made in it does not show here.
        if not await asyncio.to_thread((self._directory.staging / pickle.loads(resources).scratch).is_dir):
            return (
                f"The worker's data directory is not the server's ({self._directory.root} on {self.host}). "
                "Mount that very directory, at any path, and pass it as --data-dir."
            )
        return None

    def _add_host(
        self, resources: HostResources, name: str | None, send_command: Callable[[Any], None]
    ) -> HostHandle:
        contexts = (host.context for host in self._hosts.values())
        shared = (other.memory_name for other in contexts if other.resources.memory_id == resources.memory_id)
        memory_name, root = next(shared, name or self.host), self._directory.root
        host = HostHandle(
            HostContext(resources, name, memory_name, root, self._client, send_command, self._changed)
        )
        self._hosts[resources.scratch] = host
        return host

    async def _remove_host(self, host: HostHandle, cause: str) -> None:
        if host.is_draining:
            log.info("Host %s has left.", host.name)
        else:
            log.warning("Host %s is lost: it %s.", host.name, cause)
        self._cluster_file.expect(host.budgets())
        host.close(cause)
        self._changed()
        scratch = host.context.resources.scratch
        for address, info in self._dask_workers().items():
            if info["name"].startswith(scratch):
                await self._scheduler.remove_worker(address, stimulus_id="host-gone")
        await asyncio.to_thread(remove, self._directory.staging / scratch)

    def _changed(self) -> None:
        self._cluster_file.update([host.budgets() for host in self._hosts.values() if host.name])
        self.on_change()


class _MembershipPlugin(SchedulerPlugin):
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self._cluster.process_joined(worker)

    def remove_worker(self, scheduler: Scheduler, worker: str, **details: Any) -> None:
        self._cluster.process_left(worker)
