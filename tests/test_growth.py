import random
from runpy import run_path

import pytest
from conftest import ROOT
from hypothesis import given
from hypothesis import strategies as st

from agentmem.steps.delta import diff, patch

growth = run_path(str(ROOT / "benchmarks/growth.py"))


def payloads(memory):
    return memory._project.store.all("SELECT size, base FROM payloads")


@pytest.mark.sqlite_only
def test_1000_states_that_change_everywhere_take_under_2_mb_and_read_back(project):
    figures = growth["measure"](project / "memory", "everywhere", 1000)
    assert figures["store_mb"] < 2 and figures["export_mb"] < 2


def test_equal_payloads_are_stored_once_and_small_ones_in_their_row(memory):
    memory.checkpoint("small", data="x" * 2000)
    assert payloads(memory) == []
    for session in "ab":
        memory.in_session(session).checkpoint("large", data="x" * 9000, input="x" * 9000)
    assert payloads(memory) == [(9002, None)]


def test_two_states_that_take_turns_both_become_deltas(memory):
    chance = random.Random(1)
    states = {"a": chance.randbytes(4000).hex(), "b": chance.randbytes(9000).hex()}
    for turn in range(10):
        for name in states:
            states[name] += str(turn)
            memory.checkpoint(name, data=states[name])
    assert sum(base is None for _, base in payloads(memory)) == 2
    assert {name: memory.show(name)["data"] for name in states} == states


def test_a_step_outlives_the_compacted_steps_that_it_is_a_delta_of(memory):
    for state in growth["states"]("append", 80):
        memory.checkpoint("turn", data=state)
    memory.compact(older_than=0)
    assert memory.show("turn")["data"] == state
    assert len(payloads(memory)) < 20


edits = st.lists(st.tuples(st.integers(0, 3000), st.integers(0, 400), st.binary(max_size=80)))


@given(st.integers(0, 3000), st.sampled_from([1, 2, 256]), edits)
def test_a_delta_gives_back_any_edit(length, alphabet, edits):
    base = target = bytes(random.Random(length).choices(range(alphabet), k=length))
    for at, removed, inserted in edits:
        target = target[:at] + inserted + target[at + removed :]
    assert patch(base, diff(base, target), len(target)) == target
    assert patch(target, diff(target, base), len(base)) == base
