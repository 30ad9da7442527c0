"""Every attempt's output is kept as it arrives."""

import json
import os
import stat
import subprocess
from pathlib import Path

import pytest
from conftest import wait_until

from agentmem import Memory
from agentmem.steps.logs import chunks

TALKS = "echo one; echo two >&2; until [ -e go ]; do sleep 0.02; done; echo three"
FLAKY = "if [ -e once ]; then echo whole; else touch once; echo part; exit 1; fi"


def log_files():
    return list(Path(".agentmem/local").glob("log-*"))


def test_both_streams_are_kept_in_order_and_byte_for_byte(cli):
    script = r"printf 'a\377\n' >&2; sleep 0.2; printf 'b\0\n'; sleep 0.2; printf c >&2"
    cli("run", "a", "--", "sh", "-c", script)
    assert cli("logs", "a", text=False).stdout == b"a\xff\nb\0\nc"
    assert cli("logs", "a", "--stdout", text=False).stdout == b"b\0\n"
    assert cli("logs", "a", "--stderr", text=False).stdout == b"a\xff\nc"
    assert not log_files()
    cli("logs", "b", expect=1)


def test_the_caller_gets_the_last_attempt_and_the_log_has_all(cli):
    done = cli("run", "a", "--retries", "1", "--retry-delay", "0", "--", "sh", "-c", FLAKY)
    assert (done.stdout, "part\n" in done.stderr) == ("whole\n", True)
    assert cli("logs", "a").stdout == "part\nwhole\n"
    assert [cli("logs", *words).stdout for words in (["#1"], ["a", "--last"])] == [
        "part\n",
        "whole\n",
    ]
    assert [each["status"] for each in cli.json("logs", "a")] == ["failed", "done"]


@pytest.mark.sqlite_only
def test_held_output_is_handed_over_when_no_retry_follows_after_all(cli):
    script = "echo all; kill -9 $$"
    assert cli("run", "a", "--retries", "1", "--", "sh", "-c", script, expect=137).stdout == "all\n"


@pytest.mark.sqlite_only
def test_the_caller_gets_only_the_checks_output_if_that_ends_the_retries(cli):
    options = ("--retries", "1", "--retry-delay", "0", "--check", "test -e once && echo found")
    assert cli("run", "a", *options, "--", "sh", "-c", FLAKY).stdout == "found\n"


@pytest.mark.sqlite_only
def test_output_that_shares_a_file_with_stderr_is_not_held(cli):
    words = ("run", "a", "--retries", "1", "--", "sh", "-c", TALKS)
    assert b"one\n" in cli.start(*words, stderr=subprocess.STDOUT).stdout


def test_a_log_survives_a_kill_privately_and_the_refusal_shows_its_end_masked(cli):
    script = r"seq 50; printf '\033[31mpassword=%s\n1%%\r99%%\n' $WORD; exec sleep 60"
    environment = os.environ | {"WORD": "s3cr3tw0rd99"}
    process = cli.start("run", "a", "--", "sh", "-c", script, env=environment)
    assert b"1%\r99%\n" in process.stdout
    cli.kill(process)
    assert [stat.S_IMODE(file.stat().st_mode) for file in log_files()] == [0o600]
    refusal = cli("run", "a", "--wait", "--", "sh", "-c", script, expect=75).stderr
    assert "| 50\n" in refusal and "| password=[redacted]\n" in refusal and "| 99%\n" in refusal
    assert "| 40\n" not in refusal
    cli("settle", "a", "--done")
    assert cli("logs", "a").stdout.startswith("1\n2\n")


def test_an_item_of_a_list_keeps_its_first_line_through_a_kill(cli):
    Path("list").write_text("x\n")
    with open("list") as items:
        process = cli.start(
            "each", "p", "--", "sh", "-c", "echo $0; exec sleep 60", "{}", stdin=items
        )
    wait_until(lambda: any(file.stat().st_size for file in log_files()))
    cli.kill(process)
    assert cli("logs", "p/x").stdout == "x\n"


def test_follow_prints_what_comes_until_the_step_ends(cli):
    runner = cli.start("run", "a", "--", "sh", "-c", TALKS)
    assert runner.stdout.readline() == b"one\n"
    follower = cli.start("logs", "a", "--follow", "--stdout")
    assert follower.stdout.readline() == b"one\n"
    Path("go").touch()
    assert (follower.stdout.read(), follower.wait(30)) == (b"three\n", 0)


