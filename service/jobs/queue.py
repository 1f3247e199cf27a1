"""The unfinished jobs: the order of those that wait, and what each is told about its wait."""

import time
from collections import Counter
from collections.abc import Callable, Set
from functools import cache, partial

from service.core.problems import counted, in_bytes
from service.jobs.fleet import Fleet
from service.jobs.memory import Memory
from service.jobs.policy.lines import Lines, Standing
from service.jobs.policy.placement import Decision, Obstacle, could_ever_start, decide
from service.jobs.policy.usage import Usage
from service.jobs.schemas import Waiting, Why
from service.jobs.ticket import Ticket
from service.workers.server.cluster import Cluster


class Queue:
    def __init__(
        self, cluster: Cluster, fleet: Fleet, memory: Memory, disk_can_hold: Callable[[int], bool]
    ) -> None:
        self.tickets: dict[str, Ticket] = {}  # in order of submission
        self.usage = Usage({})
        self.is_stopping = False
        self._cluster, self._fleet, self._memory, self._disk_can_hold = cluster, fleet, memory, disk_can_hold
        self._lines: Lines[Ticket] = Lines()
        # What the last decision found, for the jobs at the fronts of the lines.
        self._set_aside: dict[Ticket, Why] = {}
        self._obstacles: dict[Ticket, Obstacle] = {}

    def line_up(self, ticket: Ticket) -> None:
        self.tickets[ticket.id] = ticket
        self._lines.add(ticket)
        ticket.report("queued", "queued")

    def withdraw(self, ticket: Ticket) -> None:
        """It no longer waits, though its record is not final yet."""
        self._lines.discard(ticket)

    def drop(self, ticket: Ticket) -> None:
        self.withdraw(ticket)
        self.tickets.pop(ticket.id, None)
        ticket.close()

    def take_next(self) -> Decision[Ticket]:
        self._set_aside, self._obstacles = {}, {}
        if not self._lines or self.is_stopping:
            return Decision()
        slots, hosts = self._fleet.slots(), self._memory.hosts_for_jobs()

        def is_set_aside(ticket: Ticket) -> bool:
            """Waiting for something that no other job's end will bring, it must hold up nobody."""
            if ticket.resting:
                self._set_aside[ticket] = ticket.resting
            elif not could_ever_start(ticket, slots, hosts):
                self._set_aside[ticket] = "no_worker", _missing_workers(ticket, self._cluster)
            elif not self._disk_can_hold(ticket.disk):
                message = f"The disk has no room for its result of up to {in_bytes(ticket.disk)}."
                self._set_aside[ticket] = "disk", f"{message} Deleting datasets or jobs makes room."
            return ticket in self._set_aside

        decision = decide(self._lines.fronts(self._standing(), is_set_aside), slots, hosts)
        self._obstacles = decision.obstacles
        if decision.start:
            self._lines.take(decision.start)
        return decision

    def waiting(self, ticket: Ticket) -> Waiting | None:
        if ticket.state != "queued":
            return None
        position = self._lines.position(ticket, self._standing())
        reason, message = self._why(ticket, position)
        if ticket.kind == "gpu" and ticket.size != "large" and reason in ("turn", "workers_busy"):
            message += ' It is short, so with "device": "cpu" it would not wait for a long job.'
        return Waiting(position=position, reason=reason, message=message)

    def readers(self, record_ids: Set[str], owner_id: str | None = None) -> list[str]:
        """The ids of the jobs that name any of these records: one user's, or everyone's."""
        return [
            ticket.id
            for ticket in self.tickets.values()
            if owner_id in (None, ticket.owner_id) and not record_ids.isdisjoint(ticket.references)
        ]

    def wants_a_gpu(self) -> bool:
        """Whether a job waits while none is in service."""
        return not self._cluster.of_kind("gpu") and any(t.kind == "gpu" for t in self.tickets.values())

    def counts(self, owner_id: str | None = None) -> dict[str, int]:
        states = Counter(t.state for t in self.tickets.values() if owner_id in (None, t.owner_id))
        return {"queued": states["queued"], "running": states["running"]}

    def _standing(self) -> Standing:
        return cache(partial(self.usage.standing, now=time.time()))

    def _why(self, ticket: Ticket, position: int) -> Why:
        kind, workers = ticket.kind.upper(), self._cluster.of_kind(ticket.kind)
        if self.is_stopping:
            return "stopping", "The server is stopping. The job will run when it is back."
        if ticket in self._set_aside:
            return self._set_aside[ticket]
        if not workers:
            return "no_worker", _missing_workers(ticket, self._cluster)
        if not any(worker.state in ("idle", "busy") for worker in workers):
            problem = next((worker.problem for worker in workers if worker.problem), None)
            return ("device", problem) if problem else ("starting", f"The {kind} worker is starting.")
        if self._obstacles.get(ticket) == "memory":
            return "memory", f"It needs {in_bytes(ticket.memory)} of memory, and waits for that to be free."
        if position > 1:
            ahead = f"It is behind {counted(position - 1, 'job')}."
            return "turn", f"{ahead} Whoever has used the least device time lately goes first."
        if ticket.n_workers > 1:
            return "workers_busy", f"It waits for {ticket.n_workers} {kind} workers to be free at once."
        if any(worker.state == "idle" for worker in workers):
            return "turn", "An earlier job waits for memory or for more workers, and goes first."
        return "workers_busy", f"It is next, when a {kind} worker is free."


def _missing_workers(ticket: Ticket, cluster: Cluster) -> str:
    if ticket.kind == "gpu" and not cluster.of_kind("gpu"):
        return (
            "No GPU is in service, and it waits for one. GET /v1/system says more. To go without, cancel it "
            'and run it with "device": "cpu".'
        )
    needed = counted(ticket.n_workers, f"{ticket.kind.upper()} worker")
    return (
        f"It needs {needed} with room for {in_bytes(ticket.memory)}, and too few are in service. "
        "GET /v1/system lists them, and `julei worker` adds one."
    )
