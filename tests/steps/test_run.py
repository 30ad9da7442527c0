"""The run-once rules, with real commands and real kills."""

import os
import signal
from pathlib import Path

import pytest
from conftest import wait_until

EFFECT = ("--", "sh", "-c", "echo x >> effects; echo out")
HANG = ("--", "sh", "-c", "echo x >> effects; until [ -e go ]; do sleep 0.02; done; echo out")


def effects():
    return Path("effects").read_text().count("x") if Path("effects").exists() else 0


@pytest.fixture
def running(cli):
    process = cli.start("run", "a", *HANG)
    wait_until(effects)
    return process


@pytest.fixture
def interrupted(cli, running):
    cli.kill(running)
    wait_until(lambda: cli.json("show", "a")["status"] == "interrupted")
    Path("go").touch()


def test_a_done_step_is_replayed_and_not_repeated(cli):
    assert cli("run", "a", *EFFECT).stdout == "out\n"
    second = cli("run", "a", *EFFECT)
    assert (second.stdout, effects()) == ("out\n", 1)
    assert "skipped" in second.stderr
    assert cli("run", "a", "--no-replay", *EFFECT).stdout == ""
    cli("run", "a", "--again", *EFFECT)
    assert effects() == 2


def test_a_failed_step_runs_again_once_its_cause_is_fixed(cli):
    command = ("--", "sh", "-c", "cat config || exit 3")
    cli("run", "a", *command, expect=3)
    failed = cli.json("resume")["failed"][0]
    assert failed["exit_code"] == 3
    assert "config" in failed["error"]
    cli("fix", failed["fingerprint"], "write a config")
    assert "write a config" in cli("run", "a", *command, expect=3).stderr
    assert cli.json("resume")["failed"][0]["fix"] == "write a config"
    Path("config").write_text("fine")
    assert cli("run", "a", *command).stdout == "fine"
    assert [step["parent"] for step in cli.json("tree")] == [None] * 3


@pytest.mark.parametrize(
    ("first", "second", "shown"),
    [
        (EFFECT, (*EFFECT, "more"), "more"),
        (("--input", "1", *EFFECT), ("--input", "true", *EFFECT), "--input"),
        (("--input", "1", *EFFECT), EFFECT, "--input"),
        (("--input-file", "source", *EFFECT), ("--input-file", "source", *EFFECT), "source"),
        (("--output-file", "built", *EFFECT), ("--output-file", "built", *EFFECT), "built"),
    ],
)
def test_a_changed_step_needs_a_decision_unless_idempotent(cli, first, second, shown):
    Path("source").write_text("one")
    Path("built").touch()
    cli("run", "a", *first)
    Path("built").unlink()
    Path("source").write_text("two")
    assert shown in cli("run", "a", *second, expect=75).stderr
    assert effects() == 1
    cli("run", "a", "--idempotent", *second, expect=75 if shown == "built" else 0)
    assert effects() == 2


def test_a_failure_is_logged_from_the_output_that_names_it(cli):
    cli("log-error", "fatal: no route", "--fix", "start the VPN")
    said = cli("run", "a", "--", "sh", "-c", "echo 'fatal: no route' >&2; exit 3", expect=3).stderr
    assert "start the VPN" in said
    for test in ("login", "search"):
        script = f"echo 'warming up' >&2; echo FAILED {test}; exit 1"
        cli("run", test, "--", "sh", "-c", script, expect=1)
    for code in (1, 2):
        cli("run", "quiet", "--", "sh", "-c", f"echo 'warming up' >&2; exit {code}", expect=code)
    assert [error["count"] for error in cli.json("errors")] == [1, 1, 1, 1, 2]


def test_the_order_of_keys_is_no_change(cli):
    cli("run", "a", "--input", '{"x": 1, "y": 2}', *EFFECT)
    cli("run", "a", "--input", '{"y":2,"x":1}', *EFFECT)
    assert effects() == 1


def test_secret_arguments_are_compared_but_never_stored(cli):
    cli("run", "a", "--", "true", "--password", "first-s3cret")
    refusal = cli("run", "a", "--", "true", "--password", "other-s3cret", expect=75).stderr
    assert "s3cret" not in refusal + cli("show", "a").stdout
    files = [path for path in Path(".agentmem").rglob("*") if path.is_file()]
    assert not any(b"s3cret" in path.read_bytes() for path in files)


def test_a_running_step_is_left_alone(cli, running):
    for words in (("--idempotent",), ("--again",), ("--check", "false")):
        assert "still running" in cli("run", "a", *words, *HANG, expect=75).stderr
    for words in (("checkpoint", "a"), ("finish",), ("rewind", "0", "--force")):
        cli(*words, expect=75)
    waiting = cli.start("run", "a", "--wait", *HANG)
    Path("go").touch()
    assert (waiting.communicate()[0], waiting.returncode, effects()) == (b"out\n", 0, 1)


def test_a_child_that_outlives_its_runner_keeps_the_step_running(cli, running):
    os.kill(running.pid, signal.SIGKILL)
    running.wait()
    assert cli.json("show", "a")["status"] == "running"
    cli("run", "a", "--idempotent", *HANG, expect=75)
    Path("go").touch()
    wait_until(lambda: cli.json("resume")["unknown"])


