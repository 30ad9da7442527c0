"""The actions and the GitLab recipe, played over several attempts."""

import shutil
import subprocess

import pytest
import yaml
from ci_runners import EXAMPLES, GitHub, GitLab, load
from conftest import ROOT

EU = "https://eu.example.com/2"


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


def test_a_second_attempt_goes_on_at_the_failed_step(service):
    first = fail_first_attempt(service)
    assert "▶ resumes at step 3, announce" in first.summary
    assert "the mail server refused the connection" in first.summary

    second = service.play(2)
    assert second.passed, second.log
    # The build's file was not on the new runner; the upload's address came from the first one.
    assert service.effects() == ["build eu", "upload eu", "build eu", f"announce {EU}"]
    assert "3 done, 1 retried" in second.summary
    assert "::warning" not in second.log
    if isinstance(service, GitHub):
        assert second.environment["NOTES"] == "first\nsecond"


def test_other_legs_and_other_runs_skip_nothing(service):
    fail_first_attempt(service)
    assert service.play(2, region="us").passed
    assert service.play(2, run=8).passed
    uploads = [effect for effect in service.effects() if effect.startswith("upload")]
    assert uploads == ["upload eu", "upload us", "upload eu"]


def test_a_killed_step_is_settled_by_its_check(github):
    (github.world / "kill-the-runner").touch()
    first = github.play(1)
    assert "step 3, announce, which needs a decision" in first.summary
    assert github.play(2).passed
    assert github.effects().count(f"announce {EU}") == 1


@pytest.mark.sqlite_only
def test_the_checkouts_notes_and_fixes_survive_the_cache(service, memory):
    def commit():
        shared = shutil.ignore_patterns("memory.db*", "local", "STATE.md")
        shutil.copytree(
            memory.dir, service.repository / ".agentmem", ignore=shared, dirs_exist_ok=True
        )

    memory.note("an old note")
    commit()
    fail_first_attempt(service)
    memory.note("a newer note")
    error = "error: the mail server refused the connection\nexit status 1"
    memory.log_error(error, fix="restart postfix")
    commit()
    (service.world / "mail-is-down").touch()
    second = service.play(2)
    assert service.effects().count("upload eu") == 1
    assert "a newer note" in (second.workspace / ".agentmem/NOTES.md").read_text()
    assert "Known fix:\n\n```text\nrestart postfix" in second.summary


@pytest.mark.sqlite_only
def test_steps_that_are_only_in_the_wal_file_are_saved(service):
    # While another process has the database open, nothing moves from the -wal file into it.
    with (service.repository / "build.sh").open("a") as script:
        script.write("""
            mkfifo "$WORLD/open" "$WORLD/close" 2> /dev/null || exit 0
            { echo '{"command": "resume"}'; cat "$WORLD/close"; } 2> /dev/null |
              agentmem batch > "$WORLD/open" 2>&1 &
            read -r _ < "$WORLD/open"
        """)
    try:
        fail_first_attempt(service)
    finally:
        (service.world / "close").write_text("")
    [(_, saved)] = service.cache.values()
    assert b"upload.sh" not in saved[".agentmem/memory.db"]
    assert service.play(2).passed
    assert service.effects().count("upload eu") == 1


@pytest.mark.sqlite_only
def test_a_dead_runner_saves_nothing_and_the_next_attempt_says_so(github):
    github.play(1, dies=True)
    second = github.play(2)
    assert "::warning title=agentmem::No earlier attempt was saved" in second.log
    assert github.effects().count("upload eu") == 2
    assert sum(effect.startswith("announce") for effect in github.effects()) == 1  # by its check
    assert "Continuing from attempt 2;" in github.play(4).log
    assert github.effects().count("upload eu") == 2


@pytest.mark.postgres_only
def test_on_postgresql_a_dead_runner_loses_nothing(service):
    fail_first_attempt(service, dies=True)
    assert service.play(2).passed
    assert service.effects().count("upload eu") == 1
    assert not service.cache


@pytest.mark.sqlite_only
def test_a_lasting_disk_is_never_overwritten_and_needs_no_cache(github, monkeypatch):
    monkeypatch.setenv("AGENTMEM_DIR", str(github.folder / "disk"))
    fail_first_attempt(github, restore_with={"cache": "false"}, dies=True)
    refused = github.play(2)
    assert not refused.passed
    assert "set cache: false" in refused.log
    assert github.play(3, restore_with={"cache": "false"}).passed
    assert github.effects().count("upload eu") == 1
    assert not github.cache


def test_inputs_are_never_run_as_code(github):
    label = '"; touch "$WORLD/ran"; $(touch "$WORLD/ran")\nINJECTED=1'
    played = github.play(1, restore_with={"label": label})
    assert played.passed
    assert not (github.world / "ran").exists()
    assert "INJECTED" not in played.environment


@pytest.mark.sqlite_only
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
