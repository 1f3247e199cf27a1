"""The heat map, with a tree and a strip of cluster colours on each axis that has them."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from gpu_kernels.common import Array
from service.plots.drawing import figure as parts
from service.plots.drawing.text import wrapped
from service.plots.drawing.trees import LABEL_HEIGHT, draw_tree, key_width, longest, name_leaves
from service.plots.options import Appearance
from service.plots.schemas import Heatmap, Leaves, TreeGeometry

_MAX_NAMES = 200  # along one side
_MAX_NUMBERS = 40
# In inches.
_TREE, _STRIP, _GAP, _BAR = 1.0, 0.12, 0.04, 1.5


def draw_heatmap(content: Heatmap, appearance: Appearance) -> Figure:
    """Placed by hand, as the trees must touch the cells whatever the names need."""
    rows, columns, values = content.rows, content.columns, np.array(content.values, float)
    names = [0.2 + (longest(side) if _is_named(side) else 0.1) for side in (rows, columns)]
    if not appearance.width and longest(columns) + 0.05 < _length(columns) / len(columns.labels):
        names[1] = 0.35  # They fit side by side.
    key = max(1.1, key_width(content.groups))
    across = _length(columns) + _lead(rows, content.row_tree, _TREE) + names[0] + key
    up = _length(rows) + _lead(columns, content.column_tree, _TREE) + names[1]
    fig = parts.new_figure(content, appearance, across, up)
    _, floor, _, share = fig.get_layout_engine().get()["rect"]  # type: ignore[union-attr]
    fig.set_layout_engine("none")

    # On a small page, the trees and the names shrink before the cells do.
    page_width, page_height = fig.get_figwidth(), fig.get_figheight() * share
    row_tree, column_tree = min(_TREE, 0.13 * page_width), min(_TREE, 0.15 * page_height)
    left, top = _lead(rows, content.row_tree, row_tree), _lead(columns, content.column_tree, column_tree)
    right, bottom = min(names[0], 0.25 * page_width), min(names[1], 0.3 * page_height)
    key = min(key, 0.27 * page_width)
    width, height = page_width - left - right - key, max(0.1, page_height - top - bottom)

    def box(x: float, y: float, across: float, up: float) -> Axes:
        scale = share / page_height
        return fig.add_axes((x / page_width, floor + y * scale, across / page_width, up * scale))

    axes = box(left, bottom, width, height)
    image = axes.imshow(values, aspect="auto", interpolation="none", **parts.coloring(content.color_bar))
    axes.spines[:].set_visible(False)
    axes.yaxis.tick_right()
    for axis, side, room, depth in ((axes.yaxis, rows, height, right), (axes.xaxis, columns, width, bottom)):
        if not (_is_named(side) and name_leaves(axis, side, room, depth - 0.15)):
            axis.set_ticks([])

    if rows.colors:
        _draw_strip(box(left - _STRIP - _GAP, bottom, _STRIP, height), to_rgba_array(rows.colors)[:, None])
    if columns.colors:
        _draw_strip(box(left, bottom + height + _GAP, width, _STRIP), to_rgba_array(columns.colors)[None])
    if content.row_tree:
        _draw_bare_tree(box(2 * _GAP, bottom, row_tree, height), content.row_tree, is_upright=False)
    if content.column_tree:
        _draw_bare_tree(
            box(left, page_height - column_tree - 2 * _GAP, width, column_tree),
            content.column_tree,
            is_upright=True,
        )

    bar_height = min(_BAR, 0.4 * height)
    bar_axes = box(page_width - key, bottom + height - bar_height, _STRIP, bar_height)
    bar = fig.colorbar(image, bar_axes, extend=parts.clipped_ends(content.color_bar, values))
    bar.set_label(wrapped(content.color_bar.label, bar_height + 0.2, 8), size=8)
    bar.outline.set_visible(False)
    legend_axes = box(page_width - key - 0.05, bottom, 0.001, max(0.1, height - bar_height - 0.25))
    legend_axes.set_axis_off()
    title = "Cluster" if content.groups and content.groups[0].cluster is not None else "Class"
    parts.add_legend(legend_axes, title, content.groups, room=height + bottom - bar_height - 0.5)
    return fig


def _draw_strip(axes: Axes, colors: Array) -> None:
    axes.imshow(colors, aspect="auto", interpolation="none")
    axes.set_axis_off()


def _draw_bare_tree(axes: Axes, tree: TreeGeometry, *, is_upright: bool) -> None:
    draw_tree(axes, tree, len(tree.children) + 1, is_upright=is_upright)
    axes.set_axis_off()
    if not is_upright:
        axes.invert_xaxis()


def _lead(side: Leaves, tree: TreeGeometry | None, tree_depth: float) -> float:
    """The margin for a side's tree and strip."""
    return 3 * _GAP + tree_depth * bool(tree) + (_STRIP + _GAP) * bool(side.colors)


def _is_named(side: Leaves) -> bool:
    """Row numbers and counts are not worth a taller page."""
    has_names = any(
        not label.isdigit() and size == 1 for label, size in zip(side.labels, side.sizes, strict=True)
    )
    return len(side.labels) <= (_MAX_NAMES if has_names else _MAX_NUMBERS)


def _length(side: Leaves) -> float:
    return max(3.4, LABEL_HEIGHT * len(side.labels)) if _is_named(side) else 5.5
