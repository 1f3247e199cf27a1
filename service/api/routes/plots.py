"""A figure is made in a helper process, within a stated time and memory."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Response

from gpu_kernels import InputError
from service.api.delivery import Keeping
from service.api.dependencies import Caller, Services
from service.api.finished_jobs import open_kept, with_model
from service.api.routes.datasets import ReadableDataset
from service.api.routes.jobs import ReadableJob
from service.core.pool import OverrunError, TaskBudget
from service.core.problems import in_bytes
from service.core.validation import RequestModel
from service.exports.colors import NOISE_COLOR, palette
from service.jobs.tables import JobRecord
from service.lifespan import AppState
from service.plots.kinds import kinds_of, require_kind
from service.plots.options import DatasetOptions, Format, JobOptions
from service.plots.render import make_dataset_figure, make_job_figure, memory_needed
from service.plots.schemas import AnyFigure, Kind, Plots, Scatter, ScatterKind

router = APIRouter(prefix="/v1", tags=["figures"])

_MEDIA_TYPES = {
    "svg": "image/svg+xml",
    "png": "image/png",
    "pdf": "application/pdf",
    "json": "application/json",
}
_SVG_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; font-src data:"
_SECONDS = 120
_SLACK_BYTES = 1 << 30  # A helper is stopped only this far past the estimate, which leaves out its imports.

Extension = Annotated[Format, Path(examples=["svg"], description="`json` is what the others are drawn from.")]


def _answers(model: Any) -> dict[str, Any]:
    files: dict[str, Any] = {media_type: {} for name, media_type in _MEDIA_TYPES.items() if name != "json"}
    return {"response_model": model, "responses": {200: {"content": files}}}


@router.get("/jobs/{job_id}/plots")
async def list_figures(job: ReadableJob, _query: Annotated[RequestModel, Query()]) -> Plots:
    """The kinds of figure that this job has, and the colours of its clusters."""
    return Plots(items=kinds_of(job), palette=palette(), noise_color=NOISE_COLOR)


@router.get("/jobs/{job_id}/plots/{kind}.{extension}", **_answers(AnyFigure))
async def draw_job(
    job: ReadableJob,
    kind: Annotated[Kind, Path(examples=["scatter"])],
    extension: Extension,
    options: Annotated[JobOptions, Query()],
    caller: Caller,
    services: Services,
    keep: Keeping,
) -> Response:
    """A figure of a job, in the space that it clustered."""
    require_kind(job, kind)
    options.require_fit(kind)
    column_job = None
    if options.column_job:
        other = await services.database.read(JobRecord.require_readable, caller.id, options.column_job)
        other.require_success()
        column_job = await open_kept(other, services, keep)
    finished = await with_model(await open_kept(job, services, keep), job, services)
    make = partial(make_job_figure, finished, job.notes, column_job, kind, extension, options)
    memory = memory_needed(finished.dataset, extension, options, is_transposed=finished.is_transposed)
    return await _made(services, make, memory, kind, extension)


@router.get("/datasets/{dataset_id}/plots/{kind}.{extension}", **_answers(Scatter))
async def draw_dataset(
    dataset: ReadableDataset,
    kind: Annotated[ScatterKind, Path(examples=["scatter"])],
    extension: Extension,
    options: Annotated[DatasetOptions, Query()],
    services: Services,
    keep: Keeping,
) -> Response:
    """A dataset before any clustering."""
    options.require_fit(kind)
    stored = dataset.stored(services.directory)
    stored = replace(stored, folder=await keep(stored.folder))
    make = partial(make_dataset_figure, stored, dataset.name, kind, extension, options)
    return await _made(services, make, memory_needed(stored, extension, options), kind, extension)


async def _made(
    services: AppState, make: Callable[[], bytes], memory: int, kind: Kind, extension: Format
) -> Response:
    budget = TaskBudget(memory + _SLACK_BYTES, _SECONDS)
    try:
        async with services.dispatcher.memory.reserved(memory):
            content = await services.drawing.run_within(budget, make)
    except OverrunError as error:
        limit = f"{in_bytes(budget.memory)} of memory" if error.args[0] == "memory" else f"{_SECONDS} seconds"
        advice = (
            "Ask for fewer `points` or `leaves` or a lower `dpi`, or draw a job on fewer rows or columns."
        )
        raise InputError("figure_too_large", f"This figure needs more than {limit}. {advice}") from None
    headers = {"Content-Disposition": f'inline; filename="{kind}.{extension}"'}
    if extension == "svg":
        headers["Content-Security-Policy"] = _SVG_POLICY
    return Response(content, media_type=_MEDIA_TYPES[extension], headers=headers)
