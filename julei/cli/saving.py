"""`--output`, `--plot` and `--array`: checked before the work, and written after it."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

import typer

from julei.cli.output import describe
from julei.errors import JuleiError
from julei.text import printable

if TYPE_CHECKING:
    from julei.jobs import Job

HELP = {
    "output": "Save your rows with their clusters as .csv, .xlsx or .parquet, or a tree as .newick.",
    "plot": "Save a figure as .png, .svg or .pdf. Its kind is in the name, as in silhouette.png, "
    "or follows it with any options, as in fig1.pdf:dendrogram:leaves=0.",
    "array": "Save an array as .npy, .mat, .json or .csv, named likewise: centers.csv, or z.mat:linkage.",
}
_FILE_AND_DETAILS = re.compile(r"(.*?\.[A-Za-z]+)((?::\w+(?:[:=].*)?)?)", re.DOTALL)
_NEXT_OPTION = re.compile(r":(?=\w+=)")  # Any other colon belongs to a value, such as a title.
_NOT_OPTIONS = ("path", "kind", "array", "image_format")


@dataclass(frozen=True)
class OutputFile:
    what: Literal["output", "plot", "array"]
    path: Path
    name: Any  # of the figure or the array
    options: dict[str, Any]

    def write(self, job: "Job") -> None:
        if self.what == "plot":
            job.plot(self.name, self.path, **self.options)
        else:
            job.save(self.path, self.name, **self.options)


def plan_outputs(
    outputs: Sequence[str], plots: Sequence[str], arrays: Sequence[str], inputs: Sequence[str] = ()
) -> list[OutputFile]:
    """Raises ValueError for whatever can be known to fail, or would destroy an input."""
    files = [_plan("output", text) for text in outputs]
    files += [_plan("array", text) for text in arrays] + [_plan("plot", text) for text in plots]
    sources = [source for text in inputs if (source := Path(text).expanduser()).exists()]
    seen = set()
    for path in (file.path for file in files):
        final = path.resolve()
        if final.exists() and any(final.samefile(source) for source in sources):
            raise ValueError(f"{path} is the input, and would be overwritten. Choose another name.")
        if final in seen:
            raise ValueError(f"{path} is named twice.")
        if not final.parent.is_dir():
            raise ValueError(f"Cannot write {path}: there is no folder {final.parent}.")
        if final.exists() and not final.is_file():
            raise ValueError(f"Cannot write {path}: it is not a plain file.")
        if not os.access(final.parent, os.W_OK | os.X_OK) or (
            final.exists() and not os.access(final, os.W_OK)
        ):
            raise ValueError(f"Cannot write {path}: permission denied.")
        seen.add(final)
    return files


def save_all(job: "Job", outputs: Sequence[OutputFile]) -> None:
    """One that fails does not cost the others, since a temporary server's job cannot be fetched again."""
    has_failed = False
    for file in outputs:
        try:
            file.write(job)
            typer.echo(f"Saved {printable(file.path)}", err=True)
        except (JuleiError, OSError) as error:
            has_failed = True
            typer.echo(f"Error: {printable(file.path)} was not saved. {describe(error)}", err=True)
    if has_failed:
        raise typer.Exit(1)


def _plan(what: Literal["output", "plot", "array"], text: str) -> OutputFile:
    from julei.downloads import ArrayFormat, PlotFormat, PlotKind, TableFormat, TreeFormat, extension_of

    parts = _FILE_AND_DETAILS.fullmatch(text)
    path, details = (Path(parts[1]).expanduser(), parts[2]) if parts else (Path(text), "")
    formats = {
        "output": get_args(TableFormat) + get_args(TreeFormat),
        "plot": get_args(PlotFormat),
        "array": get_args(ArrayFormat),
    }
    extension_of(path, formats[what])
    named, *pairs = _NEXT_OPTION.split(details)
    name, _, stray = named.removeprefix(":").partition(":")
    if stray := stray or next((pair for pair in pairs if pair.partition("=")[0] in _NOT_OPTIONS), ""):
        raise ValueError(f"In {text}, {stray!r} is not an option. One looks like :leaves=0.")
    if what == "array":
        name = name or path.stem
    elif what == "plot":
        kinds = get_args(PlotKind)
        if (name := name or _kind_in(path.stem, kinds)) not in kinds:
            raise ValueError(f"Which figure is {text}? Add one of :{', :'.join(kinds)} to its name.")
    return OutputFile(what, path, name or None, dict(pair.split("=", 1) for pair in pairs))


def _kind_in(stem: str, kinds: Sequence[str]) -> str:
    """The one kind that a file's name holds, however it is spaced, or else nothing."""
    letters = re.sub(r"[\W_]", "", stem.lower())
    found = [kind for kind in kinds if kind.replace("_", "") in letters]
    longest = max(found, key=len, default="")
    return longest if all(kind in longest for kind in found) else ""
