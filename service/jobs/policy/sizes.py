"""The size classes of jobs. A job starts in the class of its estimate, and moves up if it runs too long."""

from typing import Literal, NamedTuple

Size = Literal["small", "medium", "large"]
SIZES: tuple[Size, ...] = ("small", "medium", "large")


class Limits(NamedTuple):
    """In seconds."""

    estimate: float  # on one core. Generous, as estimates may be several times off.
    run: float  # on a worker, or in a side lane that another job waits for
    run_alone: float  # in a side lane that no job waits for


LIMITS: dict[Size, Limits] = {"small": Limits(10, 3, 20), "medium": Limits(120, 120, 600)}


def size_for(seconds: float) -> Size:
    return next((size for size, limits in LIMITS.items() if seconds <= limits.estimate), "large")


def next_size(size: Size) -> Size:
    return "medium" if size == "small" else "large"
