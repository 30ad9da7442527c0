"""A short version of benchmarks/power_cuts.py, which needs Linux and strace."""

import random
import shutil
import subprocess
import sys
from importlib import import_module

import pytest
from conftest import ROOT

pytestmark = pytest.mark.sqlite_only
__test__ = sys.platform == "linux"


@pytest.fixture
def trial(monkeypatch):
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return import_module("power_cuts")


def test_no_power_cut_loses_an_acknowledged_write_or_repeats_a_side_effect(trial, project):
    result = trial.power_cuts(project, states=2 * len(trial.CASES))
    assert result["failures"] == [] and len(result["by_command"]) == len(trial.CASES)


def test_the_model_keeps_only_what_was_synced_for_sure(trial, project):
    script = """mkdir "$PWD/p"; cd p; echo old > kept; echo old > swapped; sync kept swapped .
        echo new > draft; mv "$PWD/draft" "$PWD/swapped"; echo more >> kept; sync kept"""
    subprocess.run([*trial.STRACE, "-o", "../trace", "sh", "-c", script], check=True)
    disk = trial.Disk(project)
    for call in trial.calls_in(project.parent / "trace", project):
        disk.play(call)
    states = [disk.files("p", random.Random(seed)) for seed in range(300)]
    assert {state["p/kept"] for state in states} == {b"old\nmore\n"}
    assert {state["p/swapped"] for state in states} >= {b"old\n", b"new\n", b"", b"ne", bytes(4)}
