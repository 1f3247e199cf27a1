"""The `julei` command. Each subcommand imports what it needs itself, which keeps `--help` quick."""

from typing import Annotated

import typer

import julei
from julei.cli import analysis, maintenance, server, users, worker

app = typer.Typer(
    help="Julei, a GPU-backed clustering service.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"julei {julei.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None: ...


for module in (analysis, server, worker, users, maintenance):
    module.register(app)
