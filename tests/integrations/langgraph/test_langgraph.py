"""The checkpoint saver, under LangGraph's own conformance suite and under real graphs."""

import asyncio
import operator
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import Annotated, TypedDict

import pytest

os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false")
pytest.importorskip("langgraph")

from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, Send, interrupt

from agentmem import BadInput
from agentmem.integrations.langgraph import AgentmemSaver


class Trail(TypedDict):
    trail: Annotated[list, operator.add]


def extend(state, writes):
    return [*state, *(item for write in writes for item in write)]


class DeltaTrail(TypedDict):
    trail: Annotated[list, DeltaChannel(extend, snapshot_frequency=5)]


def thread(name="t", **more):
    return {"configurable": {"thread_id": name, **more}}


def chain(saver, *names, schema=Trail, **nodes):
    """Nodes in a row. Each adds its name to the trail, unless it is given."""
    builder = StateGraph(schema)
    for before, name in zip((START, *names), names, strict=False):
        builder.add_node(name, nodes.get(name, lambda _, name=name: {"trail": [name]}))
        builder.add_edge(before, name)
    return builder.compile(saver)


def tree(memory, name="t"):
    return [
        (step["name"], step["parent"]) for step in memory.in_session(f"langgraph:{name}").tree()
    ]


@pytest.fixture
def saver():
    with AgentmemSaver() as opened:
        yield opened


def test_conformance():
    @checkpointer_test(name="AgentmemSaver")
    async def factory():
        async with AgentmemSaver() as saver:
            yield saver

    results = asyncio.run(validate(factory)).results.values()
    assert [failure for result in results for failure in result.failures] == []
    assert all(result.passed for result in results)
    assert sum(result.tests_passed for result in results) >= 81


def test_the_tree_shows_nodes_and_forks(saver, memory, cli):
    graph = chain(saver, "plan", "write", "review")
    graph.invoke({"trail": []}, thread())
    id = cli("show", "plan", "--session", "langgraph:t", "--field", "data.id").stdout.strip()
    fork = graph.update_state(thread(checkpoint_ns="", checkpoint_id=id), {"trail": ["edit"]})

    assert graph.invoke(None, fork) == {"trail": ["plan", "edit", "write", "review"]}
    first_run = [("input", None), ("__start__", 1), ("plan", 2), ("write", 3), ("review", 4)]
    assert tree(memory) == [*first_run, ("update", 3), ("write", 6), ("review", 7)]
    assert "review" in cli("tree", "--session", "langgraph:t").stdout
    saver.close()
    assert "langgraph:t" in Path(memory.dir, "STATE.md").read_text()


def test_subgraphs_and_sends_are_named(saver, memory):
    builder = StateGraph(Trail)
    builder.add_node("each", lambda item: {"trail": [item]})
    builder.add_node("inner", chain(None, "deep"))
    builder.add_conditional_edges(START, lambda _: [Send("each", n) for n in range(40)])
    builder.add_edge("each", "inner")
    graph = builder.compile(saver)
    graph.invoke({"trail": []}, thread(), durability="sync")

    assert tree(memory) == [
        *[("input", None), ("__start__", 1), ("each", 2)],
        *[("inner/input", 3), ("inner/__start__", 4), ("inner/deep", 5), ("inner", 3)],
    ]
    fan_out = list(saver.list(thread(checkpoint_ns="")))[-2]
    assert [value for _, name, value in fan_out.pending_writes if name == "trail"] == [
        [n] for n in range(40)
    ]
    ids = [each.checkpoint["id"] for each in saver.list(None)]
    assert len(ids) == 7 and ids == sorted(ids, reverse=True)
    before = thread(checkpoint_id=ids[1])
    assert [each.checkpoint["id"] for each in saver.list(thread(), before=before)] == ids[2:]


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
@pytest.mark.parametrize("schema", [Trail, DeltaTrail])
def test_history_is_that_of_the_reference_saver(saver, schema, durability):
    def history(saver):
        ask = lambda _: {"trail": [interrupt("first?"), interrupt("second?")]}  # noqa: E731
        graph = chain(saver, "a", "ask", "b", schema=schema, ask=ask)
        for given in [{"trail": ["x"]}, Command(resume=1), Command(resume=2)] * 2:
            asyncio.run(graph.ainvoke(given, thread(), durability=durability))
        return [
            (each.values, each.next, each.metadata["step"], [task.result for task in each.tasks])
            for each in graph.get_state_history(thread())
        ]

    ours = history(saver)
    assert ours[0][0] == {"trail": ["x", "a", 1, 2, "b"] * 2}
    assert ours == history(InMemorySaver())


