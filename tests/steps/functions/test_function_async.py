"""Steps that are awaited."""

import asyncio
import functools
import subprocess
import sys
import threading

import pytest

from agentmem import BadInput, Memory, NeedsDecision
from agentmem.steps.functions import shared_driver


async def double(number: int) -> int:
    await asyncio.sleep(0)
    return number * 2


def statuses(memory):
    return {step["name"]: step["status"] for step in memory.tree()}


def test_steps_side_by_side_run_once_and_share_commits(memory, monkeypatch):
    calls, commits, write_together = [], [], shared_driver.write_together
    monkeypatch.setattr(
        shared_driver, "write_together", lambda writes: commits.append(1) or write_together(writes)
    )

    @memory.once("item/{number}", wait=True)
    async def item(number: int) -> bytes:
        calls.append(number)
        return bytes([number]) * 5000

    async def main():
        return await asyncio.gather(*(item(number % 64) for number in range(80)))

    for _ in range(2):
        assert asyncio.run(main()) == [bytes([number % 64]) * 5000 for number in range(80)]
    assert sorted(calls) == list(range(64))
    assert memory.resume()["done"] == 64
    assert len(commits) < 80


WORKER = """
import asyncio, os, random, resource, sys, agentmem
resource.setrlimit(resource.RLIMIT_NOFILE, (256, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
effects = os.open("effects", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
async def work(item):
    os.write(effects, b"%d\\n" % item)
async def main(memory):
    items = random.Random(sys.argv[1]).sample(range(400), 400)
    sessions = [memory.in_session(name) for name in "ab"]
    await asyncio.gather(*(sessions[n % 2].step(f"item/{n}", work, n, wait=True) for n in items))
with agentmem.Memory() as memory:
    asyncio.run(main(memory))
"""


def test_workers_that_race_for_more_steps_than_they_may_open_files_run_each_once(project):
    workers = [subprocess.Popen([sys.executable, "-c", WORKER, seed]) for seed in "12"]
    assert [worker.wait() for worker in workers] == [0, 0]
    assert sorted(map(int, (project / "effects").read_text().split())) == list(range(400))


def test_one_steps_refusal_does_not_touch_the_others_of_its_commit(memory):
    memory.checkpoint("a")
    archived = memory.in_session("old")
    archived.checkpoint("a")
    archived.finish()
    memory.compact(older_than=0, keep=0)

    async def main():
        steps = [memory.step(f"item/{number}", double, number) for number in range(4)]
        steps.insert(2, archived.step("b", double, 1))
        return await asyncio.gather(*steps, return_exceptions=True)

    results = asyncio.run(main())
    assert isinstance(results.pop(2), NeedsDecision)
    assert results == [0, 2, 4, 6]


def test_the_loop_goes_on_while_the_store_is_locked(memory):
    memory.checkpoint("first")
    locked, may_go = threading.Event(), threading.Event()

    def hold():
        with Memory() as other, other._project.ledger.write():
            other.checkpoint("held")
            locked.set()
            may_go.wait(30)

    async def main():
        step = asyncio.create_task(memory.step("a", double, 2))
        await asyncio.sleep(0.2)
        assert not step.done()
        may_go.set()
        return await step

    (holder := threading.Thread(target=hold)).start()
    locked.wait(30)
    assert asyncio.run(main()) == 4
    holder.join()


def test_a_cancelled_task_leaves_its_step_interrupted(memory):
    async def main():
        began = asyncio.Event()

        async def pay():
            began.set()
            await asyncio.sleep(30)

        task = asyncio.create_task(memory.step("pay", pay, retries=2, idempotent=True))
        await began.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert statuses(memory) == {"pay": "interrupted"}
        with pytest.raises(NeedsDecision):
            await memory.step("pay", pay)

    asyncio.run(main())


def test_a_cancellation_at_any_moment_leaves_a_true_record(memory):
    began, ended = set(), set()

    async def work(name):
        began.add(name)
        await asyncio.sleep(0.002)
        ended.add(name)

    async def cancel_after(number):
        task = asyncio.create_task(memory.step(str(number), work, str(number)))
        await asyncio.sleep(number / 3000)
        while task.cancel():  # again and again, as anyio does
            await asyncio.sleep(0.0005)

    async def main():
        for number in range(40):
            await cancel_after(number)

    memory.checkpoint("first")
    asyncio.run(main())
    recorded = statuses(memory)
    for name in map(str, range(40)):
        expected = "done" if name in ended else "interrupted" if name in began else "failed"
        assert recorded.get(name, "failed") == expected


def test_nesting_holds_across_tasks_and_threads(memory):
    async def outer():
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(memory.step("task", double, 1))
            tasks.create_task(asyncio.to_thread(memory.step, "thread", list))
        await asyncio.get_running_loop().run_in_executor(None, memory.step, "pool", list)

    async def main():
        await asyncio.gather(memory.step("a", outer), memory.step("b", outer))

    asyncio.run(main())
    inner = {f"{outer}/{name}" for outer in "ab" for name in ("task", "thread", "pool")}
    assert statuses(memory) == dict.fromkeys({"a", "b"} | inner, "done")


@pytest.mark.sqlite_only
def test_a_refusal_in_a_task_group_is_neither_retried_nor_an_error(memory):
    async def outer():
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(memory.step("/pay", double, 1))

    memory.checkpoint("pay", status="started")
    with pytest.raises(ExceptionGroup):
        asyncio.run(memory.step("outer", outer, retries=2))
    assert (len(memory.tree()), memory.errors()) == (2, [])


@pytest.mark.sqlite_only
def test_retries_checks_and_files_work_as_in_a_plain_step(memory, project):
    attempts = []

    async def build():
        attempts.append(1)
        if len(attempts) == 1:
            raise ValueError("not yet")
        (project / "out").write_text("built")

    async def found():
        return 7

    async def main():
        await memory.step("build", build, retries=1, retry_delay=0, output_file="out")
        assert await memory.step("a", double, 1, check=found) == 7
        assert await memory.step("b", double, 1, check=lambda: None) == 2
        (project / "out").unlink()
        with pytest.raises(NeedsDecision, match="out"):
            await memory.step("build", build, output_file="out")

    asyncio.run(main())
    assert len(attempts) == 2
    assert memory.errors()[0]["title"] == "ValueError: not yet"


@pytest.mark.sqlite_only
def test_a_decorated_coroutine_function_is_awaited_only_if_it_hands_the_coroutine_on(memory):
    handing_on = functools.wraps(double)(lambda number: double(number))
    running = functools.wraps(double)(lambda number: asyncio.run(double(number)))

    async def main():
        with pytest.raises(BadInput, match="pass the async function itself"):
            await memory.step("c", lambda: double(1))
        return await memory.step("a", handing_on, 1)

    assert [asyncio.run(main()), asyncio.run(main()), memory.step("b", running, 2)] == [2, 2, 4]
    assert not memory.done("c")
