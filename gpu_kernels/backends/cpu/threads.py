"""Spreads a loop over threads.

Plain threads around GIL-free kernels compile far faster than Numba's `prange`, need no OpenMP, may be
used by two callers at once, and can stop between tasks when a job is cancelled. An executor's futures
would cost as much as a short loop does, so the helpers wait on a bare queue.
"""

import weakref
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue
from threading import Lock, Thread, local
from typing import Generic, TypeAlias, TypeVar

Task: TypeAlias = Callable[[int, int], None]  # Does the items start:stop.
Value = TypeVar("Value")
_Requests: TypeAlias = SimpleQueue[Callable[[], None] | None]

# Waking a thread takes about 50 µs, and a cancel waits for the tasks in hand.
_SHORTEST_TASK_NS = 100_000
_LONGEST_TASK_NS = 50_000_000
_TASKS_PER_THREAD = 6


class PerThread(local, Generic[Value]):
    """Each thread sees a `value` of its own, made when it first asks: scratch that outlasts a task."""

    def __init__(self, make: Callable[[], Value]) -> None:
        self.value = make()


class Threads:
    def __init__(self, count: int) -> None:
        self.count = count
        self._requests: _Requests = SimpleQueue()
        self._n_helpers = 0

    def run(
        self, task: Task, n_items: int, item_ns: float, report: Callable[[float], None] | None = None
    ) -> None:
        """Cover `range(n_items)` with calls of `task`. No result may depend on how it is cut.

        `item_ns` is a rough time for one item. `report` gets the fraction done, on the calling thread.
        """
        if n_items > 0 and (n_items - 1) * item_ns <= _SHORTEST_TASK_NS:
            if report:
                report(0.0)
            task(0, n_items)  # On small data the queue would cost more than the task.
            return
        # Only this queue holds the task, or a helper that never started would keep its arrays alive.
        pending = deque((task, start, stop) for start, stop in self._cut(n_items, item_ns))
        errors: list[BaseException] = []

        def work(report: Callable[[float], None] | None = None) -> None:
            while True:
                try:
                    run_items, start, stop = pending.popleft()
                except IndexError:
                    return
                if report:
                    report(start / n_items)
                run_items(start, stop)

        def assist() -> None:
            with (busy := Lock()):
                assistants.append(busy)
                try:
                    work()
                except BaseException as error:
                    pending.clear()
                    errors.append(error)

        assistants: deque[Lock] = deque()
        self._request(assist, min(self.count, len(pending)) - 1)
        try:
            work(report)
        finally:
            pending.clear()
            while assistants:  # One that comes later will find nothing to do.
                assistants.pop().acquire()
        if errors:
            raise errors.pop()

    def _cut(self, n_items: int, item_ns: float) -> list[tuple[int, int]]:
        """The last tasks get shorter, so that the threads finish together."""
        usual_ns = min(n_items * item_ns / (self.count * _TASKS_PER_THREAD), _LONGEST_TASK_NS)
        cuts, start = [], 0
        while start < n_items:
            task_ns = max(min(usual_ns, (n_items - start) * item_ns / (2 * self.count)), _SHORTEST_TASK_NS)
            stop = min(start + int(task_ns / item_ns) + 1, n_items)
            cuts.append((start, stop))
            start = stop
        return cuts

    def _request(self, job: Callable[[], None], n_helpers: int) -> None:
        while self._n_helpers < n_helpers:
            self._n_helpers += 1
            Thread(target=_serve, args=(self._requests,), name="julei-cpu", daemon=True).start()
            weakref.finalize(self, self._requests.put, None)
        for _ in range(n_helpers):
            self._requests.put(job)


def _serve(requests: _Requests) -> None:
    while job := requests.get():
        job()
        del job  # Through an error's traceback it may hold arrays.
