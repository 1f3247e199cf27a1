"""What every drawing shares: the page with its title and caption, legends and colour bars."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D

from service.exports.colors import NOISE_COLOR
from service.plots import schemas
from service.plots.drawing.text import plain, wrapped
from service.plots.options import MAX_INCHES, Appearance

TEXT_COLOR = "#222222"
SMALL_FONT = 7.0  # the font size of names and captions
MAX_VECTOR_MARKS = 2500  # More are drawn as an image, even in a vector file.
MARKERS = {"circle": "o", "square": "s", "triangle-up": "^", "diamond": "D", "triangle-down": "v", "x": "x"}

_TITLE_SIZES, _CAPTION_SIZES = (11, 10, 9, 8), (SMALL_FONT, 6, 5)
_TITLE_SHARE, _TEXT_SHARE = 0.16, 0.27  # of the page: what a title should take, and what any text may
_MARGIN = 0.08  # inches
_LEGEND_LINE = 0.18  # inches
_MOST_LEGEND_COLUMNS = 2


def new_figure(content: schemas.FigureContent, appearance: Appearance, width: float, height: float) -> Figure:
    """`width` and `height` are what the drawing would like for itself, in inches."""
    width = appearance.width or min(width, MAX_INCHES)
    notes = " ".join(note["message"] for note in content.notes).replace("`", "") if appearance.caption else ""
    room = appearance.height or MAX_INCHES
    title, title_size = _block(content.title, width, _TITLE_SIZES, _TITLE_SHARE * min(room, width), room)
    caption, caption_size = _block(notes, width, _CAPTION_SIZES, _TEXT_SHARE * room, room)
    below, above = _height_of(caption, caption_size), _height_of(title, title_size)
    height = appearance.height or min(height + below + above, MAX_INCHES)
    layout = ConstrainedLayoutEngine(rect=(0, below / height, 1, 1 - (below + above) / height), w_pad=_MARGIN)
    fig = Figure((width, height), layout=layout)
    fig.text(0.5, 1 - _MARGIN / height, title, size=title_size, ha="center", va="top")
    fig.text(_MARGIN / width, _MARGIN / height, caption, size=caption_size, color="#555555", va="bottom")
    return fig


def in_proportion(appearance: Appearance, width: float, height: float) -> tuple[float, float]:
    """A drawing that is made narrower than it would like, as for a journal's column, gets lower too."""
    return width, height * float(np.clip((appearance.width or width) / width, 0.6, 1))


def _block(text: str, width: float, sizes: Sequence[float], wanted: float, page: float) -> tuple[str, float]:
    """Wrapped, in the first size that keeps to the `wanted` height. Past its share of the page, it is cut."""
    for size in sizes:
        if _height_of(block := wrapped(text, width - 2 * _MARGIN, size), size) <= wanted:
            break
    lines = block.split("\n")
    while len(lines) > 1 and _height_of("\n".join(lines), size) > _TEXT_SHARE * page:
        lines[-2:] = [f"{lines[-2][:-2]}…"]
    return "\n".join(lines), size


def _height_of(text: str, font_size: float) -> float:
    return len(text.splitlines()) * 1.25 * font_size / 72 + 1.5 * _MARGIN if text else 0.0


def swatch(color: str, marker: str = "s", **style: Any) -> Line2D:
    return Line2D([], [], color=color, marker=marker, linestyle="", markersize=5.5, **style)


def add_legend(
    axes: Axes,
    title: str | None,
    groups: Sequence[schemas.LegendGroup],
    extras: Sequence[tuple[Artist, str]] = (),
    *,
    has_markers: bool = False,
    room: float | None = None,
) -> None:
    """To the right of `axes`. Of more groups than fit in `room` inches, it lists the first and the last."""
    n_lines = max(3, min(30, int((room or axes.figure.bbox.height / axes.figure.dpi - 1.4) / _LEGEND_LINE)))
    fitting = n_lines * _MOST_LEGEND_COLUMNS - len(extras)
    entries: list[tuple[Artist, str]] = [
        (
            swatch(group.color, MARKERS[group.marker] if has_markers else "s"),
            f"{plain(group.name, 24)} ({group.size:,})",
        )
        for group in (
            groups if len(groups) <= fitting else [*groups[: max(1, n_lines - len(extras) - 2)], groups[-1]]
        )
    ]
    if n_more := len(groups) - len(entries):
        entries.insert(-1, (swatch("none"), f"… {n_more:,} more"))
    if entries := [*entries, *extras]:
        handles, labels = zip(*entries, strict=True)
        axes.legend(
            handles,
            labels,
            title=title and plain(title, 28),
            loc="upper left",
            bbox_to_anchor=(1.02, 1),
            ncols=-(-len(entries) // n_lines),
            alignment="left",
        )


def coloring(bar: schemas.ColorBar) -> dict[str, Any]:
    """Keywords for `scatter` and `imshow`."""
    colormap = LinearSegmentedColormap.from_list("", bar.colors).with_extremes(bad=NOISE_COLOR)
    margin = (abs(bar.low) or 1.0) / 2 if bar.low == bar.high else 0
    return {"cmap": colormap, "norm": Normalize(bar.low - margin, bar.high + margin)}


def clipped_ends(bar: schemas.ColorBar, values: Any) -> str:
    """A colour bar's `extend`."""
    return ("neither", "min", "max", "both")[
        int(np.any(values < bar.low)) + 2 * int(np.any(values > bar.high))
    ]
