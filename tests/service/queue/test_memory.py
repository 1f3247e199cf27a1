"""The reservations of parsing, drawing and exports."""

import asyncio
from types import SimpleNamespace

import pytest

from service.core.problems import ServiceError
from service.jobs import memory as module
from service.jobs.memory import MemoryManager

GB = 10**9


@pytest.fixture
def memory():
    return MemoryManager(16 * GB, SimpleNamespace(host="here", workers=[]), on_release=lambda: None)


def test_reservations_take_turns_and_small_ones_pass(memory):
    held, seen = [], []

    async def work(n_bytes):
        async with memory.reserved(n_bytes):
            held.append(n_bytes)
            seen.append(sorted(held))
            for _ in range(5):
                await asyncio.sleep(0)
            held.remove(n_bytes)

    async def together():
        await asyncio.gather(*map(work, (10 * GB, 9 * GB, 99 * GB, 1000)))

    asyncio.run(together())
    assert seen == [[10 * GB], [1000, 10 * GB], [9 * GB], [99 * GB]]
    assert memory.hosts()["here"].available(is_small=True) == 16 * GB


def test_a_reservation_keeps_jobs_out_while_it_waits_and_then_gives_up(memory, monkeypatch):
    monkeypatch.setattr(module, "_TIMEOUT_SECONDS", 0.01)

    async def wait():
        waiting = asyncio.create_task(memory.reserved(10 * GB).__aenter__())
        await asyncio.sleep(0)
        host = memory.hosts_for_jobs()["here"]
        assert (host.available(is_small=False), host.available(is_small=True)) == (0, host.headroom)
        await waiting

    with memory.held("here", 10 * GB, is_short_term=False), pytest.raises(ServiceError, match="memory_busy"):
        asyncio.run(wait())
    assert memory.hosts_for_jobs()["here"].available(is_small=False) == 16 * GB
