"""`julei backup`, `restore` and `doctor`. They run on the server's machine, with its settings."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from julei.cli.common import DataDir, exit_with, load_settings

if TYPE_CHECKING:
    from service.core.settings import Settings
    from service.maintenance.backup import Summary

_COLORS = {"ok": "green", "warning": "yellow", "problem": "red"}


def register(app: typer.Typer) -> None:
    for command in (backup, restore, doctor):
        app.command()(command)


def backup(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder, best on another disk.")],
    data_dir: DataDir = None,
) -> None:
    """Copy the users, datasets and jobs as they are at one moment. The server may keep running."""
    from service.maintenance.backup import back_up

    _copy(back_up, folder, data_dir, "Backed up")


def restore(
    folder: Annotated[Path, typer.Argument(help="What `julei backup` wrote.")], data_dir: DataDir = None
) -> None:
    """Fill a new data directory from a backup. The records go to JULEI_DATABASE_URL, or else to SQLite."""
    from service.maintenance.backup import restore

    _copy(restore, folder, data_dir, "Restored")


def doctor(
    data_dir: DataDir = None,
    all_kernels: Annotated[
        bool, typer.Option("--all-kernels", help="Test every kernel. Compiling them may take minutes.")
    ] = False,
) -> None:
    """Check the disk, the database, the driver and the kernels. Exits with 1 if there is a problem."""
    settings = load_settings(data_dir=data_dir)
    from service.maintenance.doctor import examine

    has_problem = False
    for level, topic, message in examine(settings, all_kernels=all_kernels):
        typer.echo(f"{typer.style(f'{level:8}', _COLORS[level])}{topic:12}{message}")
        has_problem |= level == "problem"
    raise typer.Exit(int(has_problem))


def _copy(copy: "Callable[[Settings, Path], Summary]", folder: Path, data_dir: Path | None, did: str) -> None:
    from service.core.problems import StartError, counted, in_bytes, listed

    os.umask(0o077)
    try:
        summary = copy(load_settings(data_dir=data_dir), folder)
    except (StartError, OSError) as error:
        exit_with(str(error))
    what = f"{counted(summary.n_datasets, 'dataset')} and {counted(summary.n_results, 'result')}"
    typer.echo(f"{did} {what}, {in_bytes(summary.size_bytes)} in all.")
    if summary.missing:
        exit_with(f"The rest is whole, but the data directory had lost {listed(summary.missing)}.")