def test_past_the_limit_the_start_and_the_end_stay(cli):
    whole = subprocess.check_output(["seq", "1000000"], text=True)
    process = cli.start("run", "a", "--", "sh", "-c", "seq 1000000; read x", stdin=subprocess.PIPE)
    process.stdout.read(len(whole))
    assert sum(file.stat().st_size for file in log_files()) < 3.1 * chunks.KEPT
    running = cli.json("logs", "a")[0]
    process.communicate(b"\n")
    for log in (running, cli.json("logs", "a")[0]):
        start, end = log["text"].split(f"\n[agentmem: {log['left_out']:,} bytes were not kept]\n")
        assert (start, end) == (whole[: chunks.KEPT], whole[len(start) + log["left_out"] :])
        assert len(end) >= chunks.KEPT


@pytest.mark.sqlite_only
@pytest.mark.parametrize("kept", range(0, 30, 7))
def test_a_torn_file_gives_what_it_holds(kept):
    encoded = chunks.encode(0, 1, b"first") + chunks.encode(5, 2, b"second")
    found = b"".join(content for _, _, content in chunks.joined(chunks.decode(encoded[:kept])))
    assert found == {0: b"", 7: b"", 14: b"firs", 21: b"first", 28: b"firstsec"}[kept]


def test_a_quiet_step_costs_neither_a_file_nor_a_row(memory):
    memory.run("a", ["true"])
    assert not log_files()
    assert not memory._project.store.all("SELECT 1 FROM logs")
    assert memory.logs("a")[0]["text"] == ""


def test_logs_travel_with_an_export_even_those_of_a_killed_step(cli, new_store):
    cli("run", "a", "--", "sh", "-c", r"echo text; sleep 0.1; printf '\377' >&2")
    process = cli.start("run", "b", "--", "sh", "-c", "echo last; exec sleep 60")
    process.stdout.readline()
    cli.kill(process)
    cli("export", "all.jsonl")
    new_store()
    for _ in range(2):
        cli("import", "all.jsonl", "--dir", "other")
        logs = [cli("logs", name, "--dir", "other", text=False).stdout for name in "ab"]
        assert logs == [b"text\n\xff", b"last\n"]


@pytest.mark.sqlite_only
@pytest.mark.parametrize("fault", [{"stream": "x"}, {"offset": 2**50}, {"text": 5}, {"step": "1"}])
def test_a_malformed_log_is_refused(cli, fault):
    cli("run", "a", "--", "echo", "x")
    records = map(json.loads, cli("export", "-").stdout.splitlines())
    lines = [json.dumps(each | fault if each.get("type") == "log" else each) for each in records]
    cli("import", "-", "--dir", "other", stdin="\n".join(lines) + "\n", expect=2)


def test_compact_clears_old_logs_but_not_those_that_a_decision_needs(cli):
    cli("run", "done", "--", "echo", "x")
    for name in ("unknown", "settled"):
        process = cli.start("run", name, "--", "sh", "-c", "echo x; exec sleep 60")
        process.stdout.readline()
        cli.kill(process)
    wait_until(lambda: cli("settle", "settled", "--done", expect=None).returncode == 0)
    cli("compact")
    assert cli("logs", "done").stdout == "x\n"
    cli("compact", "--older-than", "0")
    assert [cli("logs", name).stdout for name in ("done", "unknown", "settled")] == ["", "x\n", ""]
    assert len(log_files()) == 1


@pytest.mark.sqlite_only
def test_a_value_that_a_ci_job_masks_is_not_stored_in_a_log(cli):
    script = "echo before $WORD >&2; echo ::add-mask::$WORD"
    job = {"GITHUB_ACTIONS": "true", "WORD": "tangerine"}
    done = cli("run", "a", "--retries", "1", "--", "sh", "-c", script, env=job)
    assert "::add-mask::tangerine" in done.stderr  # stdout was held back
    assert "before *********\n" in cli("logs", "a").stdout


def test_the_value_of_a_secret_variable_is_not_stored_in_a_log(cli):
    script = 'echo "with $API_TOKEN" >&2'
    cli("run", "a", "--", "sh", "-c", script, env={"API_TOKEN": "k3y-0123456789"})
    assert cli("logs", "a").stdout == "with **************\n"


@pytest.mark.postgres_only
def test_another_machine_reads_the_log_of_a_running_step(cli):
    cli.start("run", "a", "--", "sh", "-c", TALKS).stdout.readline()
    with Memory("elsewhere") as other:
        wait_until(lambda: other.logs("a", stdout=True)[0]["text"] == "one\n")
        Path("go").touch()
        wait_until(lambda: other.done("a"))
        assert other.logs("a", stdout=True)[0]["text"] == "one\nthree\n"