KILLED = """
import os, sys
from test_langgraph import *

def work(name):
    def node(_):
        print(name, flush=True)
        if name == sys.argv[1]:
            os.kill(os.getpid(), signal.SIGKILL)
        return {"trail": [name * 5000]}
    return node

graph = chain(AgentmemSaver(), *"abc", **{name: work(name) for name in "abc"})
started = graph.get_state(thread()).next
graph.invoke(None if started else {"trail": []}, thread(), durability="sync")
"""


def test_a_killed_graph_goes_on_after_compact(saver, cli):
    def start(dies_in):
        environment = os.environ | {
            "PYTHONPATH": f"{Path(__file__).parent}:{Path(__file__).parents[2]}"
        }
        command = [sys.executable, "-c", KILLED, dies_in]
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True)
        return done.returncode, done.stdout.split()

    assert start("b") == (-signal.SIGKILL, ["a", "b"])
    cli("compact", "--older-than", "0")
    assert start("none") == (0, ["b", "c"])
    assert chain(saver, *"abc").get_state(thread()).values["trail"] == [n * 5000 for n in "abc"]


def test_interrupt_and_time_travel_after_compact(saver, memory):
    graph = chain(saver, "a", "ask", "b", ask=lambda _: {"trail": [interrupt("go on?")]})
    start = {"trail": [os.urandom(5000).hex()]}
    assert graph.invoke(start, thread())["__interrupt__"][0].value == "go on?"
    memory.compact(older_than=0)
    assert graph.invoke(Command(resume="yes"), thread())["trail"][1:] == ["a", "yes", "b"]
    memory.compact(older_than=0)
    earlier = next(each for each in graph.get_state_history(thread()) if each.next == ("b",))
    fork = graph.update_state(earlier.config, {"trail": ["edit"]})
    assert graph.invoke(None, fork)["trail"] == [*start["trail"], "a", "yes", "edit", "b"]


@pytest.mark.sqlite_only
def test_a_thread_moves_through_export(saver, cli):
    chain(saver, "a", "b").invoke({"trail": [os.urandom(5000).hex()]}, thread())
    cli("export", "all.jsonl")
    cli("import", "all.jsonl", "--dir", "other")
    with AgentmemSaver("other") as other:
        assert list(other.list(thread())) == list(saver.list(thread())) != []
        assert chain(other, "a", "b").invoke({"trail": []}, thread())["trail"][1:] == [*"abab"]


def test_prune_keeps_the_session_right_and_lets_compact_free_the_rest(saver, memory):
    graph = chain(saver, "a", "b", a=lambda _: {"trail": [os.urandom(5000).hex()]})
    for _ in range(3):
        result = graph.invoke({"trail": []}, thread())
    saver.copy_thread("t", "copy")
    saver.prune(["t"])
    memory.compact()

    assert tree(memory) == [("b", None)]
    where = memory.in_session("langgraph:t").resume()
    assert (where["done"], where["last"]["number"]) == (1, 12)
    assert graph.get_state(thread()).values == result
    assert len(list(graph.get_state_history(thread("copy")))) == 12
    saver.delete_thread("t")
    memory.compact()
    assert [session["name"] for session in memory.sessions()] == ["langgraph:copy"]
    assert graph.get_state(thread("copy")).values == result
    assert memory.doctor()["ok"]


@pytest.mark.parametrize("runs", [1, 2, 3, 4])
def test_deleting_spares_what_a_delta_channel_is_rebuilt_from(saver, runs):
    graph = chain(saver, "a", "b", schema=DeltaTrail)
    for run in range(runs):
        result = graph.invoke({"trail": [run]}, thread() | {"metadata": {"run_id": f"r{run}"}})
    saver.copy_thread("t", "copy")
    saver.prune(["copy"])
    saver.delete_for_runs([f"r{run}" for run in range(runs - 1)])

    for name in ("t", "copy"):
        assert graph.get_state(thread(name)).values == result
        assert graph.invoke({"trail": []}, thread(name))["trail"] == [*result["trail"], "a", "b"]
    assert len(list(saver.list(thread("copy")))) <= 8 + 4


