"""The actions and the GitLab recipe, played over several attempts."""

import json
import re
import shutil
import subprocess
import time

import pytest
import yaml
from ci_runners import EXAMPLES, GitHub, GitLab, load
from conftest import ROOT, wait_until

pytestmark = pytest.mark.sqlite_only

ONE_RELEASE = ["build eu", "upload eu app-0", "announce https://eu.example.com/2 app-0"]


@pytest.fixture(params=[GitHub, GitLab])
def service(request, tmp_path):
    return request.param(tmp_path)


@pytest.fixture
def github(tmp_path):
    return GitHub(tmp_path)


def fail_first_attempt(service, **options):
    (service.world / "mail-is-down").touch()
    first = service.play(1, **options)
    (service.world / "mail-is-down").unlink()
    assert not first.passed
    return first


def effect(name, *options):
    return f"""agentmem run {name} {" ".join(options)} -- sh -c 'echo {name} >> "$WORLD/log"'"""


def test_a_second_attempt_announces_the_build_that_was_uploaded(service):
    first = fail_first_attempt(service)
    assert "resumes at step 3, announce" in first.summary
    assert "the mail server refused the connection" in first.summary

    second = service.play(2)
    assert second.passed, second.log
    assert service.effects() == ONE_RELEASE
    assert "3 done" in second.summary
    if isinstance(service, GitHub):
        assert second.environment["NOTES"] == "first\nsecond"


def test_other_legs_and_runs_skip_nothing_and_are_not_held_up_in_attempt_two(github):
    script = [effect("send")]
    assert github.play(1, script=script).passed
    assert github.play(2, region="us", script=script).passed
    assert github.play(2, run=8, script=script).passed
    assert github.count("send") == 3


def test_a_killed_step_is_settled_by_its_check(github):
    (github.world / "kill-the-runner").touch()
    assert "needs a decision" in github.play(1).summary
    assert github.play(2).passed
    assert github.effects() == ONE_RELEASE


def test_after_a_lost_attempt_only_safe_steps_go_on_until_a_decision(service):
    check = """--check 'grep -q ^asked "$WORLD/log"'"""
    script = [effect("safe", "--idempotent"), effect("asked", check), effect("a"), effect("b")]
    service.play(1, script=script[:3], dies=True)
    second = service.play(2, script=script)
    assert not second.passed
    assert "what attempt 1 did is unknown" in second.log
    assert service.effects() == ["safe", "asked", "a", "safe"]

    pasted = re.search("it happened: +(.*)", second.log)[1]
    service.settings["AGENTMEM_SETTLE"] = (
        f"{second.ticket} {pasted}\r\n\n{second.ticket} settle b --failed\n"
    )
    third = service.play(3, script=script)
    assert third.passed, third.log
    assert service.effects() == ["safe", "asked", "a", "safe", "b"]

    # The variable is forgotten, and `b --failed` must not make b run once more.
    fourth = service.play(4, script=script)
    assert fourth.passed
    assert "answers attempt 2, not attempt 3" in fourth.log
    assert service.count("b") == 1


def test_a_failed_step_is_not_trusted_once_a_later_attempt_was_lost(tmp_path):
    service = GitLab(tmp_path)
    script = ["""agentmem run send -- sh -c 'test -e "$WORLD/up" && echo send >> "$WORLD/log"'"""]
    assert not service.play(1, script=script).passed
    (service.world / "up").touch()
    service.play(2, script=script, dies=True)
    third = service.play(3, script=script)
    assert not third.passed
    assert service.count("send") == 1

    service.settings["AGENTMEM_SETTLE"] = f"{third.ticket} agentmem doctor --accept-loss"
    assert service.play(4, script=script).passed
    assert service.count("send") == 2


def test_a_loss_holds_for_every_session_of_the_job(github):
    script = [effect("send", "--session other")]
    github.play(1, script=script, dies=True)
    assert not github.play(2, script=script).passed
    assert github.count("send") == 1


def test_an_empty_cache_proves_nothing_in_a_run_older_than_its_entries(github, monkeypatch):
    monkeypatch.setenv("GITHUB_EVENT_PATH", str(event := github.folder / "event.json"))
    for run, days, passes in ((1, 6, True), (2, 8, False)):
        event.write_text(json.dumps({"repository": {"pushed_at": int(time.time()) - days * 86400}}))
        assert github.play(2, run=run, script=[effect("send")]).passed == passes


def test_a_bad_decision_stops_the_attempt_and_loses_nothing(service):
    first = service.play(1, script=[effect("send")])
    service.settings["AGENTMEM_SETTLE"] = f"{first.ticket} agentmem settle typo --done"
    assert "there is no step 'typo'" in service.play(2, script=[effect("more")]).log
    service.settings.clear()
    assert service.play(3, script=[effect("send"), effect("more")]).passed
    assert service.effects() == ["send", "more"]


def test_a_read_only_cache_stops_the_job_before_any_effect(github):
    github.is_read_only = True
    refused = github.play(1)
    assert not refused.passed
    assert not github.effects()
    assert "cache: false" in refused.log

    without_cache = {"restore_with": {"cache": "false"}, "script": [effect("send")]}
    assert github.play(1, run=8, **without_cache).passed
    assert not github.play(2, run=8, **without_cache).passed
    assert github.count("send") == 1


