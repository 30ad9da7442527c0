"""`job`: which session a start gets, and when a run counts as finished."""

import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from conftest import wait_until

from agentmem import NeedsDecision

SCRIPT = "agentmem run dump -- sh -c 'echo x >> dumps'\nagentmem run upload -- test -e up\n"
JOB = ("job", "backup", "--", "sh", "-e", "backup.sh")


def dumps():
    return Path("dumps").read_text().count("x")


@pytest.fixture(autouse=True)
def script(project):
    Path("backup.sh").write_text(SCRIPT)


def test_a_failed_run_goes_on_and_a_good_one_is_followed_by_a_new_one(cli):
    cli(*JOB, expect=1)
    Path("up").touch()
    assert "resuming backup-" in cli(*JOB).stderr
    assert dumps() == 1
    assert cli(*JOB).stderr == ""
    assert dumps() == 2
    assert [(each["job"], each["status"]) for each in cli.json("sessions")] == [
        ("backup", "finished")
    ] * 2


def test_a_second_copy_is_refused_while_the_script_lives(cli):
    Path("backup.sh").write_text("touch began; until [ -e go ]; do sleep 0.02; done")
    first = cli.start(*JOB)
    wait_until(Path("began").exists)
    assert "still running" in cli(*JOB, expect=75).stderr
    os.kill(first.pid, 9)
    first.wait()
    cli("job", "backup", "--fresh", "--", "true", expect=75)
    Path("go").touch()
    wait_until(lambda: cli(*JOB, expect=None).returncode == 0)


def test_other_arguments_need_a_decision_but_another_path_to_the_script_does_not(cli, project):
    cli(*JOB, "1.4", expect=1)
    cli(*JOB[:-1], project / "backup.sh", "1.4", expect=1)
    assert "other arguments" in cli(*JOB, "1.5", expect=75).stderr
    cli("job", "backup", "--resume", *JOB[2:], "1.5", expect=1)
    assert dumps() == 1
    cli("job", "backup", "--fresh", *JOB[2:], expect=1)
    assert dumps() == 2


@pytest.mark.parametrize(
    ("hours", "options", "resumed"),
    [
        (13, {}, None),
        (-13, {}, None),
        (13, {"resume": True}, True),
        (13, {"fresh_after": "1d"}, True),
        (2, {"fresh_after": "1h"}, False),
    ],
)
def test_an_old_run_needs_a_decision(memory, monkeypatch, hours, options, resumed):
    with monkeypatch.context() as patch:
        then = time.time() - hours * 3600
        patch.setattr(time, "time", lambda: then)
        memory.job("backup", JOB[3:])
    if resumed is None:
        with pytest.raises(NeedsDecision, match="unfinished run since"):
            memory.job("backup", JOB[3:])
    else:
        assert memory.job("backup", JOB[3:], **options)["resumed"] == resumed


@pytest.mark.parametrize(
    "script",
    [
        "agentmem run a -- sh -c 'kill -9 $$' & wait",
        "agentmem run a -- true; agentmem run a -- false || true",
        "agentmem wait approve || exit 0",
    ],
)
def test_a_swallowed_refusal_or_unknown_step_leaves_it_unfinished(cli, script):
    assert "is unfinished" in cli("job", "j", "--", "sh", "-c", script, expect=75).stderr
    assert cli.json("sessions")[0]["status"] == "open"


@pytest.mark.sqlite_only
def test_in_ci_all_attempts_share_one_session_also_after_a_pass(cli):
    job = {"GITLAB_CI": "true", "CI_PIPELINE_ID": "7", "CI_JOB_NAME": "nightly"}
    Path("up").touch()
    for _ in range(2):
        cli(*JOB, env=job)
    assert dumps() == 1
    cli("job", "another", *JOB[2:], env=job)
    cli(*JOB, env=job | {"CI_PIPELINE_ID": "8"})
    assert dumps() == 3
    assert "gitlab-7-nightly" in [each["name"] for each in cli.json("sessions")]


def test_it_works_as_a_scripts_first_line(cli):
    Path("backup.sh").write_text(
        f"#!{shutil.which('env')} -S agentmem job backup -- sh -e\n{SCRIPT}"
    )
    Path("backup.sh").chmod(0o755)
    assert [subprocess.run("./backup.sh").returncode for _ in range(2)] == [1, 1]
    assert dumps() == 1
    refusal = subprocess.run(["./backup.sh", "all"], capture_output=True, text=True).stderr
    subprocess.run(re.search("start a new run: +(.*)", refusal)[1], shell=True)
    cli("job", "backup", "--fresh", "--", "./backup.sh", expect=1)
    assert dumps() == 3


def test_a_job_inside_a_job_belongs_to_that_run(cli):
    Path("mail.sh").write_text("agentmem run mail -- sh -c 'echo x >> dumps'")
    calls = "".join(f"agentmem job mail -- sh mail.sh {to}\n" for to in ("eu", "us"))
    Path("backup.sh").write_text(f"{calls}agentmem run last -- test -e up")
    cli(*JOB, expect=1)
    Path("up").touch()
    cli(*JOB)
    assert dumps() == 2
    cli(*JOB)
    assert dumps() == 4


def test_a_script_that_sets_its_own_session_cannot_skip_the_next_run(cli):
    Path("backup.sh").write_text(f"export AGENTMEM_SESSION=backup\n{SCRIPT}")
    Path("up").touch()
    cli(*JOB)
    assert "sets AGENTMEM_SESSION" in cli(*JOB, expect=75).stderr


def test_a_jobs_name_in_place_of_a_session_leads_to_its_last_run(cli):
    Path("backup.sh").write_text(SCRIPT)
    cli(*JOB, expect=1)
    refusal = cli("settle", "upload", "--done", "--session", "backup", expect=1).stderr
    assert "add --session backup-" in refusal
