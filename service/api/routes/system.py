import time
from importlib.metadata import version
from typing import Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

from service.analyses import request_schemas
from service.api.dependencies import Caller, Services
from service.api.routes import metrics, queue
from service.api.routes.jobs import MAX_WAIT_SECONDS, max_jobs
from service.core.problems import ServiceError
from service.jobs.attempts import MAX_CRASHES
from service.jobs.disk_usage import used_bytes
from service.workers.server.worker_handle import WorkerState

router = APIRouter(tags=["system"])
router.include_router(queue.router)
router.include_router(metrics.router)

VERSION = version("julei")


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class WorkerMemory(BaseModel):
    host_bytes: int | None
    cached_bytes: int = Field(description="Prepared rows kept for later jobs, on the host and the device.")
    device_total_bytes: int | None
    device_used_bytes: int | None = Field(description="By all programs on the card.")
    device_free_bytes: int | None


class WorkerInfo(BaseModel):
    name: str
    host: str
    device: str
    model: str | None
    state: WorkerState
    problem: str | None
    threads: int
    memory: WorkerMemory
    pid: int | None = Field(description="For admins.")


class HostInfo(BaseModel):
    name: str
    budget_bytes: int
    reserved_bytes: int = Field(
        description="By running jobs, their workers' caches and the server's own work."
    )


class OwnUsage(BaseModel):
    queued: int
    running: int
    device_seconds: float = Field(description="Halved every hour. Whoever has the least goes first.")
    disk_bytes: int = Field(description="Datasets, results, and what unfinished jobs are expected to write.")


class System(BaseModel):
    version: str
    limits: dict[str, int | float | None] = Field(
        description="As they apply to the caller. Null is no limit."
    )
    queue: dict[str, int]
    usage: OwnUsage = Field(description="The caller's.")
    hosts: list[HostInfo]
    workers: list[WorkerInfo]
    gpu_problem: str | None = Field(description="What is wrong with a GPU set-up that should have worked.")
    free_disk_bytes: int


@router.get("/healthz")
async def check_health() -> Health:
    """The API is up. Needs no token."""
    return Health()


@router.get("/readyz")
async def check_readiness(services: Services) -> Health:
    """A worker is warm and can take a job; until then, and while the server stops, 503. Needs no token."""
    services.dispatcher.require_open()
    if not any(worker.state in ("idle", "busy") for worker in services.cluster.workers):
        raise ServiceError(503, "not_ready", "No worker is warm yet. Jobs are accepted, and wait for one.")
    return Health()


@router.get("/v1/system")
async def read_system(caller: Caller, services: Services) -> System:
    """The version, limits, queue and workers."""
    settings, cluster = services.settings, services.cluster
    memory, jobs = services.dispatcher.memory, services.dispatcher.queue
    disk_bytes = await services.database.read(used_bytes, caller.id)
    gpu_problems = filter(None, [services.gpu_search.problem, *cluster.gpu_problems()])
    return System(
        version=VERSION,
        limits={
            "memory_budget_bytes": memory.budget,
            "max_upload_bytes": settings.max_upload,
            "max_request_bytes": settings.max_request,
            "max_columns": settings.max_columns,
            "max_cells": settings.max_cells,
            "max_sheet_cells": settings.max_sheet_cells,
            "max_inflated_bytes": settings.max_inflated,
            "max_inflation_ratio": settings.max_inflation_ratio,
            "parse_memory_bytes": settings.parse_memory or memory.budget,
            "parse_seconds": settings.parse_seconds,
            "max_wait_seconds": MAX_WAIT_SECONDS,
            "max_attempts": MAX_CRASHES,
            "job_seconds": settings.job_seconds,
            "user_jobs": max_jobs(caller, services),
            "user_disk_bytes": settings.user_disk if caller.max_disk_bytes is None else caller.max_disk_bytes,
            "min_free_disk_bytes": services.quota.floor,
            "expire_days": settings.expire_days,
            "gpu_memory_bytes": settings.gpu_memory,
        },
        queue=jobs.counts(),
        usage=OwnUsage(
            **jobs.counts(caller.id),
            device_seconds=jobs.usage.seconds(caller.id, time.time()),
            disk_bytes=disk_bytes,
        ),
        hosts=[
            HostInfo(name=name, budget_bytes=host.budget, reserved_bytes=host.reserved)
            for name, host in memory.hosts().items()
        ],
        workers=[
            WorkerInfo(
                name=worker.name,
                host=worker.host,
                device=worker.device,
                model=worker.gpu.name if worker.gpu else None,
                state=worker.state,
                problem=worker.problem,
                threads=worker.threads,
                memory=WorkerMemory(
                    host_bytes=cluster.host_memory(worker),
                    cached_bytes=sum(worker.cached.values()),
                    device_total_bytes=worker.gpu.total_memory if worker.gpu else None,
                    device_used_bytes=worker.gpu_memory.used if worker.gpu_memory else None,
                    device_free_bytes=worker.gpu_memory.free if worker.gpu_memory else None,
                ),
                pid=worker.process.pid if worker.process and caller.is_admin else None,
            )
            for worker in cluster.workers
        ],
        gpu_problem=" ".join(gpu_problems) or None,
        free_disk_bytes=services.directory.free_bytes(),
    )


@router.get("/v1/algorithms")
async def list_algorithms(caller: Caller) -> dict[str, dict[str, Any]]:
    """The JSON Schema of each algorithm's request, by name, with its title, inputs, outputs and citations."""
    return request_schemas()
