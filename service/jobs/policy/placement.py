"""Which of the competing jobs starts, and on which workers.

A job that cannot start reserves workers and memory against the large jobs behind it, so that big and sharded
jobs do not starve. Shorter jobs backfill what is reserved, until they alone keep that job from starting.
"""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, Literal

from service.jobs.policy.fair_share import R, ResourceRequest
from service.jobs.policy.sizes import Size

Bottleneck = Literal["workers", "memory"]

SMALL_JOB_BYTES = 256 << 20


@dataclass(frozen=True, eq=False)
class Slot:
    """A worker, or a side lane."""

    name: str
    kind: str
    host: str
    state: Literal["idle", "short_term", "long_term"]  # A small or medium job is short-term.
    lane: Size | None = None
    cached: Container[str] = ()


@dataclass(frozen=True)
class HostMemory:
    """Bytes of one machine's memory."""

    budget: int
    long_term: int = 0  # held by large jobs and their workers' caches
    short_term: int = 0

    @property
    def reserved(self) -> int:
        return self.long_term + self.short_term

    @property
    def headroom(self) -> int:
        return min(SMALL_JOB_BYTES, self.budget // 16)

    def available(self, *, is_small: bool) -> int:
        """The headroom is for small work, or for a job that has the host to itself."""
        free = self.budget - self.reserved
        return free if is_small or free == self.budget else free - self.headroom


@dataclass
class Decision(Generic[R]):
    start: R | None = None
    slots: list[Slot] = field(default_factory=list)
    bottlenecks: dict[R, Bottleneck] = field(default_factory=dict)  # of the jobs that were passed over


def decide(heads: Iterable[R], slots: Sequence[Slot], hosts: Mapping[str, HostMemory]) -> Decision[R]:
    decision: Decision[R] = Decision()
    # Slots, and the names of hosts.
    reserved_from_large: set[Slot | str] = set()
    reserved_from_all: set[Slot | str] = set()
    long_term_only = {name: HostMemory(host.budget, host.long_term) for name, host in hosts.items()}
    empty = _unused(hosts)
    for job in heads:
        held = reserved_from_large if job.size == "large" else reserved_from_all
        usable = [slot for slot in slots if slot not in held and _suits(slot, job)]
        idle = [slot for slot in usable if slot.state == "idle"]
        if chosen := _allocate(job, [slot for slot in idle if slot.host not in held], hosts):
            decision.start, decision.slots = job, chosen
            break

        decision.bottlenecks[job] = "memory" if _allocate(job, idle, empty) else "workers"
        soon_free = [slot for slot in usable if slot.state != "long_term"]
        if not (allocated := _allocate(job, soon_free, empty)):
            reserved_from_large.update(slot for slot in soon_free if job.memory <= hosts[slot.host].budget)
            continue
        short_hosts = [] if _allocate(job, allocated, hosts) else [slot.host for slot in allocated]
        reserved_from_large.update(allocated, short_hosts)
        if job.size != "small" and _allocate(job, allocated, long_term_only):
            reserved_from_all.update(allocated, short_hosts)
    return decision


def could_ever_start(job: ResourceRequest, slots: Sequence[Slot], hosts: Mapping[str, HostMemory]) -> bool:
    workers = [slot for slot in slots if slot.kind == job.kind and not slot.lane]
    return bool(_allocate(job, workers, _unused(hosts)))


def lacks_memory(job: ResourceRequest, hosts: Mapping[str, HostMemory]) -> bool:
    """Whether some host could not take it until a large job ends."""
    beside_large = (HostMemory(host.budget, host.long_term) for host in hosts.values())
    return any(job.memory > host.available(is_small=job.size == "small") for host in beside_large)


def _unused(hosts: Mapping[str, HostMemory]) -> dict[str, HostMemory]:
    return {name: HostMemory(host.budget) for name, host in hosts.items()}


def _suits(slot: Slot, job: ResourceRequest) -> bool:
    fits_lane = slot.lane == job.size and job.n_workers == 1
    return slot.kind == job.kind and (slot.lane is None or fits_lane)


def _allocate(job: ResourceRequest, slots: Sequence[Slot], hosts: Mapping[str, HostMemory]) -> list[Slot]:
    """All the slots that a job needs, or none."""
    free: dict[str, int] = {}
    chosen = []
    for slot in sorted(slots, key=_preference_of(job)):
        room = free.setdefault(slot.host, hosts[slot.host].available(is_small=job.size == "small"))
        if job.memory <= room:
            free[slot.host] -= job.memory
            chosen.append(slot)
            if len(chosen) == job.n_workers:
                return chosen
    return []


def _preference_of(job: ResourceRequest) -> Callable[[Slot], tuple[bool, ...]]:
    return lambda slot: (bool(slot.lane), slot.name == job.avoids, job.data_key not in slot.cached)
