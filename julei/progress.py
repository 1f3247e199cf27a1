"""One line of progress, in a terminal or a notebook. Quick work never shows it."""

import shutil
import sys
import time
from typing import Self

from julei.text import printable

_DELAY_SECONDS = 0.5
_REDRAW_SECONDS = 0.1
_BAR_WIDTH = 20


class ProgressBar:
    """Redraws by a carriage return, which notebooks honour without any widget package."""

    def __init__(self, enabled: bool | None) -> None:
        in_notebook = "ipykernel" in sys.modules
        self._stream = sys.stdout if in_notebook else sys.stderr  # Notebooks paint stderr as an error.
        is_interactive = in_notebook or (self._stream is not None and self._stream.isatty())
        self.is_on = is_interactive if enabled is None else enabled
        self._started, self._drawn_at, self._width, self._stage = time.monotonic(), 0.0, 0, ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._width:
            self._draw("")
            print(end="\r", file=self._stream, flush=True)

    def show(self, stage: str, fraction: float | None = None, *, at_once: bool = False) -> None:
        now = time.monotonic()
        is_due = stage != self._stage or now > self._drawn_at + _REDRAW_SECONDS
        if not (self.is_on and is_due and (at_once or now > self._started + _DELAY_SECONDS)):
            return
        self._drawn_at, self._stage, bar = now, stage, ""
        if fraction is not None:
            filled = round(_BAR_WIDTH * min(max(fraction, 0), 1))
            bar = f"{'█' * filled:░<{_BAR_WIDTH}} {fraction:4.0%}  "
        self._draw(f"{now - self._started:4.0f} s  {bar}{printable(stage)}")

    def _draw(self, line: str) -> None:
        line = line[: shutil.get_terminal_size().columns - 1]
        print(f"\r{line:<{self._width}}", end="", file=self._stream, flush=True)
        self._width = len(line)
