"""`julei worker`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from julei.cli.common import exit_with, load_settings


def register(app: typer.Typer) -> None:
    app.command()(worker)


def worker(
    data_dir: Annotated[
        Path | None, typer.Option(help="The server's data directory, as it is mounted here [./data].")
    ] = None,
    workers: Annotated[int | None, typer.Option(help="CPU workers, which divide the cores [1].")] = None,
    device: Annotated[
        Literal["auto", "cpu", "gpu"] | None,
        typer.Option(help="cpu ignores the GPUs; gpu insists on one [auto]."),
    ] = None,
) -> None:
    """Lend this machine's cores and GPUs to a server that shares its data directory."""
    settings = load_settings(data_dir=data_dir, workers=workers, device=device)
    from service.core.problems import StartError
    from service.workers.agent.main import work

    try:
        work(settings)
    except StartError as error:
        exit_with(str(error))
