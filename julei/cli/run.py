"""`julei run ALGORITHM DATA`."""

import argparse
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING, Any

import typer

import julei
from julei.cli import saving
from julei.cli.flags import Parser, add_reader_flags, asks_for_help, fields_of, flag_of, source_of
from julei.cli.output import JSON_HELP, print_json, print_table, reported_errors
from julei.cli.reports import report
from julei.cli.values import Schema, forms_of
from julei.errors import ConfigurationError, JuleiError
from julei.ids import is_dataset_id
from julei.logins import is_configured
from julei.text import printable

if TYPE_CHECKING:
    from julei import Client

_NAMING_A_JOB = ("job", "centers_of")
_TYPING = (
    'Lists are a,b,c or 2-8, with "double quotes" around a name that has a comma or is a number. '
    "Anything nested may be JSON."
)


def run(context: typer.Context) -> None:
    """Cluster a file, and print a summary. With no server configured, it starts a temporary one."""
    with reported_errors(), ExitStack() as stack:
        # `timeout` and schedulers cancel the job, as Ctrl-C does.
        stack.callback(
            signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler)
        )
        typed = context.args
        is_help = not typed or asks_for_help(typed)
        is_temporary = not is_help and not is_configured()
        connect = stack.enter_context(_temporary_client()) if is_temporary else cache(julei.Client)
        schemas = _schemas(connect, is_help=is_help, is_temporary=is_temporary)
        if not typed or typed[0] not in schemas:
            return _list_algorithms(schemas, typed)
        parser = _parser(typed[0], schemas, with_help=is_help)
        arguments = parser.parse_typed(typed[1:])
        fields = _fields(parser, arguments, schemas[typed[0]], is_temporary=is_temporary)
        data, reading = source_of(arguments)
        inputs = [path for path in (data, fields.get("against")) if path]
        if data and not is_temporary and is_dataset_id(data):
            data = connect().dataset(data)
            inputs.append(data.name)  # It was most likely uploaded from this folder.
        try:
            outputs = saving.plan_outputs(arguments.output, arguments.plot, arguments.array, inputs)
        except ValueError as error:
            parser.error(str(error))
        if arguments.no_wait:
            if outputs or is_temporary:
                parser.error("--no-wait needs a configured server, and leaves saving to `julei jobs fetch`")
            job = connect().submit(data, typed[0], **fields, **reading)
            return print_json(job.info) if arguments.json else typer.echo(job.id)
        job = connect().run(data, typed[0], **fields, **reading)
        return report(job, outputs, as_json=arguments.json, with_id=not is_temporary)


@contextmanager
def _temporary_client() -> Iterator[Callable[[], "Client"]]:
    """The server starts while this process loads the schemas and checks the arguments."""
    from julei.cli.embedded import temporary_server
    from julei.progress import ProgressBar

    def connect() -> "Client":
        with ProgressBar(None) as bar:
            bar.show("Starting a temporary server", at_once=True)
            return julei.Client(*wait_for_address(), retry_seconds=0)

    with temporary_server() as wait_for_address:
        yield connect


def _schemas(connect: Callable[[], "Client"], *, is_help: bool, is_temporary: bool) -> dict[str, Schema]:
    """A configured server's own, as its version may differ. Help must not depend on reaching it."""
    if not is_temporary:
        with suppress(*([JuleiError] if is_help else [])):
            return dict(connect().request("GET", "/v1/algorithms"))
    from service.analyses import request_schemas

    return request_schemas()


def _list_algorithms(schemas: dict[str, Schema], typed: list[str]) -> None:
    if typed and typed[0] not in ("-h", "--help"):
        Parser("julei run", "", "").error(
            f"{typed[0]!r} is not an algorithm. Choose from {', '.join(schemas)}"
        )
    typer.echo(f"Usage: julei run ALGORITHM DATA [options]\n\n{run.__doc__}\n")
    print_table([], [(name, schema["description"]) for name, schema in schemas.items()])
    typer.echo("\n`julei run ALGORITHM --help` lists its options.")


def _parser(algorithm: str, schemas: dict[str, Schema], *, with_help: bool) -> Parser:
    schema = schemas[algorithm]
    fields, citations = fields_of(schema), schema.get("citations")  # An older server sends no citations.
    epilog = f"{_TYPING} References: {' '.join(citations)}" if citations else _TYPING
    parser = Parser(f"julei run {algorithm}", "DATA [options]", schema["description"], printable(epilog))
    parser.add_argument(
        "data", nargs="?", metavar="DATA", help="A file, a dataset's id, or - for standard input."
    )
    del fields["dataset"]
    shared = [name for name in fields if all(name in other["properties"] for other in schemas.values())]
    parser.add_fields("job", algorithm, {name: fields[name] for name in fields if name not in shared})
    if "cut" in fields:  # So that --k means the same for a tree as for k-means.
        parser.add_fields("cut", "cutting the tree, in short", forms_of(fields["cut"])[0]["properties"])
    results = parser.add_argument_group("results")
    for name, text in saving.HELP.items():
        results.add_argument(f"--{name}", action="append", default=[], metavar="FILE", help=text)
    results.add_argument("--json", action="store_true", help=JSON_HELP)
    results.add_argument("--no-wait", action="store_true", help="Queue the job, and print its id.")
    parser.add_fields("job", "every algorithm", {name: fields[name] for name in shared})
    add_reader_flags(parser, with_help=with_help)
    return parser


def _fields(
    parser: Parser, arguments: argparse.Namespace, schema: Schema, *, is_temporary: bool
) -> dict[str, Any]:
    fields = parser.values(arguments, "job")
    if cut := parser.values(arguments, "cut"):
        fields["cut"] = fields.get("cut", {}) | cut
    for name in schema.get("required", []):
        if name != "algorithm" and name not in fields:
            parser.error(f"{flag_of(name)} is required")
    names_a_job = any(name in fields for name in _NAMING_A_JOB) or isinstance(fields.get("rows"), dict)
    if arguments.data is None and not names_a_job:
        parser.error("Name the DATA: a file, or a dataset's id")
    if names_a_job and is_temporary:
        raise ConfigurationError(
            "Building on an earlier job needs a server that keeps it. Run `julei login URL`."
        )
    return fields
