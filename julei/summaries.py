"""Summaries of jobs and datasets, shared by the terminal and notebooks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any

from julei.text import format_value, printable

MAX_LINES = 30
_NOTABLE_EFFECT = 0.3  # in standard deviations, as on the web page


@dataclass
class Grid:
    headings: Sequence[str]
    rows: Sequence[Sequence[object]]
    n_more: int = 0  # rows that are not listed


@dataclass
class Summary:
    title: str
    facts: dict[str, object]
    grids: list[Grid] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def as_html(self) -> str:
        def line(tag: str, cells: Sequence[object]) -> str:
            joined = "".join(f'<{tag} style="text-align: left">{_html(cell)}</{tag}>' for cell in cells)
            return f"<tr>{joined}</tr>"

        parts = [f"<p><b>{_html(self.title)}</b></p>"]
        parts.append(f"<table>{''.join(line('td', fact) for fact in self.facts.items())}</table>")
        for grid in self.grids:
            lines = [line("th", grid.headings), *(line("td", row) for row in grid.rows)]
            parts.append(f"<table>{''.join(lines)}</table>")
            parts += [f"<p>and {grid.n_more:,} more</p>"] if grid.n_more else []
        parts += [f"<p><i>{_html(note)}</i></p>" for note in self.notes]
        # The classes keep MathJax from reading a user's dollar signs as formulas.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _html(value: object) -> str:
    return escape(format_value(value))


def summarize_job(
    job: dict[str, Any], dataset: dict[str, Any] | None, clusters: Sequence[dict[str, Any]] = ()
) -> Summary:
    """`clusters` are the first of the job's, if they were fetched, and add a description of each."""
    spec, result = job["spec"], dict(job["result"] or {})
    title, facts = f"{spec['algorithm']} {job['state']}", dict[str, object](job=job["id"])
    if job["state"] == "succeeded":
        title = f"{spec['algorithm']} on {job['device']}, in {job['timings'].get('total', 0):.3g} s"
        if "rows" in job["arrays"]:
            unit = "columns" if spec["transpose"] else "rows"
            facts[f"{unit} used"] = f"{job['arrays']['rows']['shape'][0]:,}"
    elif job["error"]:
        facts["error"] = job["error"]["detail"]
    elif job["state"] != "cancelled":
        facts["progress"] = describe_progress(job)
    facts |= {name: spec[name] for name in ("columns", "standardize", "metric", "linkage") if spec.get(name)}
    grids = []
    if sweep := result.pop("sweep", None):
        names = [name for name in sweep[0] if any(entry.get(name) is not None for entry in sweep)]
        rows = [
            [*(entry.get(name) for name in names), "chosen" if entry["k"] == result.get("k") else ""]
            for entry in sweep
        ]
        grids.append(Grid([*names, ""], rows))
    if sizes := result.pop("sizes", None):
        grids.append(_cluster_grid(sizes, clusters, result.pop("label_values", None)))
    return Summary(title, facts | result, grids, (_messages(dataset) if dataset else []) + _messages(job))


def describe_progress(job: dict[str, Any]) -> str:
    if job["state"] == "queued":
        return f"Queued. {(job.get('queue') or {}).get('message', '')}".strip()
    return printable(job["progress"]["stage"])


def summarize_dataset(dataset: dict[str, Any]) -> Summary:
    columns = dataset["columns"]
    shape = f"{len(columns):,} columns" if dataset["kind"] == "table" else "their distances"
    read = {name: repr(value) for name, value in dataset["read"].items() if value is not None}
    headings = ["name", "type", "role", "missing"]
    rows = [[column[heading] for heading in headings] for column in columns[:MAX_LINES]]
    grids = [Grid(["column", *headings[1:]], rows, len(columns) - len(rows))] if rows else []
    title = f"{dataset['name']}: {dataset['n_rows']:,} rows, {shape}"
    return Summary(title, {"dataset": dataset["id"], "read as": read}, grids, _messages(dataset))


def _messages(record: dict[str, Any]) -> list[str]:
    return [note["message"] for note in record["notes"]]


def _cluster_grid(sizes: list[int], clusters: Sequence[dict[str, Any]], labels: list[object] | None) -> Grid:
    """`labels` are those of a scored column, which name its groups."""
    names = labels or range(len(sizes))
    rows: list[list[object]] = [[str(names[at]), f"{size:,}"] for at, size in enumerate(sizes[:MAX_LINES])]
    described = {cluster["cluster"]: cluster for cluster in clusters}
    for number, row in enumerate(rows if clusters else []):
        cluster = described.get(number, {"typical": [], "distinctive": []})
        notable = [each for each in cluster["distinctive"] if abs(each["effect"]) >= _NOTABLE_EFFECT]
        row += [cluster["typical"][:3], "; ".join(map(_describe_effect, notable[:3]))]
    headings = ["cluster", "size", *(["typical rows", "what sets it apart"] if clusters else [])]
    return Grid(headings, rows, len(sizes) - len(rows))


def _describe_effect(feature: dict[str, Any]) -> str:
    if feature["level"] is not None:
        return f"{feature['column']} {feature['level']} ({feature['value']:.0%})"
    direction = "high" if feature["effect"] > 0 else "low"
    return f"{direction} {feature['column']} ({format_value(feature['value'])})"
