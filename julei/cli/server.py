"""`julei serve` and `julei token`."""

import gc
from typing import Annotated, Literal

import typer

from julei.cli.common import DataDir, exit_with, load_settings


def register(app: typer.Typer) -> None:
    app.command()(serve)
    app.command()(token)


def serve(
    host: Annotated[str | None, typer.Option(help="The address to listen on [127.0.0.1].")] = None,
    port: Annotated[
        int | None, typer.Option(help="The port to listen on; 0 takes a free one [8000].")
    ] = None,
    data_dir: DataDir = None,
    workers: Annotated[int | None, typer.Option(help="CPU workers, which divide the cores [1].")] = None,
    device: Annotated[
        Literal["auto", "cpu", "gpu"] | None,
        typer.Option(help="cpu ignores the GPUs; gpu insists on one, and prefers it for every job [auto]."),
    ] = None,
) -> None:
    """Run the server. Each option is also an environment variable: JULEI_PORT and so on."""
    settings = load_settings(host=host, port=port, data_dir=data_dir, workers=workers, device=device)
    gc.disable()  # Imports make many objects and no garbage, so collecting would only slow the start.
    from service.core.problems import StartError
    from service.server import serve as server

    gc.freeze()
    gc.enable()
    try:
        server.serve(settings)
    except StartError as error:
        exit_with(str(error))


def token(data_dir: DataDir = None) -> None:
    """Print the admin's token."""
    from service.storage.directory import DataDirectory

    path = DataDirectory(load_settings(data_dir=data_dir).data_dir).admin_token
    try:
        typer.echo(path.read_text().strip())
    except OSError as error:
        exit_with(
            f"Cannot read {path}: {error.strerror}. `julei serve` creates it; pass the same --data-dir."
        )
