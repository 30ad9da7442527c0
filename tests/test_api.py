"""`Memory.step`, threads and forks."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import wait_until

from agentmem import BadInput, NeedsDecision


@pytest.fixture
def calls():
    return []


def raising(error):
    def function():
        raise error

    return function


def test_a_step_gives_the_same_json_on_the_first_call_and_on_a_replay(memory, calls):
    def work(x, *, scale):
        calls.append(x)
        return {1: (x * scale, None)}

    results = [memory.step("a", work, 2, scale=3) for _ in range(2)]
    assert (results, calls) == ([{"1": [6, None]}] * 2, [2])
    with pytest.raises(NeedsDecision, match="scale"):
        memory.step("a", work, 2, scale=4)
    assert memory.step("a", work, 2, scale=4, idempotent=True) == {"1": [8, None]}


def test_an_exception_fails_the_step_is_logged_and_is_not_replayed(memory):
    with pytest.raises(KeyError):
        memory.step("a", raising(KeyError("user")))
    assert [error["title"] for error in memory.errors(step="a")] == ["KeyError: 'user'"]
    assert memory.step("a", lambda: "fixed") == "fixed"


@pytest.mark.parametrize("error", [TimeoutError, KeyboardInterrupt, SystemExit])
def test_a_timeout_or_ctrl_c_leaves_it_interrupted(memory, error):
    with pytest.raises(error):
        memory.step("a", work := raising(error), retries=2)
    assert [step["status"] for step in memory.tree()] == ["interrupted"]
    with pytest.raises(NeedsDecision):
        memory.step("a", work)
    with pytest.raises(NeedsDecision):
        memory.step("a", work, check=raising(OSError))
    assert memory.step("a", work, check=lambda: {"id": 7}) == memory.step("a", work) == {"id": 7}


def test_a_killed_function_needs_a_decision(memory):
    program = "import os, agentmem; agentmem.Memory().step('a', lambda: os.kill(os.getpid(), 9))"
    assert subprocess.run([sys.executable, "-c", program]).returncode == -9
    with pytest.raises(NeedsDecision):
        memory.step("a", lambda: 0)
    memory.checkpoint("a", data="it happened")
    assert memory.show("a")["data"] == "it happened" and memory.done("a")


def test_what_is_not_json_is_refused_without_a_repeat(memory, calls):
    with pytest.raises(BadInput):
        memory.step("a", calls.append, object())
    with pytest.raises(BadInput, match="is done, but"):
        memory.step("a", lambda: calls.append(1) or object())
    with pytest.raises(NeedsDecision):
        memory.step("a", lambda: calls.append(1))
    assert calls == [1]


def test_a_function_that_has_not_begun_does_not_pass_for_done(memory):
    async def coroutine():
        pass

    for function in (lambda: coroutine(), lambda: (yield)):
        with pytest.raises(BadInput, match=r"a step cannot|awaitable"):
            memory.step("a", function)
    assert not memory.done("a")


def test_threads_share_one_memory_and_each_step_runs_once(memory, calls):
    def item(n):
        calls.append(n)
        return memory.checkpoint("inner")["name"]

    with ThreadPoolExecutor(8) as pool:
        names = list(
            pool.map(lambda n: memory.step(f"i/{n // 4}", item, n // 4, wait=True), range(80))
        )
    assert sorted(calls) == list(range(20))
    assert names == [f"i/{n // 4}/inner" for n in range(80)]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_memory_can_be_used_on_both_sides_of_a_fork(memory):
    def count():
        for _ in range(25):
            memory.set("n", increment=True)

    memory.set("n", 0)
    workers = [multiprocessing.get_context("fork").Process(target=count) for _ in range(3)]
    for worker in workers:
        worker.start()
    count()
    for worker in workers:
        worker.join()
    assert memory.get("n") == 100


def test_state_md_catches_up_with_a_tight_loop(memory):
    for n in range(300):
        memory.checkpoint(f"step{n}")
    wait_until(Path(".agentmem/STATE.md").exists)
    wait_until(lambda: "300 steps done" in Path(".agentmem/STATE.md").read_text())
