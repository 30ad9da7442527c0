"""What makes a function's request, how `once` names it, and what `step` refuses."""

import asyncio
import functools
import os
import subprocess
import sys
import tempfile
import textwrap
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from pathlib import Path
from threading import Barrier, Thread
from unittest.mock import AsyncMock, Mock

import pytest
from conftest import ROOT

from agentmem import BadInput, NeedsDecision
from agentmem.steps.functions.arguments import describe

sqlite_only = pytest.mark.sqlite_only


def script(source, *arguments):
    Path("script.py").write_text(
        "import os, sys, agentmem\nmemory = agentmem.Memory()\n" + textwrap.dedent(source)
    )
    return subprocess.run([sys.executable, "script.py", *arguments], capture_output=True, text=True)


def send(*given, **named):
    return "sent"


def logged(function):
    return lambda: function()


def capturing(value):
    return lambda: send(value)


def targeting(args):
    return lambda: send(args.target)


def capturing_secret(api_key):
    return lambda: send(api_key)


@sqlite_only
@pytest.mark.parametrize(
    ("first", "second", "said"),
    [
        (send, list, "the function differs"),
        (functools.partial(send, "a"), functools.partial(send, "b"), "argument 1 of the partial"),
        (functools.partial(send, to=["a"]), functools.partial(send, to=["b"]), "argument to"),
        (functools.partial(send), functools.partial(send, to="b"), "the function differs"),
        (capturing("a"), capturing("b"), "the captured variable value differs"),
        (capturing(1), capturing("1"), "value differs"),
        (capturing(None), capturing(True), "value differs"),
        (capturing(("a", 1)), capturing(("a", 2)), "value differs"),
        (capturing(Path("/tmp/a.csv")), capturing(Path("/tmp/b.csv")), "value differs"),
        (*(lambda to=to: send(to) for to in "ab"), "to differs"),
        (logged(capturing("a")), logged(capturing("b")), "value of the function in function"),
        (*(targeting(Namespace(target=each)) for each in "ab"), "args.target differs"),
        (*(capturing(Namespace(hosts=[each])) for each in "ab"), "value.hosts differs"),
        (*(functools.partial(send, Namespace(to=each)) for each in "ab"), "argument 1"),
        ("a".upper, "b".upper, "the object of the method"),
    ],
)
def test_another_request_is_refused(memory, first, second, said):
    assert memory.step("mail", first) == memory.step("mail", first)
    with pytest.raises(NeedsDecision, match=said):
        memory.step("mail", second)


@sqlite_only
@pytest.mark.parametrize(
    ("first", "second"),
    [
        (lambda: 1, lambda: 2),
        (capturing(object()), capturing(object())),
        (capturing([1]), capturing([1, 2])),
        [targeting(Namespace(target="a", verbose=each)) for each in (True, False)],
        (capturing_secret("one"), capturing_secret("two")),
        (capturing("postgres://app:old-1@db/a"), capturing("postgres://app:new-2@db/a")),
        (capturing(f"{tempfile.mktemp()}/a"), capturing(f"{tempfile.mktemp()}/a")),
        (
            functools.partial(send, object(), token="a"),
            functools.partial(send, object(), token="b"),
        ),
    ],
)
def test_code_secrets_and_objects_do_not_count(memory, first, second):
    assert memory.step("mail", first) == memory.step("mail", second)


@sqlite_only
def test_a_counter_that_the_function_moves_does_not_count_in_this_run_or_the_next():
    source = """
        calls = helped = 0
        def count():
            global helped
            helped += 1
        def work():
            global calls
            calls += 1
            count()
            return helped
        print(memory.step("a", work), memory.step("a", work), calls)
    """
    assert [script(source).stdout for _ in range(2)] == ["1 1 1\n", "1 1 0\n"]


@sqlite_only
def test_a_variable_of_the_script_counts_and_its_value_is_never_shown():
    source = """
        target = sys.argv[1]
        memory.step("deploy", lambda: len(target))
    """
    assert script(source, "staging").returncode == 0
    refused = script(source, "production").stderr
    assert "the captured variable target differs" in refused
    assert "staging" not in refused


