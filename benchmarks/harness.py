"""Runs a workload's contenders in turn, each in its own process, and keeps each one's best time.

Separate processes keep their thread pools and CUDA contexts apart, and let a stuck one be stopped.
"""

import ctypes
import math
import multiprocessing
import os
import re
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

from benchmarks import blas

OURS = "julei"
OURS_COLD = "julei, host to host"  # On a GPU: with the upload, and nothing kept between calls.
ONE_THREAD = "JULEI_BENCHMARK_ONE_THREAD"
_CALL_LIMIT_SECONDS = 240
# A peer is timed only once if it is this many times slower than the fastest peer, or takes this long.
_HOPELESS_FACTOR, _LONG_SECONDS = 3, 5
_MIN_TURN_SECONDS = 0.03
_REST_SECONDS = 0.1  # Lets the last contender's spinning threads go to sleep.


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
    peak_mb: int | None = None  # of host memory, beyond the data
    quality: dict = field(default_factory=dict)
    failure: str | None = None
    matches: str | None = None  # the unlike peer whose quality this run of ours equals
    blas: list = field(default_factory=list)  # the libraries in its process, each with its kernel

    @property
    def is_peer(self):
        return not self.contender.startswith(OURS)


def _clock():
    """On one core, CPU time is the same measure, and other programs disturb it less."""
    return time.process_time() if os.environ.get(ONE_THREAD) else time.perf_counter()


_state = {}  # In a contender's process: its workload, data and call.


def _set_up(find_workload, contender, data_path, target):
    warnings.simplefilter("ignore")
    _state.clear()
    workload, data = find_workload(), np.load(data_path)
    call = workload.match(data, target) if target else workload.contenders[contender](data)
    call()
    _state.update(workload=workload, data=data, call=call)
    return blas.loaded_libraries()


def _time_once():
    """The least time of one call, or of many if they are short."""
    times = []
    while sum(times) < _MIN_TURN_SECONDS:
        start = _clock()
        result = _state["call"]()
        times.append(_clock() - start)
        del result  # Freeing it is not timed.
    return min(times)


def _time_and_judge():
    """Also the memory that a call adds at its peak, and the quality of its answer."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, start = _peak_mb(), _clock()
    result = _state["call"]()
    seconds = _clock() - start
    return seconds, _peak_mb() - before, _state["workload"].quality(_state["data"], result)


def _peak_mb():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) // 1024


def _forget():
    _state.clear()


class Processes(dict):
    """One for each contender's name. They outlive a workload, as imports take longer than most calls."""

    def __init__(self):
        self.forced_kernels = {}  # by name, where a library's own choice proved worse

    def __missing__(self, name):
        with patch.dict(os.environ):  # OpenBLAS reads these once, as it loads.
            for variable in (blas.CORETYPE, "OPENBLAS_L2_SIZE"):
                os.environ.pop(variable, None)
            if name in self.forced_kernels:
                os.environ[blas.CORETYPE] = self.forced_kernels[name]
            return self.setdefault(name, multiprocessing.get_context("spawn").Pool(1))

    def stop(self, *names):
        for name in names:
            self.pop(name).terminate()


class _Contender:
    def __init__(self, timing, processes, *set_up_arguments):
        self.timing, self._processes, self._set_up_arguments = timing, processes, set_up_arguments
        self._set_up = self._start(_set_up, *set_up_arguments)

    def wait_for_set_up(self):
        """Start again with the best BLAS kernel if a library chose an older one. End the run if it stays."""
        name, forced = self.timing.contender, self._processes.forced_kernels
        self.timing.blas = self._result(lambda: self._set_up) or []
        if not (outdated := blas.outdated(self.timing.blas)):
            return
        if name in forced:
            raise SystemExit(
                f"{name} runs an older BLAS kernel than {forced[name]}: {blas.describe(outdated)}."
            )
        forced[name] = blas.best_kernels()[0]
        self._processes.stop(name)
        self._set_up = self._start(_set_up, *self._set_up_arguments)
        self.wait_for_set_up()

    def take_turn(self):
        timing = self.timing
        if timing.seconds is None:
            answer = self._result(lambda: self._start(_time_and_judge))
            timing.seconds, timing.peak_mb, timing.quality = answer or (None, None, {})
        elif seconds := self._result(lambda: self._start(_time_once)):
            timing.seconds = min(seconds, timing.seconds)
        time.sleep(_REST_SECONDS)

    def release(self):
        self._result(lambda: self._start(_forget))

    def _start(self, function, *arguments):
        return self._processes[self.timing.contender].apply_async(function, arguments)

    def _result(self, start):
        if self.timing.failure:
            return None
        try:
            return start().get(_CALL_LIMIT_SECONDS)
        except Exception as error:  # A missing, broken or slow peer is a row in the table.
            self.timing.failure = f"{type(error).__name__}: {error}"[:120]
            self._processes.stop(self.timing.contender)


def compare(find_workload, processes, rounds, *, warm_together, only_ours=False):
    """Return each contender's `Timing`. `find_workload` is picklable, which a workload's closures are not.

    Warming up all at once saves minutes of imports on a GPU, but on the CPU their threads would fight.
    """
    workload, contenders = find_workload(), []
    with TemporaryDirectory() as folder:
        data_path = Path(folder) / "data.npy"
        np.save(data_path, workload.data())
        for timing in map(Timing, workload.contenders):
            if not (only_ours and timing.is_peer):
                contenders.append(
                    _Contender(timing, processes, find_workload, timing.contender, data_path, None)
                )
                if not warm_together:
                    contenders[-1].wait_for_set_up()
        for contender in contenders:
            contender.wait_for_set_up()
        for contender in contenders:  # The list grows by a match for each unlike peer.
            contender.take_turn()
            name, target = contender.timing.contender, contender.timing.quality
            if name in workload.unlike and target:
                timing = Timing(f"{OURS}, to {name}'s objective", matches=name)
                contenders.append(
                    match := _Contender(timing, processes, find_workload, OURS, data_path, target)
                )
                match.wait_for_set_up()
    timings = [contender.timing for contender in contenders]
    peer_seconds = [timing.seconds for timing in timings if timing.is_peer and timing.seconds]
    too_slow = max(_HOPELESS_FACTOR * min(peer_seconds, default=math.inf), _MIN_TURN_SECONDS)
    too_slow = min(too_slow, _LONG_SECONDS)
    for _ in range(rounds - 1):
        for contender, timing in zip(contenders, timings, strict=True):
            if timing.seconds and (not timing.is_peer or timing.seconds < too_slow):
                contender.take_turn()
    for contender in contenders:
        contender.release()
    return timings


def closest_race(workload, timings):
    """Our timing and the peer's with the least ratio: on the same work, or failing that, to equal quality."""
    done = {timing.contender: timing for timing in timings if timing.seconds}
    alike = [peer for peer in done.values() if peer.is_peer and peer.contender not in workload.unlike]
    races = [(done[OURS], peer) for peer in alike if OURS in done]
    races = races or [(ours, done[ours.matches]) for ours in done.values() if ours.matches]
    return min(races, key=lambda race: race[1].seconds / race[0].seconds, default=(done.get(OURS), None))
