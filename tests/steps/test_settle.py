"""`settle` and `wait`, and the ways on that refusals print."""

import re
import subprocess
from pathlib import Path

import pytest
from conftest import wait_until

from agentmem import BadInput, Declined, NeedsDecision, NotFound, Waiting

KILLED = ["sh", "-c", "echo x >> effects; test -e up || kill -9 $$"]


def effects():
    return Path("effects").read_text().count("x")


def test_an_unknown_step_is_settled_either_way(memory, capfd):
    for name in "ab":
        memory.run(name, KILLED, after="0")
    Path("up").touch()
    memory.settle("a", done=True, stdout="by hand")
    memory.settle("#2", failed=True)
    assert [memory.run(name, KILLED, after="0")["skipped"] for name in "ab"] == [True, False]
    assert (capfd.readouterr().out, effects()) == ("by hand", 3)


def test_settling_a_changed_step_stops_comparing_just_what_differed(memory, monkeypatch):
    def run(stamp, target):
        monkeypatch.setenv("STAMP", stamp)
        monkeypatch.setenv("TARGET", target)
        return memory.run("a", ["sh", "-c", ": $STAMP $TARGET"])

    run("1", "staging")
    with pytest.raises(NeedsDecision, match="run stamp"):
        run("2", "staging")
    memory.settle("a", done=True)
    assert run("3", "staging")["skipped"]
    with pytest.raises(NeedsDecision, match="TARGET"):
        run("3", "production")


def test_a_settled_stale_step_can_go_stale_again(memory):
    memory.step("a", int, 1)
    memory.step("b", int)
    for value in (2, 3):
        memory.step("a", int, value, idempotent=True)
        with pytest.raises(NeedsDecision, match="stale"):
            memory.step("b", int)
        memory.settle("b", done=True)
        assert memory.step("b", int) == 0


def test_a_done_step_settled_as_failed_runs_again_with_the_step_around_it(memory):
    Path("up").touch()
    outer = ["sh", "-ec", 'agentmem run a -- "$@"; agentmem run b -- "$@"', "sh", *KILLED]
    memory.run("outer", outer)
    memory.settle("outer/b", failed=True)
    assert (memory.run("outer", outer)["exit_code"], effects()) == (0, 3)


def test_a_prefix_settles_only_what_needs_a_decision(memory):
    for name, status in (("done", "done"), ("unknown", "started"), ("failed", "failed")):
        memory.checkpoint(f"mail/{name}", status=status)
    assert [step["name"] for step in memory.settle(prefix="mail/", failed=True)] == ["mail/unknown"]
    assert memory.settle(prefix="mail/", done=True) == []
    assert memory.pending(["done", "unknown", "failed"], prefix="mail/") == ["unknown", "failed"]


def test_a_name_that_matches_nothing_settles_none(memory):
    memory.checkpoint("a", status="started")
    for wrong in ({"name": ["a", "typo"]}, {"prefix": "typo/"}, {"name": "#7"}):
        with pytest.raises(NotFound):
            memory.settle(**wrong, done=True)
    for wrong in ({}, {"done": True, "failed": True}, {"failed": True, "data": 1}):
        with pytest.raises(BadInput):
            memory.settle("a", **wrong)
    assert not memory.done("a")
    assert memory.batch([{"command": "settle", "name": "a", "done": True}])[0]["ok"]
    assert memory.done("a")


def test_a_refusals_command_can_be_pasted_anywhere(cli):
    place = ("--dir", "elsewhere", "--session", "it's mine")
    words = ("run", "a $(b)", *place, "--", *KILLED)
    cli(*words, expect=137)
    refusal = cli(*words, expect=75).stderr
    subprocess.run(re.search("it happened: +(.*)", refusal)[1], shell=True, cwd="/", check=True)
    cli(*words)
    assert effects() == 1


def test_python_gets_its_ways_on_as_calls(memory):
    memory.in_session("s").checkpoint("a", status="started")
    with pytest.raises(NeedsDecision) as refusal:
        memory.in_session("s").step("a", int)
    eval(re.search("it happened: +(.*)", str(refusal.value))[1])
    assert memory.in_session("s").done("a")
    assert refusal.value.ways[0].command == "settle"


@pytest.mark.sqlite_only
def test_a_result_is_written_only_to_its_own_attempt(cli):
    replace = "rm -r .agentmem; agentmem run test -- false; echo built"
    assert "gone" in cli("run", "build", "--", "sh", "-c", replace, expect=74).stderr
    cli("done", "build/test", expect=1)


def test_a_clock_that_was_set_ahead_does_not_switch_the_12_hour_rule_off(memory, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("time.time", lambda: 4e9)
        memory.checkpoint("backup")
    with pytest.raises(NeedsDecision, match="clock"):
        memory.done("backup")


class TestWaiting:
    def test_an_answer_is_returned_from_then_on(self, cli):
        asking = ("wait", "approve", "--why", "Ship 1.4?")
        for _ in range(2):
            assert "settle approve --done" in cli(*asking, expect=75).stderr
        assert [step["status"] for step in cli.json("tree")] == ["waiting"]
        assert cli.json("errors") == []
        cli("finish", expect=75)
        cli("settle", "approve", "--done", "--data", '{"by": "kim"}')
        assert cli(*asking, "--field", "by").stdout == "kim\n"

    def test_a_no_stands_until_it_is_asked_again(self, memory):
        with pytest.raises(Waiting):
            memory.wait("approve")
        memory.settle("approve", failed=True)
        for _ in range(2):
            with pytest.raises(Declined):
                memory.wait("approve")
        with pytest.raises(Waiting):
            memory.wait("approve", again=True)

    def test_an_answer_does_not_cover_another_question_or_another_build(self, memory):
        memory.step("build", int, 1)
        for build, why in ((1, "Ship?"), (1, "Ship now?"), (2, "Ship now?")):
            memory.step("build", int, build, idempotent=True)
            with pytest.raises(Waiting):
                memory.wait("approve", why=why)
            memory.settle("approve", done=True, data=build)
            assert memory.wait("approve", why=why) == build

    def test_with_a_timeout_it_blocks_for_the_answer(self, cli, memory):
        cli("wait", "approve", "--timeout", "0.05", expect=75)
        waiter = cli.start("wait", "second", "--timeout", "60")
        wait_until(lambda: len(memory.tree()) == 2)
        memory.settle("second", done=True, data="yes")
        assert (waiter.communicate()[0], waiter.returncode) == (b"yes\n", 0)
