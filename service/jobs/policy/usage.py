"""Each user's recent device time, with exponential decay."""

import math
from collections.abc import Mapping
from typing import NamedTuple

HALF_LIFE_SECONDS = 3600.0
_MEAN_LIFE = HALF_LIFE_SECONDS / math.log(2)
# A job that has just started has used nothing yet. Without this, one user would take every idle worker.
_START_PENALTY_SECONDS = 10.0
_NEGLIGIBLE_SECONDS = 1e-3


class UsageSample(NamedTuple):
    seconds: float
    at: float
    n_workers: int = 0  # held since then


class Usage:
    def __init__(self, samples: Mapping[str, UsageSample]) -> None:
        self._samples = dict(samples)

    def seconds(self, user: str, now: float) -> float:
        """Running jobs count as far as they have come."""
        seconds, at, n_workers = self._samples.get(user, UsageSample(0.0, now))
        decay = -math.expm1(min(at - now, 0.0) / _MEAN_LIFE)  # The clock may have been set back.
        return seconds + decay * (n_workers * _MEAN_LIFE - seconds)

    def priority(self, user: str, now: float) -> float:
        """The lowest goes first."""
        return self.seconds(user, now) + _START_PENALTY_SECONDS * self._n_workers(user)

    def change(self, user: str, n_workers: int, now: float) -> None:
        """The user takes this many more workers, or gives them back if it is negative."""
        self._samples[user] = UsageSample(self.seconds(user, now), now, self._n_workers(user) + n_workers)

    def totals(self, now: float) -> dict[str, float]:
        totals = {user: self.seconds(user, now) for user in self._samples}
        return {user: seconds for user, seconds in totals.items() if seconds > _NEGLIGIBLE_SECONDS}

    def _n_workers(self, user: str) -> int:
        return sample.n_workers if (sample := self._samples.get(user)) else 0
