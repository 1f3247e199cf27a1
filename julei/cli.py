"""The `julei` command. Each subcommand imports the server itself, which keeps `--help` quick."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NoReturn

import typer

if TYPE_CHECKING:
    from service.settings import Settings

app = typer.Typer(
    help="Julei, a GPU-backed clustering service.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

DataDir = Annotated[
    Path | None, typer.Option(help="Where datasets, results and the token are kept [./data].")
]


@app.command()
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
    settings = _settings(host=host, port=port, data_dir=data_dir, workers=workers, device=device)
    from service import server
    from service.problems import StartError

    try:
        server.serve(settings)
    except StartError as error:
        _exit_with(str(error))


@app.command()
def token(data_dir: DataDir = None) -> None:
    """Print the admin's token."""
    from service.storage import DataDirectory

    path = DataDirectory(_settings(data_dir=data_dir).data_dir).admin_token
    try:
        typer.echo(path.read_text().strip())
    except OSError as error:
        _exit_with(
            f"Cannot read {path}: {error.strerror}. `julei serve` creates it; pass the same --data-dir."
        )


def _settings(**options: Any) -> "Settings":
    from pydantic import ValidationError

    from service.settings import Settings

    try:
        return Settings(**{name: value for name, value in options.items() if value is not None})
    except ValidationError as error:
        _exit_with(
            " ".join(f"JULEI_{str(item['loc'][0]).upper()}: {item['msg']}." for item in error.errors())
        )


def _exit_with(message: str) -> NoReturn:
    typer.echo(f"Error: {message}", err=True)
    raise typer.Exit(1)
