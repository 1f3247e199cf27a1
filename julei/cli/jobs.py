"""`julei jobs`."""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

import typer

import julei
from julei.cli import saving
from julei.cli.listing import Limit, Shared, print_list
from julei.cli.output import AsJson, reported_errors
from julei.cli.reports import print_job, report
from julei.errors import RequestError
from julei.text import printable

app = typer.Typer(help="List, show, fetch, cancel and delete your jobs.")

JobId = Annotated[str, typer.Argument(metavar="ID")]
JobIds = Annotated[list[str], typer.Argument(metavar="ID...")]


@app.callback(invoke_without_command=True)
@app.command("list")
def list_jobs(
    context: typer.Context, limit: Limit = 20, shared: Shared = False, as_json: AsJson = False
) -> None:
    """Your jobs, newest first. `julei jobs` alone does the same."""
    if context.invoked_subcommand:
        return
    columns: dict[str, Callable[[Any], object]] = {
        "algorithm": lambda job: job["spec"]["algorithm"],
        "state": lambda job: job["state"],
        "clusters": lambda job: (job["result"] or {}).get("n_clusters"),
        "dataset": lambda job: job["dataset_name"],
    }
    print_list("/v1/jobs", columns, limit, shared=shared, as_json=as_json)


@app.command()
def show(job_id: JobId, as_json: AsJson = False) -> None:
    """A job's summary, or how far it has come."""
    with reported_errors():
        print_job(julei.Client().job(job_id), as_json=as_json)


@app.command()
def fetch(
    job_id: JobId,
    output: Annotated[list[str] | None, typer.Option(metavar="FILE", help=saving.HELP["output"])] = None,
    plot: Annotated[list[str] | None, typer.Option(metavar="FILE", help=saving.HELP["plot"])] = None,
    array: Annotated[list[str] | None, typer.Option(metavar="FILE", help=saving.HELP["array"])] = None,
    as_json: AsJson = False,
) -> None:
    """Wait for a job, print its summary and save its results. Ctrl-C leaves the job running."""
    with reported_errors():
        job, inputs = julei.Client().job(job_id), []
        with suppress(RequestError):
            inputs.append(job.dataset.name)  # It was most likely uploaded from this folder.
        try:
            outputs = saving.plan_outputs(output or [], plot or [], array or [], inputs)
        except ValueError as error:
            raise typer.BadParameter(printable(error)) from None
        report(job.wait(), outputs, as_json=as_json)


@app.command()
def cancel(job_ids: JobIds) -> None:
    """Stop jobs. One that has already ended stays as it is."""
    with reported_errors():
        client = julei.Client()
        for job in [client.job(job_id) for job_id in job_ids]:
            job.cancel()
            typer.echo(printable(f"{job.id} {job.state}"))


@app.command()
def delete(job_ids: JobIds) -> None:
    """Stop jobs if need be, and remove them with their results."""
    with reported_errors():
        client = julei.Client()
        for job in [client.job(job_id) for job_id in dict.fromkeys(job_ids)]:
            job.delete()
            typer.echo(printable(f"Deleted {job.id}"))
