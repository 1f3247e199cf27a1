"""Write docs/algorithm-fields.md from the algorithms' schemas. Run it after changing a spec."""

import json
from collections.abc import Iterator
from pathlib import Path

from julei.cli.flags import fields_of
from julei.cli.values import Schema, forms_of
from service.analyses import request_schemas
from service.analyses.fields import JobFields

PAGE = Path(__file__).parent.parent / "docs" / "algorithm-fields.md"
_INTRODUCTION = """\
<!-- Made by scripts/write_reference.py from the specs in service/analyses. Edit those, and run it again. -->
# Algorithms and their fields

A job is one JSON object, sent to `POST /v1/jobs`. It takes the [fields of every job](#fields-of-every-job)
and those of its algorithm. In Python they are keywords, and for `julei run` flags: `max_iter` is
`--max-iter`. Below, `[...]` is a list, and `cut.k` means `"cut": {"k": ...}`.
`GET /v1/algorithms` serves all this as JSON Schema.
"""
_TERMS = {
    "table": "a table",
    "distances": "a distance matrix",
    "class_column": "known classes",
    "job": "an earlier job",
    "tree": "a tree",
    "model": "a model for `predict`",
    "k_distances": "a k-distance curve",
}
_TYPES = {"string": "text", "boolean": "true or false"}
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
_HUGE = 2**31  # A bound this high only prevents overflow.


def reference() -> str:
    schemas, common = request_schemas(), JobFields.model_json_schema()
    overview = [
        [f"[`{name}`](#{name})", schema["title"], schema["purpose"], _terms(schema["outputs"])]
        for name, schema in schemas.items()
    ]
    parts = [_INTRODUCTION.strip(), _table(["`algorithm`", "Title", "Use it for", "Gives"], overview)]
    parts += ["## Fields of every job", _field_table(fields_of(common), common["required"])]
    for name, schema in schemas.items():
        parts += _section(name, schema, fields_of(common))
    return "\n\n".join(parts) + "\n"


def _section(name: str, schema: Schema, common: dict[str, Schema]) -> Iterator[str]:
    yield f"## {name}"
    yield f"**{schema['title']}.** {schema['description']}"
    facts = {
        "Use it for": schema["purpose"][0].lower() + schema["purpose"][1:],
        "Takes": _terms(schema["inputs"]),
        "Gives": _terms(schema["outputs"]),
        "Sweeps": schema["sweep_field"] and f"`{schema['sweep_field']}`",
    }
    yield "\n".join(f"- {label}: {text}." for label, text in facts.items() if text)
    # Its own fields, then those of every job that it narrows.
    fields = fields_of(schema)
    narrowed = [field for field in common if field != "algorithm" and fields[field] != common[field]]
    required = schema["required"] + ["class_column"] * ("class_column" in schema["inputs"])
    yield _field_table({field: fields[field] for field in schema["own_fields"] + narrowed}, required)
    yield from (f"> {citation}" for citation in schema["citations"])


def _field_table(fields: dict[str, Schema], required: list[str]) -> str:
    return _table(["Field", "Type or values", "Default", "Meaning"], list(_field_rows(fields, required)))


def _field_rows(fields: dict[str, Schema], required: list[str], prefix: str = "") -> Iterator[list[str]]:
    for name, field in fields.items():
        default = "required" if name in required else _default(field.get("default"))
        yield [f"`{prefix}{name}`", _type_of(field), default, field["description"]]
        for form in forms_of(field):
            yield from _field_rows(form.get("properties", {}), form.get("required", []), f"{prefix}{name}.")


def _default(value: object) -> str:
    return "" if value is None else f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _type_of(field: Schema) -> str:
    return " or ".join(dict.fromkeys(map(_describe, forms_of(field)))) or "null"


def _describe(form: Schema) -> str:
    if choices := form.get("enum", [form["const"]] if "const" in form else []):
        return ", ".join(f"`{choice}`" for choice in choices)
    if form["type"] == "array":
        return f"[{_type_of(form['items'])}, ...]"
    if values := form.get("additionalProperties"):
        return f"{{name: {_type_of(values)}}}"
    if form["type"] == "object" and len(form["properties"]) == 1:
        return f'`{{"{next(iter(form["properties"]))}": ...}}`'
    bounds = [f"{sign} {form[key]:g}" for key, sign in _BOUNDS.items() if form.get(key, _HUGE) < _HUGE]
    return f"{_TYPES.get(form['type'], form['type'])} {' and '.join(bounds)}".strip()


def _terms(names: list[str]) -> str:
    return ", ".join(_TERMS.get(name, name) for name in names)


def _table(headings: list[str], rows: list[list[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
