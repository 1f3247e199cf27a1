"""The style of every figure, and saving one as SVG, PNG or PDF."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.text import Text

from gpu_kernels import InputError
from service.plots import schemas
from service.plots.drawing import fonts
from service.plots.drawing.curves import draw_k_distance, draw_silhouette, draw_sweep
from service.plots.drawing.figure import TEXT_COLOR
from service.plots.drawing.heatmap import draw_heatmap
from service.plots.drawing.scatter import draw_scatter
from service.plots.drawing.trees import draw_dendrogram
from service.plots.options import MAX_PIXELS, Format, ScatterOptions

_STYLE: dict[str, Any] = {
    "text.parse_math": False,
    "text.hinting": "none",  # so that text is as wide at every dpi
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],  # What an SVG's reader may fall back on.
    **dict.fromkeys(("xtick.labelsize", "ytick.labelsize", "legend.fontsize"), 8),
    **dict.fromkeys(
        ("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"), TEXT_COLOR
    ),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-4, 7),
    "grid.color": "#e0e0e0",
    **dict.fromkeys((f"axes3d.{axis}axis.panecolor" for axis in "xyz"), "#fafafa"),
    "legend.frameon": False,
    "legend.borderaxespad": 0,
    "legend.borderpad": 0,
    "legend.handlelength": 1.4,
    "legend.handletextpad": 0.4,
    "legend.columnspacing": 0.8,
    "agg.path.chunksize": 10_000,
    "pdf.fonttype": 42,  # TrueType
    "svg.fonttype": "none",  # Text stays text, to be searched and edited.
    "svg.hashsalt": "julei",  # With no date either, the same request gives the same bytes.
}
_METADATA: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}


@contextmanager
def styled() -> Iterator[None]:
    style = _STYLE | {"font.family": fonts.font_families()}
    with matplotlib.style.context(style, after_reset=True), warnings.catch_warnings():
        # A page too small for its labels, or a character in no font, is plain to see in the figure.
        warnings.simplefilter("ignore", UserWarning)
        yield


def drawn(content: schemas.AnyFigure, extension: Format, options: ScatterOptions) -> bytes:
    with styled():
        fig = figure_of(content, options)
        _require_few_pixels(fig, options.dpi)
        texts = fig.findobj(Text)
        rare = fonts.beyond_latin("".join(text.get_text() for text in texts))
        if rare and extension == "pdf":
            with fonts.truetype_families(rare) as families:
                for text in texts:
                    text.set_fontfamily(families)
                return _saved(fig, extension, options.dpi)
        file = _saved(fig, extension, options.dpi)
        return fonts.with_embedded_font(file, rare) if rare and extension == "svg" else file


def _saved(fig: Figure, extension: Format, dpi: int) -> bytes:
    fig.savefig(file := io.BytesIO(), format=extension, dpi=dpi, metadata=_METADATA[extension])
    return file.getvalue()


def figure_of(content: schemas.AnyFigure, options: ScatterOptions) -> Figure:
    match content:
        case schemas.Scatter():
            return draw_scatter(content, options)
        case schemas.Silhouette():
            return draw_silhouette(content, options)
        case schemas.DendrogramFigure():
            return draw_dendrogram(content, options)
        case schemas.Heatmap():
            return draw_heatmap(content, options)
        case schemas.SweepFigure():
            return draw_sweep(content, options)
        case schemas.KDistance():
            return draw_k_distance(content, options)


def _require_few_pixels(fig: Figure, dpi: int) -> None:
    width, height = fig.get_size_inches()
    if dpi > (most := int((MAX_PIXELS / (width * height)) ** 0.5)):
        message = (
            f"At {width:.3g} by {height:.3g} inches, {dpi} dpi is past the limit of {MAX_PIXELS:,} pixels."
        )
        raise InputError("figure_too_large", f"{message} Set `dpi` to {most} or less, or a smaller size.")
