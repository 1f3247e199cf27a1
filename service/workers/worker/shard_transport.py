"""Calls from a job's leader to its other shards. They go directly, over the cluster's TLS connections."""

import asyncio
import logging
import pickle
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from distributed import get_worker

from gpu_kernels import InputError
from gpu_kernels.sharded import ShardTransport
from service.workers.common import preload
from service.workers.common.dask_internals import run_on_peer
from service.workers.common.messages import ShardAttempt
from service.workers.worker.shard_loading import WorkerShard

log = logging.getLogger(__name__)
T = TypeVar("T")

_END = b""  # As a request it ends the job, and as a reply it says that the shard has ended.
_POLL_SECONDS = 0.05
# When a shard dies, the server stops the others. If it has not by then, only the link between them is down.
_SECONDS_TO_BE_STOPPED = 3.0

# On a follower, by the leader's key. A request may arrive before the task that serves it has begun.
_inboxes: dict[str, SimpleQueue[tuple[bytes, Future[bytes]]]] = defaultdict(SimpleQueue)


class ShardLost(BaseException):
    """Not an `Exception`, or a score that fails with it would merely be left out of the result."""


@contextmanager
def leading(attempt: ShardAttempt, own: WorkerShard) -> Iterator[ShardTransport]:
    """On a failure it is the server that stops the followers."""
    transport = _DaskTransport(attempt, own)
    yield transport
    transport.finish()


def follow(attempt: ShardAttempt, own: WorkerShard) -> None:
    """Answer the leader until it has finished."""
    for key in set(_inboxes) - {attempt.leader_key}:  # Late requests of earlier attempts.
        _close_inbox(key)
    inbox, is_finished = _inboxes[attempt.leader_key], False
    try:
        while not is_finished:
            own.check_cancelled()
            with suppress(Empty):
                message, reply = inbox.get(timeout=_POLL_SECONDS)
                answer, is_finished = _END, message == _END
                try:
                    answer = answer if is_finished else _answer(message, own)
                finally:
                    reply.set_result(answer)
    finally:
        _close_inbox(attempt.leader_key)


class _DaskTransport(ShardTransport):
    def __init__(self, attempt: ShardAttempt, own: WorkerShard) -> None:
        super().__init__(len(attempt.addresses))
        self._attempt, self._own, self._worker = attempt, own, get_worker()

    def ask_each(self, question: Callable[..., T], arguments: Sequence[tuple[Any, ...]]) -> list[T]:
        replies = self._send(
            [pickle.dumps((question, own), pickle.HIGHEST_PROTOCOL) for own in arguments[1:]]
        )
        answers = [question(self._own, *arguments[0])]
        while replies:
            if isinstance(answer := self._receive(replies.pop(0)), InputError):
                raise answer
            answers.append(answer)
        return answers

    def finish(self) -> None:
        wait(self._send([_END] * (self.size - 1)), _POLL_SECONDS)

    def _send(self, messages: list[bytes]) -> list[Future[Any]]:
        calls = (
            run_on_peer(self._worker, address, _deliver, self._attempt.leader_key, message)
            for address, message in zip(self._attempt.addresses[1:], messages, strict=True)
        )
        return [asyncio.run_coroutine_threadsafe(call, preload.event_loop) for call in calls]

    def _receive(self, reply: Future[Any]) -> Any:
        while not wait([reply], _POLL_SECONDS).done:
            self._own.check_cancelled()
        if not reply.exception() and (answer := reply.result()):
            return pickle.loads(answer)
        for _ in range(round(_SECONDS_TO_BE_STOPPED / _POLL_SECONDS)):
            self._own.check_cancelled()
            time.sleep(_POLL_SECONDS)
        log.warning("A shard of %s did not reply: %r", self._attempt.key, reply.exception() or "it has ended")
        raise ShardLost


async def _deliver(key: str, message: bytes) -> bytes:
    """Runs on a follower's event loop, and hands the message to its job's thread."""
    _inboxes[key].put((message, reply := Future[bytes]()))
    return await asyncio.wrap_future(reply)


def _answer(message: bytes, own: WorkerShard) -> bytes:
    question, arguments = pickle.loads(message)
    try:
        answer = question(own, *arguments)
    except InputError as error:  # The leader reports the one that an unsharded job would meet first.
        answer = error
    return pickle.dumps(answer, pickle.HIGHEST_PROTOCOL)


def _close_inbox(key: str) -> None:
    inbox = _inboxes.pop(key)
    while not inbox.empty():
        inbox.get()[1].set_result(_END)