ODD = ["", " ", "a", "a ", "a\0", "a\n", "default", "é", "e\u0301", "\udc80", "%", "x" * 5000]


def test_any_thread_id_and_namespace_is_its_own(saver, memory):
    memory.checkpoint("mine")
    places = [thread(name, checkpoint_ns="") for name in [*ODD, "x" * 5001, 7]]
    places += [thread("t", checkpoint_ns=name) for name in ODD]
    saved = [saver.put(place, empty_checkpoint(), {}, {}) for place in places]

    assert [saver.get_tuple(place).config for place in places] == saved
    assert [each.config for each in saver.list(None)] == saved[::-1]
    assert [step["name"] for step in memory.tree()] == ["mine"]
    for session in memory.sessions():
        assert memory.in_session(session["name"]).tree()


def test_threads_and_the_users_sessions_never_mix(saver, memory):
    memory.in_session("langgraph:mine").checkpoint("step")
    with pytest.raises(BadInput, match="steps of its own"):
        chain(saver, "a").invoke({"trail": []}, thread("mine"))
    saver.delete_thread("mine")
    assert tree(memory, "mine") == [("step", None)]

    chain(saver, "a").invoke({"trail": []}, thread())
    with pytest.raises(BadInput):
        memory.in_session("langgraph:t").rewind(0)


def test_writes_may_overtake_their_checkpoint(saver):
    checkpoint = empty_checkpoint()
    saver.put_writes(thread(checkpoint_id=checkpoint["id"]), [("trail", "early")], "task")
    assert saver.get_tuple(thread()) is None
    saver.put(thread(), checkpoint, {"step": 1}, {})
    saver.put(thread(), checkpoint | {"channel_values": {"x": 1}}, {"step": 2}, {})

    (only,) = saver.list(thread())
    assert only.pending_writes == [("task", "trail", "early")]
    assert (only.checkpoint["channel_values"], only.metadata["step"]) == ({"x": 1}, 2)


def test_prune_refuses_what_it_could_misread(saver):
    with pytest.raises(BadInput, match="keep_latest or delete"):
        saver.prune(["t"], strategy="oldest")
    with pytest.raises(BadInput, match="list of thread ids"):
        saver.prune("thread", strategy="delete")


def test_async_graphs_run_side_by_side_off_the_event_loop(saver):
    used_by, dumps = set(), saver.serde.dumps_typed

    class Watched:
        loads_typed = saver.serde.loads_typed

        def dumps_typed(self, value):
            used_by.add(threading.current_thread())
            return dumps(value)

    async def run_all():
        async with AgentmemSaver(serde=Watched()) as watched:
            graph = chain(watched, "a", "b")
            await asyncio.gather(*(graph.ainvoke({"trail": [n]}, thread(n)) for n in range(10)))
            return [(await graph.aget_state(thread(n))).values["trail"] for n in range(10)]

    assert asyncio.run(run_all()) == [[n, "a", "b"] for n in range(10)]
    assert used_by and threading.main_thread() not in used_by


@pytest.mark.sqlite_only
@pytest.mark.parametrize("whole_list", [False, True])
def test_a_growing_state_costs_only_its_growth(saver, memory, whole_list):
    def talk(state):
        return {"trail": [*(state["trail"] if whole_list else []), os.urandom(250).hex()]}

    builder = StateGraph(TypedDict("Plain", {"trail": list}) if whole_list else Trail)
    builder.add_node("talk", talk).add_edge(START, "talk")
    builder.add_conditional_edges("talk", lambda s: "talk" if len(s["trail"]) < 200 else END)
    graph = builder.compile(saver)
    result = graph.invoke({"trail": []}, thread() | {"recursion_limit": 300})
    saver.close()

    assert Path(memory.dir, "memory.db").stat().st_size < 200 * 5000  # whole copies take 10 MB
    assert graph.get_state(thread()).values == result
