"""The workers and the side lanes: how the policy sees them, and running one attempt on them."""

from collections.abc import Coroutine, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Literal

from service.jobs.memory import Memory
from service.jobs.policy.lines import Size
from service.jobs.policy.placement import Slot
from service.jobs.side_lane import SideLane
from service.jobs.ticket import Ticket
from service.workers.common.messages import Attempt, Ending
from service.workers.server.cluster import Cluster
from service.workers.server.sharded_job import run_sharded
from service.workers.server.worker_handle import Worker


class Fleet:
    def __init__(self, cluster: Cluster, memory: Memory) -> None:
        self._cluster, self._memory = cluster, memory
        self._lanes: dict[Size, SideLane] = {"small": SideLane(), "medium": SideLane()}
        self._occupants: dict[Worker | SideLane, Ticket] = {}
        self._behind: dict[Slot, Worker | SideLane] = {}  # the slots that were last handed out

    def slots(self) -> list[Slot]:
        self._behind = {
            Slot(worker.name, worker.kind, worker.host, self._state(worker), cached=worker.cached): worker
            for worker in self._cluster.workers
            if worker.state != "broken"
        }
        for size in self._open_lanes():
            lane = self._lanes[size]
            self._behind[Slot(f"lane:{size}", "cpu", self._cluster.host, self._state(lane), size)] = lane
        return list(self._behind)

    def claim(self, ticket: Ticket, slots: Sequence[Slot], attempt: Attempt) -> Coroutine[None, None, Ending]:
        """Take all of a job's slots and memory at once. The result runs the attempt, and gives them back."""
        claims, places, lane = ExitStack(), [], None
        for slot in slots:
            runner = self._behind[slot]
            self._occupants[runner] = ticket
            claims.callback(self._occupants.pop, runner)
            claims.enter_context(self._memory.held(slot.host, ticket.memory, is_brief=ticket.size != "large"))
            if isinstance(runner, SideLane):
                lane = runner
            else:
                runner.cached.pop(ticket.data_key, None)  # The job's own estimate covers these rows.
                places.append((runner, runner.claim()))
        ticket.places = [slot.name for slot in slots]
        ticket.device = places[0][0].device if places else "cpu"

        async def run() -> Ending:
            with claims:
                for host in {slot.host for slot in slots}:
                    await self._memory.evict_for(host, [worker for worker, _ in places], ticket.data_key)
                if lane:
                    return await lane.run(attempt, ticket.stop, partial(ticket.report, "running"))
                return await run_sharded(places, attempt, ticket.stop)

        return run()

    def lane_to_warm(self) -> SideLane | None:
        """The small jobs' lane, if it is cold and every CPU worker has a long job."""
        tickets = [self._occupants.get(worker) for worker in self._cluster.of_kind("cpu")]
        is_needed = bool(tickets) and all(ticket and ticket.size == "large" for ticket in tickets)
        return lane if is_needed and not (lane := self._lanes["small"]).is_warm else None

    def close(self) -> None:
        for lane in self._lanes.values():
            lane.close()

    def _open_lanes(self) -> list[Size]:
        """A worker has more threads and a cache, so a medium job does better to wait out another."""
        running = {
            ticket.size
            for runner, ticket in self._occupants.items()
            if isinstance(runner, Worker) and runner.kind == "cpu"
        }
        return ["small", "medium"] if "large" in running else ["small"] if running else []

    def _state(self, runner: Worker | SideLane) -> Literal["idle", "brief", "lasting"]:
        if ticket := self._occupants.get(runner):
            return "lasting" if ticket.size == "large" else "brief"
        return "idle" if isinstance(runner, SideLane) or runner.state == "idle" else "lasting"
