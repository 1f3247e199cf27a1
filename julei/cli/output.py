"""Printing for people and for scripts. Nothing that a user or a server wrote can drive the terminal."""

import json
import re
import shutil
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from julei.cli.common import exit_with
from julei.errors import JuleiError, RowsLeftOutWarning
from julei.text import format_value, printable

if TYPE_CHECKING:
    from julei.summaries import Summary

JSON_HELP = "Print JSON, for scripts."
AsJson = Annotated[bool, typer.Option("--json", help=JSON_HELP)]

_NUMBER = re.compile(r"[-+.,e0-9]*")
_UNBREAKABLE = 20  # characters, which an id fits
_WIDTH_OF_A_PIPE = 10_000


@contextmanager
def reported_errors() -> Iterator[None]:
    """End with a message, and not a traceback, for whatever the user can put right."""
    try:
        # A job's summary already has the note.
        with warnings.catch_warnings(action="ignore", category=RowsLeftOutWarning):
            yield
    except BrokenPipeError:
        raise
    except (JuleiError, OSError, ValueError) as error:
        exit_with(describe(error))


def describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return printable(f"{error.filename}: {error.strerror}.")
    return printable(error)


def local_time(timestamp: str) -> str:
    return f"{datetime.fromisoformat(timestamp).astimezone():%Y-%m-%d %H:%M}"


def print_json(value: object) -> None:
    typer.echo(json.dumps(value, indent=2))


def print_table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """With no `headings`, the rows alone."""
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    lines = [[format_value(cell) for cell in row] for row in rows]
    table = Table(box=None, pad_edge=False, show_header=bool(headings))
    least_width = 0  # In any less, rich would crop the numbers.
    for place, heading in enumerate(map(printable, headings or [""] * len(lines[0] if lines else ()))):
        cells = [line[place] for line in lines]
        widest = max(map(cell_len, [heading, *cells]))
        least_width += min(widest, _UNBREAKABLE) + 2
        table.add_column(
            Text(heading),
            justify="right" if headings and all(map(_NUMBER.fullmatch, cells)) else "left",
            overflow="fold",
            no_wrap=widest <= _UNBREAKABLE,
        )
    for line in lines:
        table.add_row(*map(Text, line))
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else _WIDTH_OF_A_PIPE
    console = Console(width=max(width, least_width + 1))
    with console.capture() as captured:
        console.print(table)
    typer.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))


def print_summary(summary: "Summary") -> None:
    typer.secho(printable(summary.title), bold=True)
    print_table([], list(summary.facts.items()))
    for grid in summary.grids:
        typer.echo()
        print_table(grid.headings, grid.rows)
        if grid.n_more:
            typer.echo(f"and {grid.n_more:,} more")
    if summary.notes:
        typer.echo()
    for note in summary.notes:
        typer.echo(f"Note: {printable(note)}")
