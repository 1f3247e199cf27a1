"""Points in two or three dimensions."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from gpu_kernels.common import Array
from service.plots.drawing import figure as parts
from service.plots.drawing.labels import Labeller
from service.plots.drawing.text import plain
from service.plots.options import ScatterOptions
from service.plots.schemas import LegendGroup, Scatter

_MAX_NAMED_POINTS = 80
_NUMBERED_GROUPS = range(9, 101)  # With so many, matching colours to the legend is hard work.
_FEW_POINTS = 150  # A group of so few is drawn boldly, however many points the others have.
_CENTER_SIDE = 10  # in points, at most
_HALO = [withStroke(linewidth=2, foreground="white")]


def draw_scatter(content: Scatter, options: ScatterOptions) -> Figure:
    is_3d = content.kind == "scatter3d"
    key_width = 2.2 if len(content.groups) > 18 else 1.2 if content.legend or content.color_bar else 0
    fig = parts.new_figure(
        content, options, *parts.in_proportion(options, 5.6 + key_width, 5.2 if is_3d else 4.5)
    )
    # The layout misplaces a legend on 3-D axes, so the legend gets narrow axes of its own.
    grid = fig.add_gridspec(1, 2, width_ratios=[1, 1e-4])
    axes: Any = fig.add_subplot(grid[0], **({"projection": "3d", "computed_zorder": False} if is_3d else {}))
    key = fig.add_subplot(grid[1], frame_on=False, xticks=[], yticks=[])
    axes.set(**{f"{axis}label": plain(label, 60) for axis, label in zip("xyz", content.axes, strict=False)})
    points = np.array(content.points)
    _draw_points(axes, content, points)
    for ellipse in content.ellipses:
        color = content.groups[ellipse.group].color
        axes.plot(
            *ellipse.line, color=color, linewidth=0.7 if is_3d else 1.2, path_effects=None if is_3d else _HALO
        )
    is_numbered = (
        not is_3d and len(content.groups) in _NUMBERED_GROUPS and content.groups[0].cluster is not None
    )
    if content.centers and not is_numbered:
        _draw_centers(axes, content)
    if content.legend:
        cross = parts.swatch("white", "X", markeredgecolor=parts.TEXT_COLOR), "Centre"
        extras = [cross] if content.centers and not is_numbered else []
        parts.add_legend(key, content.legend, content.groups, extras, has_markers=True)
    if is_3d:
        axes.view_init(20 if options.elevation is None else options.elevation, options.azimuth)
        axes.locator_params(nbins=5)
        spans = np.ptp([axes.get_xlim(), axes.get_ylim(), axes.get_zlim()], axis=1)
        # The layout does not see the labels of 3-D axes, so the box leaves them room.
        axes.set_box_aspect(spans if content.equal_scales else None, zoom=0.88)
        return fig
    if content.equal_scales:
        axes.set_aspect("equal", adjustable="datalim")
    names = content.names if content.names and len(content.names) <= _MAX_NAMED_POINTS else []
    if names or is_numbered:
        axes.margins(0.08)
        labeller = Labeller(fig, axes, points.T if names else points.T[:0])
        for center in () if is_numbered else content.centers:
            labeller.keep_clear(np.array(center.at), _CENTER_SIDE)
        for group, at in _middles(content, points) if is_numbered else ():
            labeller.add_badge(plain(group.name, 12), at, group.color)
        for name, at in zip(names, points.T, strict=False):
            labeller.add_name(plain(name), at)
    return fig


def _draw_points(axes: Any, content: Scatter, points: Array) -> None:
    groups, n_points = np.array(content.point_groups), points.shape[1]
    area, opacity = (
        float(np.clip(900 / n_points**0.62, 3, 28)),
        float(np.clip(12 / n_points**0.33, 0.55, 0.85)),
    )
    style: dict[str, Any] = {"rasterized": n_points > parts.MAX_VECTOR_MARKS}
    style |= {"depthshade": False} if len(points) == 3 else {}
    if bar := content.color_bar:
        values = np.array(content.point_values, float)
        style |= parts.coloring(bar) | {"plotnonfinite": True}
        marks = axes.scatter(*points, c=values, s=area, linewidths=0, **style)
        axes.figure.colorbar(marks, label=plain(bar.label), shrink=0.7).outline.set_visible(False)
        return
    counts = np.bincount(groups, minlength=len(content.groups))
    is_bold = (counts <= _FEW_POINTS) & (counts * 20 * len(counts) < n_points)
    areas = np.where(is_bold, max(area, 11), area)
    colors = to_rgba_array([group.color for group in content.groups], np.where(is_bold, 0.9, opacity))
    markers = np.array([group.marker for group in content.groups])
    # Noise goes beneath and small groups on top. The rest are shuffled, so that none covers another.
    order = np.random.default_rng(0).permutation(n_points)
    order = order[np.argsort(is_bold[groups[order]], kind="stable")]
    for marker in sorted(set(markers), key=lambda marker: (marker != "x", marker)):
        chosen = order[markers[groups[order]] == marker]
        axes.scatter(
            *points[:, chosen],
            c=colors[groups[chosen]],
            s=areas[groups[chosen]] * (0.7 if marker in ("x", "square", "diamond") else 1),
            marker=parts.MARKERS[marker],
            linewidths=0.6 if marker == "x" else 0,
            **style,
        )


def _draw_centers(axes: Any, content: Scatter) -> None:
    at = np.array([center.at for center in content.centers]).T
    is_few = len(content.centers) < _NUMBERED_GROUPS.stop
    axes.scatter(
        *at,
        c=[content.groups[center.group].color for center in content.centers] if is_few else parts.TEXT_COLOR,
        s=np.clip(700 / len(content.centers), 25, 90) if is_few else 3,
        marker="X",
        edgecolors=parts.TEXT_COLOR,
        linewidths=0.9 if is_few else 0,
        zorder=3,
        rasterized=len(content.centers) > parts.MAX_VECTOR_MARKS,
        **({"depthshade": False} if len(at) == 3 else {}),
    )


def _middles(content: Scatter, points: Array) -> Iterator[tuple[LegendGroup, Array]]:
    """Each cluster's centre or, if it has none, the member nearest to its median."""
    centers, groups = {center.group: center.at for center in content.centers}, np.array(content.point_groups)
    spans = np.ptp(points, axis=1, keepdims=True)
    for place, group in enumerate(content.groups):
        members = points[:, groups == place]
        if group.cluster != -1 and members.size:
            gaps = (members - np.median(members, axis=1, keepdims=True)) / np.where(spans > 0, spans, 1)
            yield group, np.array(centers.get(place, members[:, np.square(gaps).sum(axis=0).argmin()]))
