"""The size classes of jobs. A job starts in the class of its estimate, and moves up if it runs too long."""

from typing import Literal, NamedTuple

Size = Literal["small", "medium", "large"]
SIZES: tuple[Size, ...] = ("small", "medium", "large")


class TimeLimits(NamedTuple):
    """In seconds."""

    estimate: float  # on one core. Generous, as estimates may be several times off.
    run: float  # on a worker, or in a side lane that another job waits for
    run_alone: float  # in a side lane that no job waits for


TIME_LIMITS: dict[Size, TimeLimits] = {"small": TimeLimits(10, 3, 20), "medium": TimeLimits(120, 120, 600)}


def size_for(seconds: float) -> Size:
    return next((size for size, limits in TIME_LIMITS.items() if seconds <= limits.estimate), "large")


def next_size(size: Size) -> Size:
    return "medium" if size == "small" else "large"
