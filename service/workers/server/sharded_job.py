"""The server's side: start a job's shards together, and end them together."""

import asyncio
from dataclasses import replace

from service.workers.common.messages import Attempt, Ending, Lost, ShardAttempt, Stopped
from service.workers.server.worker_handle import Process, Worker


async def run_sharded(
    places: list[tuple[Worker, Process]], attempt: Attempt, is_over: asyncio.Event
) -> Ending:
    """Run an attempt on these claimed workers. It returns once all of them are free, or gone."""
    if len(places) == 1:
        return await places[0][0].run(places[0][1], attempt, is_over)
    # The leader calls the others, and nobody on another host could call one that listens on loopback.
    places = sorted(places, key=lambda place: ("://127." not in place[1].address, place[0].name))
    addresses, stop = tuple(process.address for _, process in places), asyncio.Event()

    async def run_shard(place: int) -> Ending:
        shard = ShardAttempt(**vars(attempt), place=place, addresses=addresses, leader_key=attempt.key)
        if place:  # Under keys of their own, the followers' progress is not taken for the job's.
            shard = replace(shard, key=f"{attempt.key}/{place}")
        ending = await places[place][0].run(places[place][1], shard, stop)
        if place == 0 or not isinstance(ending, Stopped):
            stop.set()
        return ending

    passing_on = asyncio.create_task(is_over.wait())
    passing_on.add_done_callback(lambda _: stop.set())
    try:
        endings = await asyncio.gather(*map(run_shard, range(len(places))))
    finally:
        passing_on.cancel()
    # The leader's result, or else the cause for which the other shards were stopped.
    unexplained = Stopped() if is_over.is_set() else Lost("one of its workers died, or could not be reached")
    return next((ending for ending in endings if not isinstance(ending, Stopped)), unexplained)
