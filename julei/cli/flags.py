"""Flags and their help, made from JSON Schemas. They are known only at run time, so argparse reads them."""

import argparse
import re
from collections.abc import Mapping
from functools import partial
from typing import Any, NoReturn

from julei.cli.values import Schema, describe, forms_of, inlined, parse
from julei.text import printable

# Makes typer hand a command its arguments untouched.
PASS_THROUGH: dict[str, Any] = {
    "context_settings": {"allow_extra_args": True, "ignore_unknown_options": True},
    "add_help_option": False,
}
_MAX_FORM_IN_USAGE = 30
_FLAG = re.compile(r"--[\w-]+")
_NEGATIVE = re.compile(r"-[0-9.,]|--?,|-inf")


class Parser(argparse.ArgumentParser):
    """Flags are added in named groups, and `values` gives back what was typed for one group."""

    def __init__(self, prog: str, usage: str, description: str, epilog: str | None = None) -> None:
        formatter = partial(argparse.HelpFormatter, max_help_position=32)
        super().__init__(
            prog, f"{prog} {usage}", description, epilog, formatter_class=formatter, allow_abbrev=False
        )

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"Error: {printable(message).rstrip('.')}. See `{self.prog} --help`.\n")

    def parse_typed(self, typed: list[str]) -> argparse.Namespace:
        """Like `parse_args`, which takes a value such as -9999,NA or -1e30 for a flag."""
        joined: list[str] = []
        for word in typed:
            if joined and _FLAG.fullmatch(joined[-1]) and _NEGATIVE.match(word):
                joined[-1] += f"={word}"
            else:
                joined.append(word)
        return self.parse_args(joined)

    def add_fields(self, group: str, title: str, fields: Mapping[str, Schema]) -> None:
        section = self.add_argument_group(title)
        for name, schema in fields.items():
            forms = forms_of(schema)
            if not forms or "const" in schema:
                continue
            options: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
            typed = " or ".join(map(describe, forms))
            is_long = len(typed) > _MAX_FORM_IN_USAGE
            if forms[0].get("type") != "boolean":
                metavar = "VALUE" if is_long else typed.replace(" or ", "|")
                action = partial(_Gather, takes_list=any(form.get("type") == "array" for form in forms))
                options = {"action": action, "type": partial(_parsed, schema=schema), "metavar": metavar}
            takes = f"Takes {typed.replace('|', ', ')}." if is_long else ""
            default = "" if schema.get("default") is None else f"[{str(schema['default']).lower()}]"
            text = " ".join(filter(None, [schema.get("description"), takes, default]))
            section.add_argument(
                flag_of(name),
                dest=f"{group}:{name}",
                default=argparse.SUPPRESS,
                help=printable(text).replace("%", "%%"),
                **options,
            )

    @staticmethod
    def values(arguments: argparse.Namespace, group: str) -> dict[str, Any]:
        typed = vars(arguments).items()
        return {name.partition(":")[2]: value for name, value in typed if name.startswith(f"{group}:")}


class _Gather(argparse.Action):
    """A repeated flag adds to a list or a mapping. Any other value replaces the one before."""

    def __init__(self, *, takes_list: bool, **options: Any) -> None:
        super().__init__(**options)
        self.takes_list = takes_list

    def __call__(self, parser: Any, namespace: Any, value: Any, option_string: str | None = None) -> None:
        before = getattr(namespace, self.dest, None)
        if isinstance(before, dict) and isinstance(value, dict):
            value = before | value
        elif self.takes_list and isinstance(before, list | int) and isinstance(value, list | int):
            value = [
                item for part in (before, value) for item in (part if isinstance(part, list) else [part])
            ]
        setattr(namespace, self.dest, value)


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def fields_of(schema: Schema) -> dict[str, Schema]:
    return dict(inlined(schema, schema.get("$defs", {}))["properties"])


def asks_for_help(arguments: list[str]) -> bool:
    return "--help" in arguments or "-h" in arguments


def add_reader_flags(parser: Parser, *, with_help: bool) -> None:
    """Their values go to the server as text, so its slow-loading schema is needed only for the help."""
    from julei.uploads import ReadOptions

    fields: dict[str, Schema] = {name: {"type": "string"} for name in ReadOptions.__annotations__}
    if with_help:
        from service.datasets import schemas

        fields = fields_of(schemas.ReadOptions.model_json_schema())
    parser.add_fields("read", "reading the file", fields)


def source_of(arguments: argparse.Namespace) -> tuple[Any, dict[str, Any]]:
    """The `data` that was named, and the options for reading it."""
    options = Parser.values(arguments, "read")
    if arguments.data == "-":
        return "/dev/stdin", {"filename": "stdin.csv"} | options
    return arguments.data, options


def _parsed(text: str, schema: Schema) -> Any:
    try:
        return parse(text, schema)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
