"""Runs a workload's contenders in turn, each in its own process, and keeps each one's best time.

Separate processes keep their thread pools and CUDA contexts apart, and let a stuck one be stopped.
"""

import math
import multiprocessing
import re
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

OURS = "julei"
OURS_COLD = "julei, host to host"  # On a GPU: with the upload, and nothing kept between calls.
_CALL_LIMIT_SECONDS = 120
_HOPELESS_FACTOR = 3  # A peer this many times slower than the fastest peer is timed only once.
_REST_SECONDS = 0.2  # Lets the last contender's spinning threads go to sleep.


@dataclass(frozen=True)
class Workload:
    """A contender takes the data, does its untimed set-up, and returns the call to be timed."""

    name: str
    title: str
    data: Callable
    contenders: dict[str, Callable]
    quality: Callable  # (data, a call's result) -> {measure: value}
    # Peers that cannot be given the same work. Each is compared with a contender that `match` makes from
    # the data and that peer's quality, and that does just enough to equal it.
    unlike: frozenset[str] = frozenset()
    match: Callable | None = None


@dataclass
class Timing:
    contender: str
    seconds: float | None = None
    peak_mb: int | None = None
    quality: dict = field(default_factory=dict)
    failure: str | None = None
    matches: str | None = None  # the unlike peer whose quality this run of ours equals

    @property
    def is_peer(self):
        return not self.contender.startswith(OURS)


_state = {}  # In a contender's process: its workload, data and call.


def _set_up(find_workload, contender, data_path, target):
    warnings.simplefilter("ignore")
    workload, data = find_workload(), np.load(data_path)
    call = workload.match(data, target) if target else workload.contenders[contender](data)
    call()
    _state.update(workload=workload, data=data, call=call)
    # getrusage would count the parent's peak as well.
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) // 1024


def _time_once(with_quality):
    start = time.perf_counter()
    result = _state["call"]()
    seconds = time.perf_counter() - start
    return seconds, _state["workload"].quality(_state["data"], result) if with_quality else None


class _Contender:
    def __init__(self, timing, *set_up_arguments):
        self.timing = timing
        self._process = multiprocessing.get_context("spawn").Pool(1)
        self._set_up = self._process.apply_async(_set_up, set_up_arguments)

    def wait_for_set_up(self):
        self.timing.peak_mb = self._result(lambda: self._set_up)

    def time_once(self):
        if answer := self._result(
            lambda: self._process.apply_async(_time_once, [self.timing.seconds is None])
        ):
            seconds, quality = answer
            self.timing.seconds = min(seconds, self.timing.seconds or seconds)
            self.timing.quality = quality or self.timing.quality
            time.sleep(_REST_SECONDS)

    def close(self):
        self._process.terminate()

    def _result(self, start):
        if self.timing.failure:
            return None
        try:
            return start().get(_CALL_LIMIT_SECONDS)
        except Exception as error:  # A missing, broken or slow peer is a row in the table.
            self.timing.failure = f"{type(error).__name__}: {error}"[:120]
            self.close()


def compare(find_workload, rounds, *, warm_together):
    """Return each contender's `Timing`. `find_workload` is picklable, which a workload's closures are not.

    Warming up all at once saves minutes of imports on a GPU, but on the CPU their threads would fight.
    """
    workload, contenders = find_workload(), []
    with TemporaryDirectory() as folder:
        data_path = Path(folder) / "data.npy"
        np.save(data_path, workload.data())
        try:
            for name in workload.contenders:
                contenders.append(_Contender(Timing(name), find_workload, name, data_path, None))
                if not warm_together:
                    contenders[-1].wait_for_set_up()
            for contender in contenders:
                contender.wait_for_set_up()
            for contender in contenders:  # The list grows by a match for each unlike peer.
                contender.time_once()
                name, target = contender.timing.contender, contender.timing.quality
                if name in workload.unlike and target:
                    timing = Timing(f"{OURS}, to {name}'s objective", matches=name)
                    contenders.append(match := _Contender(timing, find_workload, OURS, data_path, target))
                    match.wait_for_set_up()
            timings = [contender.timing for contender in contenders]
            peer_seconds = [timing.seconds for timing in timings if timing.is_peer and timing.seconds]
            too_slow = _HOPELESS_FACTOR * min(peer_seconds, default=math.inf)
            for _ in range(rounds - 1):
                for contender, timing in zip(contenders, timings, strict=True):
                    if not timing.is_peer or (timing.seconds or 0) < too_slow:
                        contender.time_once()
        finally:
            for contender in contenders:
                contender.close()
    return timings


def closest_race(workload, timings):
    """Our timing and the peer's with the least ratio: on the same work, or failing that, to equal quality."""
    done = {timing.contender: timing for timing in timings if timing.seconds}
    alike = [peer for peer in done.values() if peer.is_peer and peer.contender not in workload.unlike]
    races = [(done[OURS], peer) for peer in alike if OURS in done]
    races = races or [(ours, done[ours.matches]) for ours in done.values() if ours.matches]
    return min(races, key=lambda race: race[1].seconds / race[0].seconds, default=(done.get(OURS), None))