@pytest.mark.usefixtures("interrupted")
class TestAfterAKill:
    def test_the_step_is_not_repeated_blindly(self, cli):
        refusal = cli("run", "a", "--retries", "2", *HANG, expect=75).stderr
        assert all(way in refusal for way in ("--stdout", "settle a --failed", "--idempotent"))
        assert effects() == 1
        assert "Needs a decision" in Path(".agentmem/STATE.md").read_text()

    @pytest.mark.parametrize("way", [("--idempotent",), ("--again",), ("--check", "exit 1")])
    def test_it_is_repeated_when_asked(self, cli, way):
        cli("run", "a", *way, *HANG)
        assert effects() == 2
        assert [step["status"] for step in cli.json("tree")] == ["interrupted", "done"]
        assert not list(Path(".agentmem/local").glob("lease-*"))

    def test_a_check_can_settle_it(self, cli):
        cli("run", "a", "--check", "exit 2", *HANG, expect=75)
        assert cli("run", "a", "--check", "echo found", *HANG).stdout == "found\n"
        assert (cli("run", "a", *HANG).stdout, effects()) == ("found\n", 1)

    def test_a_person_can_say_that_it_happened(self, cli):
        assert "--stdout" in cli("checkpoint", "a", expect=2).stderr
        cli("checkpoint", "a", "--stdout", "by hand")
        assert (cli("run", "a", *HANG).stdout, effects()) == ("by hand", 1)

    def test_a_person_can_say_that_it_did_not(self, cli):
        cli("checkpoint", "a", "--status", "failed")
        assert (cli("run", "a", *HANG).stdout, effects()) == ("out\n", 2)


def test_a_check_does_not_excuse_a_missing_output_file(cli):
    options = ("--check", "true", "--output-file", "effects")
    assert "missing" in cli("run", "a", *options, *EFFECT, expect=75).stderr
    cli("run", "b", "--idempotent", *options, *EFFECT)
    assert effects() == 1


def test_what_an_interrupted_step_wrote_for_its_job_is_replayed_once_it_is_settled(cli):
    job = {"GITHUB_OUTPUT": os.path.abspath("output")}
    command = ("--", "sh", "-c", "echo url=x >> $GITHUB_OUTPUT; exit 137")
    for check, status in (("false", 137), ("true", 0)):
        Path("output").write_text("")
        cli("run", "a", "--check", check, *command, env=job, expect=status)
        assert Path("output").read_text() == "url=x\n"


def test_a_check_is_asked_before_a_new_step_and_leaves_stdin_alone(cli):
    cli("run", "a", "--check", "true", *EFFECT)
    assert effects() == 0
    assert cli("run", "b", "--check", "cat; false", "--", "cat", stdin="in").stdout == "in"


@pytest.mark.parametrize(
    ("script", "code", "status"),
    [
        ("exit 1", 1, "failed"),
        ("exit 255", 255, "failed"),
        ("exit 124", 124, "interrupted"),
        ("exit 137", 137, "interrupted"),
        ("kill -9 $$", 137, "interrupted"),
    ],
)
def test_the_exit_status_is_passed_on_and_sorted(cli, script, code, status):
    cli("run", "a", "--", "sh", "-c", script, expect=code)
    assert cli.json("show", "a")["status"] == status


def test_a_command_that_cannot_start_fails_as_in_a_shell(cli):
    assert "not found" in cli("run", "a", "--", "no-such-program", expect=127).stderr
    Path("script").write_text("echo $1")
    cli("run", "a", "--", "./script", expect=126)
    Path("script").chmod(0o755)
    assert cli("run", "a", "--", "./script", "no shebang").stdout == "no shebang\n"


def test_retries_repeat_failures_with_the_same_input_but_not_interruptions(cli):
    Path("input").write_text("x\n")
    with open("input") as stdin:
        script = "cat >> effects; [ $(wc -l < effects) -eq 2 ]"
        runner = cli.start("run", "a", "--retries", "5", "--", "sh", "-c", script, stdin=stdin)
        assert (runner.wait(), effects()) == (0, 2)
    killed = ("--retries", "1", "--", "sh", "-c", "echo x >> effects; kill -9 $$")
    cli("run", "b", *killed, expect=137)
    assert effects() == 3
    cli("run", "c", "--idempotent", *killed, expect=137)
    assert effects() == 5


def test_a_nested_failure_is_the_enclosing_steps_error_too(cli):
    script = "agentmem run first -- true; agentmem run second -- ls missing"
    for _ in range(2):
        cli("run", "outer", "--", "sh", "-ec", script, expect=None)
    [error] = cli.json("errors")
    assert [step["error"] for step in cli.json("resume")["failed"]] == [error["title"]] * 2
    assert "missing" in error["title"]


def test_names_inside_a_run_are_scoped_by_it(cli):
    script = """cd /; agentmem run migrate -- agentmem checkpoint tables; agentmem checkpoint /top
    agentmem checkpoint apart --session other; agentmem done migrate"""
    cli("run", "deploy", "--session", "s", "--", "sh", "-ec", script)
    assert [(step["name"], step["parent"]) for step in cli.json("tree", "--session", "s")] == [
        ("deploy", None),
        ("deploy/migrate", 1),
        ("deploy/migrate/tables", 2),
        ("top", 1),
    ]
    cli("done", "apart", "--session", "other")
