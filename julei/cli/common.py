"""What the subcommands share."""

import os
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

if TYPE_CHECKING:
    from service.core.settings import Settings

_LIKENESS_OF_A_TYPO = 0.85

DataDir = Annotated[
    Path | None, typer.Option(help="Where datasets, results and the token are kept [./data].")
]


def load_settings(**options: Any) -> "Settings":
    from pydantic import ValidationError

    from service.core.settings import Settings

    known = [f"JULEI_{name.upper()}" for name in (*Settings.model_fields, "url", "token")]
    for name in os.environ:
        if name.startswith("JULEI_") and name not in known:
            for meant in get_close_matches(name, known, n=1, cutoff=_LIKENESS_OF_A_TYPO):
                typer.echo(f"Warning: {name} is not a setting. Did you mean {meant}?", err=True)
    try:
        return Settings(**{name: value for name, value in options.items() if value is not None})
    except ValidationError as error:
        exit_with(" ".join(f"JULEI_{str(item['loc'][0]).upper()}: {item['msg']}." for item in error.errors()))


def exit_with(message: str) -> NoReturn:
    typer.echo(f"Error: {message}", err=True)
    raise typer.Exit(1)