def test_a_forked_child_never_records_its_parents_step(memory):
    done = script("""
        parent = os.getpid()
        def work():
            for fails in (True, False):
                if not os.fork():
                    return 1 / 0 if fails else "child"
                os.wait()
                print(memory.show("/a")["status"], flush=True)
            return "parent"
        try:
            print(memory.step("a", work), flush=True)
        except ZeroDivisionError:
            print("raised", flush=True)
        if os.getpid() != parent:
            os._exit(0)
    """)
    assert done.stdout.split() == ["raised", "running", "child", "running", "parent"], done.stderr
    assert memory.show("a")["data"] == "parent"


def test_a_step_that_may_have_happened_is_not_retried_or_repeated(memory):
    def slow():
        subprocess.run(["sh", "-c", "exec sleep 30"], timeout=0.01)

    with pytest.raises(subprocess.TimeoutExpired):
        memory.step("mail", slow, retries=3)
    assert [step["status"] for step in memory.tree()] == ["interrupted"]
    with pytest.raises(NeedsDecision, match="TimeoutExpired"):
        memory.step("mail", slow)


@sqlite_only
def test_a_failure_while_the_caller_handles_a_timeout_is_a_failure(memory):
    try:
        raise TimeoutError
    except TimeoutError:
        with pytest.raises(ValueError):
            memory.step("fallback", int, "x")
    assert memory.show("fallback")["status"] == "failed"


@sqlite_only
def test_plain_arguments_are_spelt_as_format_1_hashed_them():
    args, kwargs = (1, "é", {"z": None, 2: (1.5,)}), {"to": True}
    assert describe(functools.partial(send), args, kwargs)[0] == (
        b'[true, [1, "\\u00e9", {"2": [1.5], "z": null}, {"to": true}]]'
    )


def ask(model, input=None):
    return input


@sqlite_only
def test_step_refuses_a_keyword_that_the_function_takes_too(memory):
    for function, keyword in [(ask, "input"), (send, "input"), (subprocess.run, "env")]:
        with pytest.raises(BadInput, match=f"{keyword}= is both"):
            memory.step("ask", function, "small", **{keyword: "hello"})
    assert memory.step("a", functools.partial(ask, input="hello"), "small") == "hello"
    assert memory.step("b", ask, "small", "hello", input=7) == "hello"
    assert memory.step("c", send, idempotent=True, retries=1) == "sent"
    assert memory.once("d")(ask)("small", input="hello") == "hello"


@sqlite_only
def test_once_fills_names_and_files_from_the_arguments_however_they_are_spelt(memory):
    @dataclass
    class Job:
        id: int

    class Scorer:
        calls = 0

        @memory.once("score/{job.id}/{model}", output_file="{job.id}.txt", why="for {model}")
        def score(self, job, model="small", *, retries=0):
            Scorer.calls += 1
            return Path(f"{job.id}.txt").write_text(model)

    assert Scorer().score(Job(7)) == Scorer().score(model="small", job=Job(7), retries=0) == 5
    assert (Scorer.calls, memory.show("score/7/small")["why"]) == (1, "for small")
    with pytest.raises(NeedsDecision, match="retries"):
        Scorer().score(Job(7), retries=1)
    os.remove("7.txt")
    with pytest.raises(NeedsDecision, match=r"7\.txt"):
        Scorer().score(Job(7))


@sqlite_only
def test_once_refuses_a_name_that_it_cannot_fill_the_same_way_twice(memory):
    with pytest.raises(BadInput, match="no parameter 'job'"):
        memory.once("ask/{job}")(ask)
    with pytest.raises(BadInput, match="takes the name"):
        memory.once(ask)
    for model in (object(), {"a", "b"}):
        with pytest.raises(BadInput, match="differs from run to run"):
            memory.once("ask/{model}", ignore="model")(ask)(model)


def test_the_key_is_at_hand_and_stays_while_the_step_is_unknown(memory):
    keys = []

    def was_paid(order):
        keys.append(memory.idempotency_key())

    @memory.once("pay/{order}", check=was_paid, retries=1, retry_delay=0)
    def pay(amount, order):
        keys.append(memory.idempotency_key())
        if len(keys) == 2:
            raise TimeoutError

    pay(5, "a")
    assert keys == [memory.show("pay/a")["key"]] * 4
    pay(5, "b")
    assert keys[-1] != keys[0]
    with pytest.raises(BadInput):
        memory.idempotency_key()


