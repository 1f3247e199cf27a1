"""The silhouette plot, the sweep and the k-distance curve."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from service.core.problems import counted
from service.exports.colors import color_of
from service.plots.drawing import figure as parts
from service.plots.drawing.text import plain, wrapped
from service.plots.options import Appearance
from service.plots.schemas import KDistance, Silhouette, SweepFigure

_GUIDE: dict[str, Any] = {"color": parts.TEXT_COLOR, "linestyle": "--", "linewidth": 0.9}
_MAX_LABELLED_BANDS = 100
_MAX_NAMED_BARS = 60
_LINE = 0.15  # inches for a label
_LEAST_PANEL = 2.1  # inches across


def draw_silhouette(content: Silhouette, appearance: Appearance) -> Figure:
    bands = content.groups
    sizes = np.array([band.size for band in bands], float)
    is_named = bands[0].names is not None and sum(band.size for band in bands) <= _MAX_NAMED_BARS
    n_lines = 2 * len(bands) if len(bands) <= _MAX_LABELLED_BANDS else 0
    n_lines = sizes.sum() + len(bands) if is_named else n_lines
    fig = parts.new_figure(content, appearance, 6.4, max(4.2, 0.8 + _LINE * n_lines))
    axes, room = fig.add_subplot(), fig.get_figheight() - 1.2
    is_named &= bool(room >= 0.7 * _LINE * n_lines)
    is_labelled = bool(room >= 0.7 * _LINE * len(bands)) and len(bands) <= _MAX_LABELLED_BANDS

    # A small cluster is thick enough to see, and has room for its label.
    thickness = sizes if is_named else np.maximum(sizes, sizes.sum() * min(0.008, 0.2 / len(bands)))
    pitch = thickness + (0.6 if is_named else sizes.sum() * min(0.015, 0.15 / len(bands)) * is_labelled)
    for _ in range(10 * is_labelled):
        pitch = np.maximum(pitch, pitch.sum() * min(0.85 * _LINE / room, 1 / len(bands)))
    middles = np.cumsum(pitch) - pitch / 2
    outlines, bars = [], []
    for band, middle, height in zip(bands, middles, thickness, strict=True):
        edges = middle + height * np.linspace(-0.5, 0.5, len(band.widths) + 1)
        outlines.append(np.column_stack([np.pad(np.repeat(band.widths, 2), 1), np.repeat(edges, 2)]))
        bars += ((edges[:-1] + edges[1:]) / 2).tolist()
    colors = [band.color for band in bands]
    is_dense = len(bands) > _MAX_LABELLED_BANDS
    axes.add_collection(
        PolyCollection(outlines, facecolors=colors, lw=0, rasterized=is_dense, antialiased=not is_dense)
    )

    lowest = min(band.widths[-1] for band in bands)
    axes.set(xlim=(min(0, lowest - 0.03), 1), ylim=(pitch.sum(), 0), yticks=[])
    axes.set_xlabel(wrapped(content.axis, 0.62 * fig.get_figwidth(), 9))
    axes.axvline(0, color=parts.TEXT_COLOR, linewidth=0.6)
    axes.axvline(content.mean, **_GUIDE)
    _mark_above(axes, content.mean, f"mean {content.mean:.3f}")
    axes.spines["left"].set_visible(False)
    axes.tick_params(axis="y", length=0)
    if is_named:
        axes.set_yticks(
            bars, [plain(name) for band in bands for name in band.names or ()], size=parts.SMALL_FONT
        )
    elif is_labelled:
        axes.set_yticks(middles, [plain(band.name) for band in bands])
    if not is_named:
        axes.set_ylabel("Cluster" if is_labelled else counted(len(bands), "cluster"))
    for band, middle in zip(bands, middles, strict=True) if is_labelled and fig.get_figwidth() >= 3 else ():
        summary = f"{plain(band.name, 24)}: " * is_named + f"n = {band.size:,}, mean {band.mean:.2f}"
        axes.text(
            1.015, middle, summary, transform=axes.get_yaxis_transform(), va="center", size=parts.SMALL_FONT
        )
    return fig


def draw_sweep(content: SweepFigure, appearance: Appearance) -> Figure:
    n_panels = max(1, len(content.curves))
    is_stacked = n_panels > 1 and (appearance.width or np.inf) < _LEAST_PANEL * n_panels
    height = 0.4 + 1.6 * n_panels if is_stacked else 3.1
    fig = parts.new_figure(content, appearance, max(4.5, 3.3 * n_panels), height)
    shape = (n_panels, 1) if is_stacked else (1, n_panels)
    label_room = (fig.get_figheight() - 0.8) / shape[0]
    panels = fig.subplots(*shape, sharex=True, squeeze=False).ravel()
    for axes, curve in zip(panels, content.curves, strict=False):
        values = np.array(curve.values, float)
        axes.plot(content.k, values, marker="o", markersize=4, color=color_of(0))
        axes.axvline(content.chosen, **_GUIDE, zorder=1)
        axes.plot(
            content.chosen, values[content.k.index(content.chosen)], "o", color=color_of(5), markersize=8
        )
        if not is_stacked or axes is panels[0]:
            _mark_above(axes, content.chosen, f"k = {content.chosen}")
        if not is_stacked or axes is panels[-1]:
            axes.set_xlabel("Number of clusters, k")
        axes.set_ylabel(wrapped(curve.axis, label_room, 9))
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    return fig


def draw_k_distance(content: KDistance, appearance: Appearance) -> Figure:
    fig = parts.new_figure(content, appearance, *parts.in_proportion(appearance, 5.6, 3.8))
    axes = fig.add_subplot(xlabel=content.axes[0], ylabel=content.axes[1])
    axes.plot(
        content.ranks, content.distances, color=color_of(0), marker="." if len(content.ranks) < 60 else ""
    )
    axes.axhline(content.eps, **_GUIDE)
    transform = axes.get_yaxis_transform()
    axes.annotate(
        f"eps = {content.eps:.4g}", (0, content.eps), (6, 3), transform, "offset points", va="bottom"
    )
    axes.set_ylim(0, 1.08 * max(content.eps, content.distances[-1]) or 1)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    return fig


def _mark_above(axes: Axes, x: float, text: str) -> None:
    axes.text(x, 1.01, text, transform=axes.get_xaxis_transform(), ha="center", va="bottom", size=8)
