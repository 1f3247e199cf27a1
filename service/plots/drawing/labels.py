"""Labels among points, placed one by one where they cover no earlier one."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from gpu_kernels.common import Array
from service.plots.drawing.figure import SMALL_FONT
from service.plots.drawing.text import inches

_STYLE: dict[str, Any] = {"size": SMALL_FONT, "ha": "center", "va": "center", "in_layout": False, "zorder": 4}
_TURN = np.linspace(0, 2 * np.pi, 12, endpoint=False)
_RINGS = [(0.0, 0.0), *((r * np.cos(angle), r * np.sin(angle)) for r in (16, 28, 42) for angle in _TURN)]


class Labeller:
    """Offsets and sizes are in points. A label that finds no free place is left out."""

    def __init__(self, fig: Figure, axes: Axes, obstacles: Array) -> None:
        fig.draw_without_rendering()  # Settles the layout.
        self._axes, self._pixels_per_point = axes, fig.dpi / 72
        self._taken = [self._box(at, (0, 0), 4, 4) for at in obstacles]

    def keep_clear(self, at: Array, side: float) -> None:
        self._taken.append(self._box(at, (0, 0), side, side))

    def add_name(self, name: str, at: Array) -> None:
        width = inches(name, SMALL_FONT) * 72
        across, up = width / 2 + 4, SMALL_FONT / 2 + 4
        # The second ring clears the marker of a centre on the same spot, as a medoid's is.
        sides = [(across, 0), (-across, 0), (0, up), (0, -up)]
        sides += [(x + 3 * np.sign(x), y + 3 * np.sign(y)) for x, y in sides]
        if offset := self._claim(at, sides, width, SMALL_FONT):
            self._axes.annotate(name, tuple(at), offset, textcoords="offset points", **_STYLE)

    def add_badge(self, text: str, at: Array, color: str) -> None:
        """On its place or, with a line to it, nearby."""
        if offset := self._claim(at, _RINGS, inches(text, SMALL_FONT) * 72 + 4, SMALL_FONT + 4):
            box = {"boxstyle": "round,pad=0.18", "fc": "white", "ec": color, "lw": 1.1}
            line = {"arrowstyle": "-", "lw": 0.6, "shrinkA": 0, "shrinkB": 0} if any(offset) else None
            self._axes.annotate(
                text, tuple(at), offset, textcoords="offset points", bbox=box, arrowprops=line, **_STYLE
            )

    def _claim(
        self, at: Array, offsets: list[tuple[float, float]], width: float, height: float
    ) -> tuple[float, float] | None:
        for offset in offsets:
            box = self._box(at, offset, width, height)
            if not box.count_overlaps(self._taken) and self._axes.bbox.count_contains(box.corners()) == 4:
                self._taken.append(box)
                return offset
        return None

    def _box(self, at: Array, offset: tuple[float, float], width: float, height: float) -> Bbox:
        corners = offset + np.outer([-0.5, 0.5], [width, height])
        return Bbox(self._axes.transData.transform(at) + corners * self._pixels_per_point)