@sqlite_only
def test_a_frozen_self_counts(memory):
    @dataclass(frozen=True)
    class Order:
        id: int

        @memory.once("charge")
        def charge(self):
            return self.id

    assert Order(1).charge() == Order(1).charge() == 1
    with pytest.raises(NeedsDecision, match="the object of the method"):
        Order(2).charge()


@sqlite_only
def test_an_argument_that_its_parameter_calls_a_secret_is_not_shown(memory):
    def log_in(user, password):
        pass

    memory.step("a", log_in, "bob", "open sesame")
    memory.once("b")(log_in)("bob", password="open sesame")
    assert {step["command"] for step in memory.tree()} == {'log_in("bob","[redacted]")'}


@sqlite_only
def test_options_count_as_arguments_and_a_rotated_secret_does_not(memory):
    @memory.once("deploy")
    def deploy(args, password, **headers):
        return args.target

    for secret in ("old", "new"):
        assert (
            deploy(Namespace(target="staging", token=secret), secret, api_key=secret) == "staging"
        )
    with pytest.raises(NeedsDecision, match="prod"):
        deploy(Namespace(target="prod", token="new"), "new")


@sqlite_only
def test_mocks_are_functions_too(memory):
    plain, awaited = Mock(return_value=1), AsyncMock(return_value=2)
    for _ in range(2):
        assert memory.step("a", plain, 1, retries=1) == 1
        assert asyncio.run(memory.step("b", awaited)) == 2
    assert plain.call_count == awaited.await_count == 1


def on_thread(function):
    thread = Thread(target=function)
    thread.start()
    thread.join()


@pytest.mark.parametrize("way", ["executor", "pool", "thread"])
def test_nesting_holds_across_threads(memory, way):
    with ThreadPoolExecutor(1) as executor, ThreadPool(1) as pool:
        elsewhere = {
            "executor": lambda function: executor.submit(function).result(),
            "pool": pool.apply,
            "thread": on_thread,
        }[way]

        def inner():
            return memory.step("inner", memory.idempotency_key)

        for outer in "ab":
            memory.step(outer, lambda: elsewhere(inner))
        elsewhere(inner)
    assert [step["name"] for step in memory.tree()] == ["a", "a/inner", "b", "b/inner", "inner"]


def test_steps_on_threads_side_by_side_are_not_nested_and_run_once(memory):
    together, calls = Barrier(8, timeout=30), []

    def shared():
        calls.append(1)

    def item(number):
        together.wait()
        memory.step("/shared", shared, wait=True)
        return number

    with ThreadPoolExecutor(8) as pool:
        for _ in range(2):
            results = pool.map(lambda n: memory.step(f"item/{n}", item, n), range(8))
            assert list(results) == list(range(8))
    assert calls == [1]
    assert memory.pending(map(str, range(8)), prefix="item/") == []


@sqlite_only
def test_signatures_survive_for_type_checkers():
    Path("typed.py").write_text(
        textwrap.dedent("""
        from typing import assert_type
        from agentmem import Memory

        memory = Memory()

        @memory.once("a/{job}", retries=3, keep_errors=(KeyError,))
        def plain(job: int, *, input: str = "") -> list[str]: return []

        @memory.once("b/{job}")
        async def awaited(job: int) -> float: return 1

        async def main() -> None:
            assert_type(plain(1, input="x"), list[str])
            assert_type(await awaited(job=1), float)
            assert_type(await memory.step("c", awaited, 1), float)
            assert_type(memory.step("d", plain, 1, retries=1), list[str])
            plain("1")  # type: ignore[arg-type]
            await awaited(other=1)  # type: ignore[call-arg]
            memory.once("e", retry=1)  # type: ignore[call-arg]
        """)
    )
    options = ["--strict", "--follow-imports=silent", "--no-site-packages"]
    done = subprocess.run(
        [sys.executable, "-m", "mypy", *options, "typed.py"],
        env=os.environ | {"MYPYPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
