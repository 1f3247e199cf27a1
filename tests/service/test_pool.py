import asyncio
import os
import subprocess
import sys
from pathlib import Path

from service.core.fair_semaphore import FairSemaphore, current_user

ENV = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}

# The helper sends half of a long result, as if it were killed while sending.
SCRIPT = """
import asyncio, gc, multiprocessing.queues, os, pathlib, sys, time
from service.core.pool import Pool

def send_half(mark):
    (results,) = (item for item in gc.get_objects() if type(item) is multiprocessing.queues.SimpleQueue)
    os.write(results._writer.fileno(), (1 << 20).to_bytes(4) + bytes(1 << 19))
    mark.touch()
    time.sleep(600)

async def main(mark):
    pool = Pool(1)
    call = asyncio.create_task(pool.run(send_half, mark))
    while not mark.exists():
        assert not call.done(), call
        await asyncio.sleep(0.02)
    call.cancel()
    pool.close()

if __name__ == "__main__":
    asyncio.run(main(pathlib.Path(sys.argv[1])))
"""


def test_a_helper_killed_while_it_answers_does_not_keep_the_server_from_exiting(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    subprocess.run([sys.executable, script, tmp_path / "mark"], check=True, timeout=120, env=ENV)


def test_one_users_backlog_keeps_no_other_user_from_a_helper():
    turns, serving = FairSemaphore(2), []

    async def request(user):
        current_user.set(user)
        async with turns.acquired():
            serving.append(user)
            await asyncio.Event().wait()

    async def after_cancelling(*requests):
        for task in requests:
            task.cancel()
        for _ in range(3):
            await asyncio.sleep(0)
        return serving.copy()

    async def play():
        users = ["owner"] * 4 + ["stranger", "user1"]
        tasks = [asyncio.create_task(request(user)) for user in users]
        assert await after_cancelling() == ["owner", "owner", "stranger"]
        assert (await after_cancelling(tasks[0], tasks[2]))[3:] == ["user1"]  # One is running, one waiting.
        assert (await after_cancelling(tasks[4]))[4:] == []
        assert (await after_cancelling(tasks[5]))[4:] == ["owner"]

    asyncio.run(play())
