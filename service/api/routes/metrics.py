"""`/metrics`. Every label comes from a fixed set or from the cluster, and none from a request."""

import time
from collections.abc import Iterator
from http import HTTPMethod
from typing import get_args

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import REGISTRY, Histogram, disable_created_metrics, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service.api.dependencies import Admin, Services
from service.jobs.metrics import SECONDS_BUCKETS
from service.lifespan import AppState
from service.workers.server.worker_handle import WorkerState

router = APIRouter()
disable_created_metrics()  # type: ignore[no-untyped-call]

_REQUESTS = Histogram(
    "julei_request_seconds",
    "Until the answer began, including any `Prefer: wait`.",
    ["method", "route", "status"],
    buckets=SECONDS_BUCKETS[:5],
)


@router.get("/metrics", response_class=PlainTextResponse)
async def read_metrics(admin: Admin, services: Services) -> Response:
    """Prometheus metrics. For admins."""
    text = generate_latest(REGISTRY) + generate_latest(_Gauges(services))
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


class MeasuredRequests:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()

        async def send_and_measure(message: Message) -> None:
            await send(message)
            if message["type"] == "http.response.start":
                method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
                route = getattr(scope.get("route"), "path", "none")  # the template, as `/v1/jobs/{job_id}`
                _REQUESTS.labels(method, route, message["status"]).observe(time.perf_counter() - started)

        await self._app(scope, receive, send_and_measure)


class _Gauges(Collector):
    """Computed at each scrape."""

    def __init__(self, services: AppState) -> None:
        self._services = services

    def collect(self) -> Iterator[GaugeMetricFamily]:
        queue, hosts = self._services.dispatcher.queue, self._services.dispatcher.memory.hosts()
        states = [worker.state for worker in self._services.cluster.workers]
        yield _gauge("jobs", "Unfinished jobs.", "state", queue.counts())
        yield _gauge(
            "workers", "Workers.", "state", {state: states.count(state) for state in get_args(WorkerState)}
        )
        budgets = {name: host.budget for name, host in hosts.items()}
        yield _gauge("memory_budget_bytes", "What may be reserved.", "host", budgets)
        reserved = {name: host.reserved for name, host in hosts.items()}
        yield _gauge("memory_reserved_bytes", "What is reserved.", "host", reserved)
        longest = next((job.age for job in queue.jobs.values() if job.state == "queued"), 0)
        yield GaugeMetricFamily("julei_oldest_queued_seconds", "The age of the oldest queued job.", longest)
        free = self._services.directory.free_bytes()
        yield GaugeMetricFamily("julei_disk_free_bytes", "On the data directory's disk.", free)


def _gauge(name: str, description: str, label: str, values: dict[str, int]) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(f"julei_{name}", description, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
