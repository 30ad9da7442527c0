"""The morning after: which sessions are in trouble, and the pointers to them."""

import re
from pathlib import Path

import pytest
from conftest import wait_until
from test_tree import at_terminal, drawn

from agentmem import Waiting

STATE = Path(".agentmem/STATE.md")


@pytest.fixture
def night(memory):
    memory.in_session("fine").checkpoint("a")
    memory.in_session("broken").checkpoint("load", status="failed")
    memory.in_session("unsure").checkpoint("mail", status="started")
    with pytest.raises(Waiting):
        memory.in_session("asking").wait("approve", why="Ship it?")
    forced = memory.in_session("forced")
    forced.checkpoint("mail", status="started")
    forced.finish(force=True)


def test_each_session_has_its_health_and_counts(cli, night):
    fields = ("health", "failed", "unknown", "running", "waiting")
    assert {each["name"]: [each[f] for f in fields] for each in cli.json("sessions")} == {
        "fine": ["ok", 0, 0, 0, 0],
        "broken": ["failed", 1, 0, 0, 0],
        "unsure": ["unknown", 0, 1, 0, 0],
        "asking": ["waiting", 0, 0, 0, 1],
        "forced": ["ok", 0, 1, 0, 0],
    }
    shown = re.sub(r"\x1b\[[\d;]*m", "", at_terminal("sessions"))
    assert re.search("broken +failed +0 done, 1 failed", shown)
    assert "agentmem tree --session unsure" in shown


def test_problems_exit_with_1_until_they_are_mended(cli, memory, night):
    listed = cli("sessions", "--problems", expect=1).stdout.splitlines()
    assert [line.split("\t")[0] for line in listed] == ["unsure", "broken"]
    memory.in_session("broken").checkpoint("load")
    memory.in_session("unsure").checkpoint("mail")
    assert cli("sessions", "--problems").stdout == ""


def test_a_killed_step_turns_from_running_to_unknown(cli, memory):
    runner = cli.start("run", "--session", "night", "serve", "--", "sleep", "60")
    wait_until(lambda: [each["health"] for each in memory.sessions()] == ["running"])
    assert memory.sessions(problems=True) == []
    cli.kill(runner)
    assert wait_until(lambda: memory.sessions(problems=True))[0]["unknown"] == 1


def test_an_empty_session_points_to_those_that_need_a_decision(cli, memory, night):
    others = memory.resume()["other_sessions"]
    assert [each["name"] for each in others] == ["asking", "unsure"]
    for text in (drawn(memory), cli("resume").stdout):
        assert re.search("1 unknown: +agentmem tree --session unsure", text)
        assert re.search("1 waiting: +agentmem tree --session asking", text)
    cli("checkpoint", "today")
    assert "`unsure` needs a decision: step 1 `mail`" in STATE.read_text()
    assert "`asking`: step 1 `approve`: waiting, `Ship it?`" in STATE.read_text()
    assert "forced" not in STATE.read_text()


def test_a_waiting_step_shows_in_resume_and_state_md(cli):
    cli("wait", "approve", "--why", "Ship 1.4?", expect=75)
    assert re.search(
        r"Waiting for an answer.*settle.*\n.*approve.*\n.*Ship 1.4", cli("resume").stdout
    )
    assert "### Waiting for an answer\n> - 1 `approve`" in STATE.read_text()


@pytest.mark.parametrize(("ending", "word"), [("exit 3", "exit 3"), ("kill -9 $PPID $$", "killed")])
def test_a_job_that_stops_between_steps_is_a_problem(cli, memory, ending, word):
    cli("job", "nightly", "--", "sh", "-c", f"agentmem run a -- true; {ending}", expect=None)
    [run] = wait_until(lambda: memory.sessions(problems=True))
    assert run["health"] == "stopped"
    assert word in cli("tree", "--session", "nightly").stdout.splitlines()[0]
    cli("checkpoint", "today")
    assert re.search(f"{run['name']}.*{word}", STATE.read_text())
    assert re.search(f"{word}: .*{run['name']}", cli("resume").stdout)


def test_a_step_much_slower_than_in_the_last_good_run_says_so(cli, memory):
    for _ in range(2):
        cli("job", "nightly", "--", "sh", "-c", "agentmem run a -- true; agentmem run b -- true")
    table = memory._project.ledger.table
    for run, times in zip(table.runs_of_job("nightly", 2), [(90, 12), (10, 10)], strict=True):
        for step, seconds in zip(table.by_number(run.id), times, strict=True):
            with memory._project.ledger.write():
                table.update(step, {"ended": step.started + seconds})
    text = cli("tree", "--session", "nightly").stdout
    assert re.search(r"✓ a +1m30s .*slow: 10.0s in the last good run", text)
    assert text.count("slow") == 1
