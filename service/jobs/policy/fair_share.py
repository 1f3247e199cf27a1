"""The order of the waiting jobs: by their owners' priority, then oldest first, with small jobs ahead.

Each user has a queue for each kind of device and size of job, and only the head of a queue competes. So the
cost of a decision grows with the number of users, and not with the number of jobs.
"""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import filterfalse
from operator import attrgetter
from typing import Generic, TypeVar

from service.jobs.policy.sizes import Size

Priority = Callable[[str], float]

# Once its turn has come, a longer job lets this many small ones go ahead, on each kind of device.
MAX_OVERTAKES = 20
# How many blocked jobs at the head of a queue may be skipped.
_LOOKAHEAD = 8
_serial = attrgetter("serial")


@dataclass(eq=False, kw_only=True)
class ResourceRequest:
    """What the policy knows of a job."""

    serial: int  # in order of submission
    owner_id: str
    kind: str  # of device
    size: Size
    memory: int  # for each of its workers
    n_workers: int = 1
    data_key: str = ""  # A worker that holds these rows is preferred,
    avoids: str | None = None  # and this one is the last resort.
    overtakes: Counter[str] = field(default_factory=Counter)  # small jobs that went ahead, by kind


R = TypeVar("R", bound=ResourceRequest)


class FairShareQueue(Generic[R]):
    def __init__(self) -> None:
        self._queues: dict[tuple[str, str, Size], list[R]] = {}
        self._due: dict[str, R] = {}  # by kind, the longer job whose turn it was at the last `heads`

    def __bool__(self) -> bool:
        return bool(self._queues)

    def add(self, request: R) -> None:
        """A job that comes back for another attempt keeps its position."""
        insort(self._queues.setdefault(_queue_key(request), []), request, key=_serial)

    def discard(self, request: R) -> None:
        queue = self._queues.get(_queue_key(request), [])
        index = bisect_left(queue, request.serial, key=_serial)
        if queue[index : index + 1] == [request]:
            del queue[index]
            if not queue:
                del self._queues[_queue_key(request)]

    def take(self, request: R) -> None:
        """Remove a job that is starting."""
        self.discard(request)
        if request.size == "small":
            for longer in self._due.values():
                longer.overtakes[request.kind] += 1

    def has_waiting(self, kind: str, size: Size) -> bool:
        return any(key[1:] == (kind, size) for key in self._queues)

    def heads(
        self,
        priority: Priority,
        is_blocked: Callable[[R], bool],
        lacks_memory: Callable[[R], bool] = lambda job: False,
    ) -> list[R]:
        """The jobs that compete for the next start, in order.

        A blocked job is skipped. A short job that lacks memory competes, and so does the one behind it.
        """
        found = []
        for queue in self._queues.values():
            for job in filterfalse(is_blocked, queue[:_LOOKAHEAD]):
                found.append(job)
                if job.size == "large" or not lacks_memory(job):
                    break
        ranked = sorted(found, key=lambda job: (priority(job.owner_id), job.serial))
        self._due = {job.kind: job for job in reversed(ranked) if job.size != "small"}
        order: list[R] = []
        for job in ranked:
            index = len(order)
            while job.size == "small" and index and _may_overtake(order[index - 1], job):
                index -= 1
            order.insert(index, job)
        return order

    def position(self, request: R, priority: Priority) -> int:
        """From 1, among the jobs that wait for the same thing, supposing that users take turns."""
        n_waiting: Counter[str] = Counter()
        n_own_ahead = 0
        for (owner, kind, size), queue in self._queues.items():
            if kind == request.kind and (size == "small") == (request.size == "small"):
                if owner == request.owner_id:
                    n_own_ahead += bisect_left(queue, request.serial, key=_serial)
                else:
                    n_waiting[owner] += len(queue)
        own = priority(request.owner_id), self._oldest(request.owner_id, request)
        return (
            1
            + n_own_ahead
            + sum(
                min(count, n_own_ahead + ((priority(owner), self._oldest(owner, request)) < own))
                for owner, count in n_waiting.items()
            )
        )

    def _oldest(self, owner: str, like: R) -> int:
        sizes: tuple[Size, ...] = ("small",) if like.size == "small" else ("medium", "large")
        queues = (self._queues.get((owner, like.kind, size)) for size in sizes)
        return min((queue[0].serial for queue in queues if queue), default=like.serial)


def _may_overtake(ahead: ResourceRequest, small: ResourceRequest) -> bool:
    if ahead.size == "small":
        return ahead.kind != small.kind
    return ahead.overtakes[small.kind] < MAX_OVERTAKES


def _queue_key(request: ResourceRequest) -> tuple[str, str, Size]:
    return request.owner_id, request.kind, request.size
