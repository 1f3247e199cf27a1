"""The server's side: start a job's shards together, and end them together."""

import asyncio
from dataclasses import replace

from service.workers.common.messages import Attempt, AttemptOutcome, Lost, ShardAttempt, Stopped
from service.workers.server.worker_handle import WorkerHandle, WorkerProcess


async def run_sharded(
    workers: list[tuple[WorkerHandle, WorkerProcess]], attempt: Attempt, is_over: asyncio.Event
) -> AttemptOutcome:
    """Run an attempt on these claimed workers. It returns once all of them are free, or gone."""
    if len(workers) == 1:
        return await workers[0][0].run(workers[0][1], attempt, is_over)
    # A worker that listens on loopback must lead, as other hosts could not call it.
    workers = sorted(workers, key=lambda pair: ("://127." not in pair[1].address, pair[0].name))
    addresses, stop = tuple(process.address for _, process in workers), asyncio.Event()

    async def run_shard(rank: int) -> AttemptOutcome:
        shard = ShardAttempt(**vars(attempt), rank=rank, addresses=addresses, leader_key=attempt.key)
        if rank:  # Only the leader's progress is the job's, so the followers get other keys.
            shard = replace(shard, key=f"{attempt.key}/{rank}")
        outcome = await workers[rank][0].run(workers[rank][1], shard, stop)
        if rank == 0 or not isinstance(outcome, Stopped):
            stop.set()
        return outcome

    forward_stop = asyncio.create_task(is_over.wait())
    forward_stop.add_done_callback(lambda _: stop.set())
    try:
        outcomes = await asyncio.gather(*map(run_shard, range(len(workers))))
    finally:
        forward_stop.cancel()
    # The leader's result, or else the cause for which the other shards were stopped.
    unexplained = Stopped() if is_over.is_set() else Lost("one of its workers died, or could not be reached")
    return next((outcome for outcome in outcomes if not isinstance(outcome, Stopped)), unexplained)
