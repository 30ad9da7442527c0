"""Short versions of benchmarks/reliability.py: kills at random moments, and races."""

from importlib import import_module

import pytest
from conftest import ROOT


@pytest.fixture
def reliability(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return import_module("reliability")


def test_no_kill_loses_an_acknowledged_write_or_repeats_a_side_effect(reliability, memory, project):
    killed = reliability.kills(project, count=3 * len(reliability.CASES))["killed"]
    assert min(killed.values()) >= 3


def test_32_writers_beside_compact_lose_and_double_nothing(reliability, memory, project):
    assert reliability.writers(project, processes=32, each=1)["writes"] == 64


def test_first_commands_in_an_empty_folder_all_succeed(reliability, memory, project):
    assert reliability.first(project, rounds=4) == {"rounds": 4, "processes": 8}


def test_16_racing_runs_execute_once(reliability, memory, project):
    reliability.runs(project, rounds=2)
    assert [path.read_text() for path in project.glob("effects*")] == ["once\n"] * 2
