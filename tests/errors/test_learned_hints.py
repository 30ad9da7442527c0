"""What a success after a failure teaches."""

import subprocess
import time
from pathlib import Path

import pytest

from agentmem.errors.hints import SOON, UNKNOWN
from agentmem.layers.failures import Failures

FAILS_WITHOUT = 'test -n "$1$REGION" || test -e ready || { echo "fatal: no region" >&2; exit 1; }'
COMMAND = ["sh", "-c", f"{FAILS_WITHOUT}; date > output", "-"]


@pytest.fixture
def hint_after(memory):
    """Fails, makes a change, passes, and returns the hint of a repeat."""
    failures = Failures(memory._project.files)

    def play(change=lambda: None, command=("make", "all"), later=0):
        error = failures.captured(["fatal: no region"], "s", "a", {"command": ["make", "all"]})
        time.sleep(0.02)  # File times are coarse.
        change()
        context = {"command": command, "started": time.time() + 0.02 + later}
        failures.passed(error["fingerprint"], "s", "a", context)
        repeat = failures.captured(["fatal: no region"], "other", "b", {})
        assert repeat["fix"] is None
        return repeat["hint"].removeprefix("last time this passed after ")

    return play


def test_a_repeat_shows_the_file_that_changed_and_git_does_not(cli):
    cli("init")
    cli("run", "a", "--", *COMMAND, expect=1)
    Path("ready").touch()
    with open("report.txt", "w") as report:  # Neither this nor the step's own output counts.
        subprocess.run(["agentmem", "run", "a", "--", *COMMAND], stdout=report, check=True)
    Path("ready").unlink()
    said = cli("run", "b", "--", *COMMAND, expect=1).stderr
    assert "last time this passed after ready changed\n" in said
    assert "known fix" not in said
    cli("fix", "last", "set a region")
    assert "passed" not in Path(".agentmem/ERROR_LOG.md").read_text()


def test_arguments_and_the_names_of_variables_are_told(hint_after, monkeypatch):
    assert hint_after(command=["make", "-j1", "all"]) == "`-j1` was added to the command"
    assert hint_after(command=["make", "docs"]) == "`all` became `docs`"
    assert hint_after(lambda: monkeypatch.setenv("REGION", "eu-west")) == "$REGION was set"
    assert hint_after(lambda: monkeypatch.setenv("API_TOKEN", "s3cr3t!!")) == "$API_TOKEN was set"
    assert "hunter22" not in hint_after(command=["make", "all", "--password", "hunter22"])


def test_a_removal_and_an_installation_are_seen(hint_after):
    for path in ("run/app.lock", "node_modules/a/index.js"):
        Path(path).parent.mkdir(parents=True)
        Path(path).touch()
    assert hint_after(Path("run/app.lock").unlink) == "a change to the folder run"
    assert hint_after(Path("node_modules/b").mkdir) == "node_modules changed"


def test_a_large_or_late_change_or_none_is_no_explanation(hint_after):
    assert hint_after() == UNKNOWN
    assert hint_after(lambda: [Path(name).touch() for name in "abcd"]) == UNKNOWN
    assert hint_after(Path("e").touch, later=SOON + 1) == UNKNOWN
    assert hint_after(command=["true"]) == UNKNOWN
