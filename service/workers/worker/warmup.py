"""The later stages of the self-test, run in the gaps between a worker's jobs.

Compiling holds one lock for the whole process, and a GPU backend serves one caller at a time. So no stage
starts while a job is there, except those that the job asks to have passed first.
"""

import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager

# Jobs come in bursts, and a stage that started in every gap would delay each of them.
_IDLE_SECONDS = 0.5
THREAD_NAME = "julei-warmup"


class Warmup:
    """With `is_exclusive`, a job waits for the running stage. Otherwise it runs beside it."""

    def __init__(self, *, is_exclusive: bool = False) -> None:
        self.outcome: Future[None] = Future()  # set once every stage has run, or one has failed
        self._is_exclusive = is_exclusive
        self._condition = threading.Condition()
        self._has_job = self._has_stage = False
        self._pending: list[str] = []
        self._needed: Collection[str] = ()  # by the job
        self._idle_from = time.monotonic() + _IDLE_SECONDS

    def start(
        self, stages: Sequence[str], run_stage: Callable[[str], None], wait: Callable[[], None] | None = None
    ) -> None:
        """The first stage begins once `wait` has returned."""
        self.outcome.set_running_or_notify_cancel()
        self._pending = list(stages)
        threading.Thread(target=self._run, args=[run_stage, wait], name=THREAD_NAME, daemon=True).start()

    @contextmanager
    def paused(self, needed: Collection[str] = ()) -> Iterator[None]:
        """Wrap each job in this. Once a stage has failed, no exclusive job starts: its process is ended."""
        with self._condition:
            self._has_job, self._needed = True, needed
            self._condition.notify_all()
            self._condition.wait_for(
                lambda: not (self._needed_stages() or (self._is_exclusive and self._has_stage))
            )
        try:
            yield
        finally:
            with self._condition:
                self._has_job, self._idle_from = False, time.monotonic() + _IDLE_SECONDS
                self._condition.notify_all()

    def _needed_stages(self) -> list[str]:
        return [stage for stage in self._pending if stage in self._needed]

    def _run(self, run_stage: Callable[[str], None], wait: Callable[[], None] | None) -> None:
        try:
            if wait:
                wait()
            while self._pending:
                stage = self._next_stage()
                run_stage(stage)
                with self._condition:
                    self._pending.remove(stage)
                    self._has_stage = False
                    self._condition.notify_all()
        except Exception as error:
            self.outcome.set_exception(error)
        else:
            self.outcome.set_result(None)

    def _next_stage(self) -> str:
        """Wait for a job to need a stage, or for a gap."""
        with self._condition:
            while not self._needed_stages() and (self._has_job or time.monotonic() < self._idle_from):
                self._condition.wait(None if self._has_job else self._idle_from - time.monotonic())
            self._has_stage = True
            return (self._needed_stages() or self._pending)[0]
