"""The dendrogram, and the parts of it that a heat map has too."""

from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from service.plots.drawing import figure as parts
from service.plots.drawing.text import fitted, inches, plain
from service.plots.options import Appearance
from service.plots.schemas import DendrogramFigure, Leaves, LegendGroup, TreeGeometry

LABEL_HEIGHT = 0.125  # inches for a leaf's name
_SMALLEST_FONT = 3.5
_MAX_UPRIGHT_LEAVES = 40  # With more, the tree lies on its side and grows down the page.
_MAX_NAMED_LEAVES = 450
_CUT: dict[str, Any] = {"color": parts.TEXT_COLOR, "linestyle": "--", "linewidth": 0.8}


def draw_dendrogram(content: DendrogramFigure, appearance: Appearance) -> Figure:
    tree, leaves = content.tree, content.leaves
    n_leaves = len(leaves.labels)
    is_upright = not _MAX_UPRIGHT_LEAVES < n_leaves <= _MAX_NAMED_LEAVES
    if appearance.width and appearance.height:
        is_upright = appearance.width >= appearance.height
    names = longest(leaves) if n_leaves <= _MAX_NAMED_LEAVES else 0
    key = key_width(content.groups)
    if is_upright:
        fig = parts.new_figure(content, appearance, min(9, max(4.5, 1 + 0.17 * n_leaves)) + key, 3.6 + names)
    else:
        fig = parts.new_figure(content, appearance, 5 + names + key, 0.7 + LABEL_HEIGHT * n_leaves)
    axes = fig.add_subplot()
    draw_tree(axes, tree, n_leaves, is_upright=is_upright)
    along, across = (axes.xaxis, axes.yaxis) if is_upright else (axes.yaxis, axes.xaxis)
    across.set_label_text(tree.axis)
    if leaves.colors:
        places, zeros = np.arange(n_leaves), np.zeros(n_leaves)
        style: dict[str, Any] = {"s": 12, "lw": 0, "clip_on": False, "zorder": 3}
        style["rasterized"] = n_leaves > parts.MAX_VECTOR_MARKS
        x, y = (places, zeros) if is_upright else (zeros, places)
        axes.scatter(x, y, c=leaves.colors, marker="s", **style)
    room = fig.get_figwidth() - 0.8 - key if is_upright else fig.get_figheight() - 1.1
    if not name_leaves(along, leaves, room, 0.4 * fig.get_size_inches()[int(is_upright)]):
        along.set_label_text(f"{n_leaves:,} leaves, too many to name at this size")
    axes.spines["bottom" if is_upright else "left"].set_visible(False)
    cut = [] if tree.cut_height is None else [(Line2D([], [], **_CUT), f"Cut at {tree.cut_height:.4g}")]
    parts.add_legend(axes, "Cluster", content.groups, cut)
    return fig


def draw_tree(axes: Axes, tree: TreeGeometry, n_leaves: int, *, is_upright: bool) -> None:
    """All the links of one colour are one line, broken by NaN."""
    links = defaultdict(list)
    for link, color in enumerate(tree.link_colors):
        links[color].append(link)
    x, y = (
        np.pad(np.reshape(corners, (-1, 4)), [(0, 0), (0, 1)], constant_values=np.nan)
        for corners in (tree.x, tree.y)
    )
    for color, own in links.items():
        axes.plot(
            *(x[own].ravel(), y[own].ravel())[:: 1 if is_upright else -1],
            color=color,
            linewidth=1.1 if n_leaves <= 200 else 0.5,
            solid_joinstyle="miter",
            rasterized=n_leaves > parts.MAX_VECTOR_MARKS,
        )
    heights = (0, 1.03 * max(np.nanmax(y, initial=0), tree.cut_height or 0) or 1)
    if tree.cut_height is not None:
        (axes.axhline if is_upright else axes.axvline)(tree.cut_height, **_CUT)
    if is_upright:
        axes.set(xlim=(-0.5, n_leaves - 0.5), ylim=heights)
    else:
        axes.set(ylim=(n_leaves - 0.5, -0.5), xlim=heights)


def name_leaves(axis: Axis, leaves: Leaves, room: float, depth: float) -> bool:
    """Says whether the names fit in `room` inches along the axis. They are cut to `depth` inches."""
    pitch = room / len(leaves.labels)
    size = min(8.0, 0.85 * 72 * pitch)
    axis.set_tick_params(length=0, pad=5)
    if size < _SMALLEST_FONT or len(leaves.labels) > 2 * _MAX_NAMED_LEAVES:
        axis.set_ticks([])
        return False
    is_turned = isinstance(axis, XAxis) and longest(leaves) + 0.05 > pitch
    depth = pitch if isinstance(axis, XAxis) and not is_turned else depth
    names = [fitted(label, depth, size) for label in leaves.labels]
    axis.set_ticks(range(len(names)), names, size=size, rotation=90 * is_turned)
    return True


def longest(leaves: Leaves) -> float:
    return max(inches(plain(label), 8) for label in leaves.labels[: 2 * _MAX_NAMED_LEAVES])


def key_width(groups: list[LegendGroup]) -> float:
    return 0 if not groups else 1.2 if len(groups) <= 16 else 2.2
