"""The later stages of the self-test, run in the gaps between a worker's jobs.

Compiling holds one lock for the whole process, and a GPU backend serves one caller at a time. So no stage
starts while a job is there, and the most that a job can lose is the stage in hand.
"""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager

# Jobs come in bursts, and a stage that slipped into every gap would delay every one of them.
_QUIET_SECONDS = 0.5


class Warming:
    """With `is_exclusive`, a job waits for the stage in hand. Otherwise it runs beside it."""

    def __init__(self, *, is_exclusive: bool = False) -> None:
        self.outcome: Future[None] = Future()  # settled once every stage has run, or one has failed
        self._is_exclusive = is_exclusive
        self._turn = threading.Condition()
        self._has_job = self._has_stage = False
        self._quiet_from = time.monotonic() + _QUIET_SECONDS

    def start(self, stages: Sequence[str], run_stage: Callable[[str], None]) -> None:
        self.outcome.set_running_or_notify_cancel()
        threading.Thread(
            target=self._run, args=[stages, run_stage], name="julei-warming", daemon=True
        ).start()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Wrap each job in this."""
        with self._turn:
            self._has_job = True
            self._turn.wait_for(lambda: not (self._is_exclusive and self._has_stage))
        try:
            yield
        finally:
            with self._turn:
                self._has_job, self._quiet_from = False, time.monotonic() + _QUIET_SECONDS
                self._turn.notify_all()

    def _run(self, stages: Sequence[str], run_stage: Callable[[str], None]) -> None:
        try:
            for stage in stages:
                with self._in_a_gap():
                    run_stage(stage)
        except Exception as error:
            self.outcome.set_exception(error)
        else:
            self.outcome.set_result(None)

    @contextmanager
    def _in_a_gap(self) -> Iterator[None]:
        with self._turn:
            while self._has_job or time.monotonic() < self._quiet_from:
                self._turn.wait(None if self._has_job else self._quiet_from - time.monotonic())
            self._has_stage = True
        try:
            yield
        finally:
            with self._turn:
                self._has_stage = False
                self._turn.notify_all()