@pytest.mark.parametrize("at_once", [False, True])
def test_two_legs_on_one_key_never_take_each_others_steps(github, at_once):
    assert github.play(1, script=[effect("send")]).passed
    if at_once:  # the other leg's marker is not there yet when this one first looks

        class Late(dict):
            looks = 0

            def __iter__(self):
                self.looks += 1
                return iter(()) if self.looks == 1 else super().__iter__()

        github.cache = Late(github.cache)
    second_leg = github.play(1, script=[effect("send")])
    assert not second_leg.passed
    assert "give each its own `label`" in second_leg.log
    # Re-run alone, it must not skip `send` on the strength of the first leg's record.
    assert not github.play(2, script=[effect("send")]).passed
    assert github.count("send") == 1
    assert github.play(1, script=[effect("send")], restore_with={"label": "b"}).passed


def test_save_ends_what_a_cancel_left_running(github):
    slow = """sh -c 'touch "$WORLD/began"; sleep 60; echo late >> "$WORLD/log"'"""
    check = "agentmem run slow --check false -- " + slow.replace("60", "0")
    cancelled = f"""
        (agentmem run slow -- {slow} || touch "$WORLD/ended"
         until [ -e "$WORLD/saved" ]; do sleep 0.05; done
         {effect("next")} || touch "$WORLD/refused") &
        until [ -e "$WORLD/began" ]; do sleep 0.05; done; exit 1"""
    first = github.play(1, script=[cancelled])
    (github.world / "saved").touch()
    assert "ended slow" in first.log
    wait_until((github.world / "refused").exists)
    assert not github.effects()
    assert "unknown" in github.play(2, script=[f"agentmem run slow -- {slow}"]).log
    assert github.play(3, script=[check]).passed
    assert github.effects() == ["late"]


def test_a_kept_file_comes_back_as_a_plain_step_left_it(github):
    build = "agentmem run build --keep-outputs --output-file app -- sh -c 'echo built > app'"
    github.play(1, script=[build, "echo signed >> app"])
    assert (github.play(2, script=[build]).workspace / "app").read_text() == "built\nsigned\n"


def test_on_gitlab_anyone_may_retry_and_an_old_server_still_continues(tmp_path):
    gitlab = GitLab(tmp_path)
    gitlab.play(None, script=[effect("send")], role="protected")
    retried = gitlab.play(None, script=[effect("send")], role="non_protected")
    assert retried.passed
    assert "GitLab 19.3" in retried.log
    assert gitlab.count("send") == 1
    assert not list(retried.home.glob("checkout.tmp/*"))


def test_the_checkouts_notes_and_fixes_survive_the_cache(github, memory):
    def commit():
        shared = shutil.ignore_patterns("memory.db*", "local", "STATE.md")
        shutil.copytree(
            memory.dir, github.repository / ".agentmem", ignore=shared, dirs_exist_ok=True
        )

    memory.note("an old note")
    commit()
    fail_first_attempt(github)
    memory.note("a newer note")
    error = "error: the mail server refused the connection\nexit status 1"
    memory.log_error(error, fix="restart postfix")
    commit()
    (github.world / "mail-is-down").touch()
    second = github.play(2)
    assert github.count("upload") == 1
    assert "a newer note" in (second.workspace / ".agentmem/NOTES.md").read_text()
    assert "Known fix:\n\n```text\nrestart postfix" in second.summary


def test_steps_that_are_only_in_the_wal_file_are_saved(github):
    # While another process has the database open, nothing moves from the -wal file into it.
    with (github.repository / "build.sh").open("a") as script:
        script.write("""
            mkfifo "$WORLD/open" "$WORLD/close" 2> /dev/null || exit 0
            { echo '{"command": "resume"}'; cat "$WORLD/close"; } 2> /dev/null |
              agentmem batch > "$WORLD/open" 2>&1 &
            read -r _ < "$WORLD/open"
        """)
    try:
        fail_first_attempt(github)
    finally:
        (github.world / "close").write_text("")
    assert github.play(2).passed
    assert github.count("upload") == 1


def test_a_lasting_disk_is_never_overwritten_and_needs_no_cache(github, monkeypatch):
    monkeypatch.setenv("AGENTMEM_DIR", str(github.folder / "disk"))
    fail_first_attempt(github, restore_with={"cache": "false"}, dies=True)
    refused = github.play(2)
    assert not refused.passed
    assert "set cache: false" in refused.log
    assert github.play(3, restore_with={"cache": "false"}).passed
    assert github.effects() == ONE_RELEASE
    assert not github.cache


def test_inputs_are_never_run_as_code(github):
    label = '"; touch "$WORLD/ran"; $(touch "$WORLD/ran")\nINJECTED=1'
    played = github.play(1, restore_with={"label": label})
    assert played.passed
    assert not (github.world / "ran").exists()
    assert "INJECTED" not in played.environment


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH")
def test_the_actions_pass_actionlint(project):
    shutil.copytree(ROOT / ".github/actions", project / ".github/actions")
    (project / ".git").mkdir()
    (workflows := project / ".github/workflows").mkdir()
    shutil.copy(EXAMPLES / "github-workflow.yml", workflows)
    # actionlint reads no steps of an action, so they are also given to it as a workflow's.
    for path in project.glob(".github/actions/*/action.yml"):
        action = load(path)
        inputs = {name: {"type": "string"} for name in action.get("inputs", {})}
        job = {"runs-on": "ubuntu-latest", "steps": action["runs"]["steps"]}
        workflow = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"action": job}}
        (workflows / f"{path.parent.name}.yml").write_text(yaml.safe_dump(workflow))
    linted = subprocess.run(["actionlint"], capture_output=True, text=True)
    assert linted.returncode == 0, linted.stdout + linted.stderr
    assert len(list(workflows.iterdir())) == 3
