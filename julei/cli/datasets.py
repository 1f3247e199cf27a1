"""`julei datasets`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

import julei
from julei.cli.flags import PASS_THROUGH, Parser, add_reader_flags, asks_for_help, source_of
from julei.cli.listing import Limit, Shared, print_list
from julei.cli.output import JSON_HELP, AsJson, print_json, print_summary, reported_errors
from julei.text import printable

if TYPE_CHECKING:
    from julei import Dataset

app = typer.Typer(help="List, upload, show and delete your datasets.")


@app.callback(invoke_without_command=True)
@app.command("list")
def list_datasets(
    context: typer.Context, limit: Limit = 20, shared: Shared = False, as_json: AsJson = False
) -> None:
    """Your datasets, newest first. `julei datasets` alone does the same."""
    if context.invoked_subcommand:
        return
    from rich.filesize import decimal

    columns: dict[str, Callable[[Any], object]] = {
        "rows": lambda dataset: f"{dataset['n_rows']:,}",
        "columns": lambda dataset: f"{dataset['n_columns']:,}",
        "size": lambda dataset: decimal(dataset["size_bytes"]),
        "name": lambda dataset: dataset["name"],
    }
    print_list("/v1/datasets", columns, limit, shared=shared, as_json=as_json)


@app.command(**PASS_THROUGH)
def upload(context: typer.Context) -> None:
    """Send a file, unless the server has it already, and show how it was read."""
    parser = Parser("julei datasets upload", "FILE [options]", str(upload.__doc__))
    parser.add_argument("data", metavar="FILE", help="Or - for standard input.")
    parser.add_argument("--json", action="store_true", help=JSON_HELP)
    add_reader_flags(parser, with_help=asks_for_help(context.args))
    arguments = parser.parse_typed(context.args)
    path, options = source_of(arguments)
    with reported_errors():
        _print(julei.Client().upload(path, **options), as_json=arguments.json)


@app.command()
def show(dataset_id: Annotated[str, typer.Argument(metavar="ID")], as_json: AsJson = False) -> None:
    """How a dataset was read: its columns, and the reader's notes."""
    with reported_errors():
        _print(julei.Client().dataset(dataset_id), as_json=as_json)


@app.command()
def delete(dataset_ids: Annotated[list[str], typer.Argument(metavar="ID...")]) -> None:
    """Remove datasets. Their finished jobs keep their arrays."""
    with reported_errors():
        client = julei.Client()
        for dataset in [client.dataset(dataset_id) for dataset_id in dict.fromkeys(dataset_ids)]:
            dataset.delete()
            typer.echo(printable(f"Deleted {dataset.id} ({dataset.name})"))


def _print(dataset: "Dataset", *, as_json: bool) -> None:
    return print_json(dataset.info) if as_json else print_summary(dataset.summary())
