"""Steps inside nodes, and threads that wait or have failed."""

import asyncio
import operator
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, TypedDict

import pytest

os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false")

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send, interrupt

from agentmem.integrations.langgraph import AgentmemSaver


class Trail(TypedDict):
    trail: Annotated[list, operator.add]


def thread(name="t"):
    return {"configurable": {"thread_id": name}}


def graph_of(saver, node):
    builder = StateGraph(Trail).add_node("plan", lambda _: {"trail": []}).add_node("act", node)
    return builder.add_edge(START, "plan").add_edge("plan", "act").compile(saver)


def stopped(memory, status):
    return [
        (step["name"], step["why"] or step["error"])
        for step in memory.in_session("langgraph:t").resume()[status]
    ]


@pytest.fixture
def saver():
    with AgentmemSaver() as opened:
        yield opened


@pytest.mark.parametrize("way", ["plain", "async", "pool", "other saver"])
def test_a_step_in_a_node_belongs_to_its_thread(saver, memory, way):
    tickets = iter(range(100))

    def draw():
        return [memory.step("draw", lambda: next(tickets)), memory.step("/all", tickets.__next__)]

    async def draw_async():
        return next(tickets)

    def node(_):
        with ThreadPoolExecutor() as pool:
            return {"trail": pool.submit(draw).result() if way == "pool" else draw()}

    async def async_node(_):
        return {
            "trail": [await memory.step("draw", draw_async), memory.step("/all", tickets.__next__)]
        }

    def drawn(name):
        if way == "async":
            return asyncio.run(graph.ainvoke({"trail": []}, thread(name)))["trail"][-2:]
        return graph.invoke({"trail": []}, thread(name))["trail"][-2:]

    kept_by = InMemorySaver() if way == "other saver" else saver
    graph = graph_of(kept_by, async_node if way == "async" else node)
    assert [drawn("a"), drawn("b"), drawn("a")] == [[0, 1], [2, 1], [0, 1]]
    assert memory.in_session("langgraph:b~steps").show("draw")["data"] == 2
    if kept_by is saver:
        saver.delete_thread("a")
        assert [drawn("a"), drawn("b")] == [[3, 1], [2, 1]]
        assert memory.doctor()["ok"]


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_thread_at_an_interrupt_waits_and_its_step_is_not_repeated(saver, memory, durability):
    sent = []

    def node(_):
        memory.step("mail", sent.append, "draft")
        return {"trail": [interrupt({"ask": "Ship 1.4?", "password": "hunter2-77"})]}

    graph = graph_of(saver, node)
    graph.invoke({"trail": []}, thread(), durability=durability)
    assert stopped(memory, "waiting") == [("act", '{"ask":"Ship 1.4?","password":"[redacted]"}')]
    assert graph.invoke(Command(resume="yes"), thread(), durability=durability)["trail"] == ["yes"]
    assert (stopped(memory, "waiting"), sent, memory.errors()) == ([], ["draft"], [])
    assert memory.doctor()["ok"]


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_thread_whose_node_raised_has_failed_until_it_goes_on(saver, memory, durability):
    answers = [1, 0]
    graph = graph_of(saver, lambda _: {"trail": [1 // answers.pop()]})
    with pytest.raises(ZeroDivisionError):
        graph.invoke({"trail": []}, thread(), durability=durability)
    ((name, error),) = stopped(memory, "failed")
    assert (name, error) == ("act", memory.errors()[0]["title"])
    assert error.startswith("ZeroDivisionError")
    assert graph.invoke(None, thread(), durability=durability)["trail"] == [1]
    assert stopped(memory, "failed") == []
    saver.prune(["t"])
    assert memory.doctor()["ok"]


def test_a_node_that_format_1_left_halfway_finds_its_steps(saver, memory):
    def mail():
        return "sent now"

    graph = graph_of(saver, lambda _: {"trail": [interrupt("Send?"), memory.step("mail", mail)]})
    graph.invoke({"trail": []}, thread())
    # Format 1 had no ticks, and kept a node's steps in the memory's own session.
    memory.checkpoint("mail", data="sent then")
    with saver._project.store.write("*"):
        saver._project.store.execute("UPDATE steps SET tick = 0")
    assert graph.invoke(Command(resume="yes"), thread())["trail"] == ["yes", "sent then"]
    graph.invoke({"trail": []}, thread("new"))
    assert graph.invoke(Command(resume="yes"), thread("new"))["trail"] == ["yes", "sent now"]


def test_sent_tasks_and_subgraphs_stop_under_their_nodes_name(saver, memory):
    builder = StateGraph(Trail).add_node("review", graph_of(None, lambda _: interrupt("Fine?")))
    builder.add_conditional_edges(START, lambda state: [Send("review", state)] * 2)
    builder.compile(saver).invoke({"trail": []}, thread())
    assert stopped(memory, "waiting") == [("review", "Fine?")]
    saver.delete_thread("t")
    assert memory.sessions() == []
    assert memory.doctor()["ok"]
