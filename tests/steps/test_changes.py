"""What makes a done step changed, and what does not."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from agentmem import BadInput, Memory, NeedsDecision


def sh(script):
    return ["sh", "-c", script]


def refused(memory, name, command, **options):
    with pytest.raises(NeedsDecision) as refusal:
        memory.run(name, command, **options)
    return str(refusal.value)


def skips(memory, name, command, **options):
    return memory.run(name, command, **options)["skipped"]


def script(path, text):
    Path(path).write_text(f"#!/bin/sh\n{text}\n")
    Path(path).chmod(0o755)


def test_another_working_folder_is_a_change(memory, monkeypatch, project):
    for folder in ("api", "web"):
        Path(folder).mkdir()
    monkeypatch.chdir("api")
    memory.run("build", ["touch", "built"])
    monkeypatch.chdir(project / "web")
    assert "it ran in 'api', not in 'web'" in refused(memory, "build", ["touch", "built"])
    memory.run("build", ["touch", "built"], idempotent=True)
    assert Path("built").exists()


def test_one_temp_folder_is_like_another(memory, monkeypatch):
    for skipped in (False, True):
        with tempfile.TemporaryDirectory() as folder:
            monkeypatch.chdir(folder)
            monkeypatch.setenv("WORK", folder)
            assert skips(memory, "a", sh("echo $WORK")) == skipped


def test_where_the_checkout_lies_makes_no_difference(project, monkeypatch):
    Path("in").write_text("x")
    for folder, skipped in ((project, False), (project.parent / "moved", True)):
        if skipped:
            shutil.move(project, folder)
        monkeypatch.chdir(folder)
        monkeypatch.setenv("OUT", f"{folder}/out")
        with Memory() as memory:
            command = [*sh('cp "$0" "$OUT"'), f"{folder}/in"]
            files = {"input_file": folder / "in", "output_file": folder / "out"}
            assert skips(memory, "copy", command, **files) == skipped


@pytest.mark.parametrize(
    "command", [sh("echo $TARGET"), ["./deploy.sh"], ["sh", "-e", "deploy.sh"], sh("./deploy.sh")]
)
def test_a_variable_that_is_named_counts_but_is_never_shown(memory, monkeypatch, command):
    script("deploy.sh", 'echo "${TARGET:-nowhere}"')
    monkeypatch.setenv("TARGET", "staging")
    memory.run("deploy", command)
    monkeypatch.setenv("UNRELATED", "1")
    assert skips(memory, "deploy", command)
    monkeypatch.setenv("TARGET", "production")
    message = refused(memory, "deploy", command)
    assert "TARGET has another value" in message
    assert "production" not in message and "staging" not in message
    assert skips(memory, "deploy", command, ignore_env="TARGET")
    monkeypatch.delenv("TARGET")
    assert "TARGET is no longer set" in refused(memory, "deploy", command)


def test_a_variable_that_is_newly_set_counts_even_in_a_mended_script(memory, monkeypatch):
    script("deploy.sh", "echo $TARGET")
    memory.run("deploy", ["./deploy.sh"])
    script("deploy.sh", "echo $TARGET $REGION")
    monkeypatch.setenv("REGION", "eu")
    assert skips(memory, "deploy", ["./deploy.sh"])
    monkeypatch.setenv("TARGET", "production")
    assert "TARGET was not set then" in refused(memory, "deploy", ["./deploy.sh"])


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("API_TOKEN", "first-value", "second-value"),
        ("DATABASE_URL", "postgres://app:first@db/x", "postgres://app:second@db/x"),
        ("TERM", "xterm", "dumb"),
        ("GITHUB_RUN_ATTEMPT", "1", "2"),
    ],
)
def test_secrets_and_the_hosts_variables_count_only_if_given(
    memory, monkeypatch, name, first, second
):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv(name, first)
    command = sh(f': "${name}"')
    memory.run("named", command)
    memory.run("given", command, env=name)
    monkeypatch.setenv(name, second)
    assert skips(memory, "named", command)
    assert name in refused(memory, "given", command, env=name)


def test_another_host_in_a_url_is_a_change(memory, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgres://app:pw@staging/x")
    memory.run("migrate", sh(': "$DATABASE_URL"'))
    monkeypatch.setenv("DATABASE_URL", "postgres://app:pw@production/x")
    refused(memory, "migrate", sh(': "$DATABASE_URL"'))


def test_an_edited_script_counts_only_with_idempotent(memory, messages):
    script("make.sh", "echo one")
    memory.run("make", ["./make.sh"])
    script("make.sh", "echo two")
    assert skips(memory, "make", ["./make.sh"])
    assert "make.sh has been edited" in messages[-1]
    assert not skips(memory, "make", ["./make.sh"], idempotent=True)


def test_an_input_file_that_is_added_or_dropped_is_a_change(memory):
    for name in "ab":
        Path(name).write_text(name)
    memory.run("one", ["true"], input_file="a")
    memory.run("two", ["true"], input_file=["a", "b"])
    assert "b" in refused(memory, "one", ["true"], input_file=["a", "b"])
    assert "made from b" in refused(memory, "two", ["true"], input_file="a")
    assert memory.done("two", input_file="a")


@pytest.mark.parametrize("change", ["echo more >> data", "rm data"])
def test_a_step_that_changes_its_input_is_compared_with_what_it_left(memory, change):
    Path("data").write_text("x")
    memory.run("a", sh(change), input_file="data")
    assert skips(memory, "a", sh(change), input_file="data")
    Path("data").write_text("x")
    refused(memory, "a", sh(change), input_file="data")


def test_a_missing_input_is_bad_input(memory):
    Path("data").touch()
    memory.run("a", ["true"], input_file="data")
    Path("data").unlink()
    for name in "ab":
        with pytest.raises(BadInput, match="cannot read"):
            memory.run(name, ["true"], input_file="data", idempotent=True)


@pytest.mark.parametrize(("pattern", "counts"), [("*.log", False), ("src/", True), ("src/*", True)])
def test_what_git_ignores_in_a_folder_counts_only_if_the_folder_is_ignored(memory, pattern, counts):
    subprocess.run(["git", "init", "-q"], check=True)
    Path(".gitignore").write_text(pattern)
    Path("src/__pycache__").mkdir(parents=True)
    Path("src/main.c").touch()
    os.symlink("nowhere", "src/dangling")
    memory.run("a", ["true"], input_file="src")
    Path("src/__pycache__/x.pyc").touch()
    assert skips(memory, "a", ["true"], input_file="src")
    Path("src/build.log").touch()
    assert skips(memory, "a", ["true"], input_file="src", idempotent=True) != counts


def test_a_nested_steps_input_counts_for_the_step_around_it(memory):
    inner = "agentmem run copy --idempotent --input-file in -- cp in out"
    for content in ("old", "new"):
        Path("in").write_text(content)
        memory.run("all", sh(inner), idempotent=True)
        assert Path("out").read_text() == content
    assert skips(memory, "all", sh(inner))


def test_a_dry_run_says_why_and_changes_nothing(cli):
    assert cli("run", "a", "--dry-run", "--", "touch", "x").stdout.startswith("would run a")
    assert os.listdir() == []
    cli("run", "a", "--", "true")
    assert cli("run", "a", "--dry-run", "--", "true").stdout.startswith("would skip a")
    before = cli("export").stdout
    said = cli("run", "a", "--dry-run", "--", "false").stdout
    assert "would refuse a" in said and "was:  true" in said
    assert "would run" in cli("run", "a", "--dry-run", "--idempotent", "--", "false").stdout
    assert cli("export").stdout == before


def test_a_missing_name_runs_nothing(cli):
    cli("run", "--", "echo", "touch", "x", expect=2)
    cli("checkpoint", "#1", expect=2)
    cli("run", "#1", "--", "true", expect=2)
    assert os.listdir() == []


def test_the_key_changes_only_when_the_work_is_other_work(memory, capfd):
    def key(status, argument="", **options):
        os.environ["CODE_TOKEN"] = str(status)  # a secret's name, so that it is not compared
        memory.run("pay", [*sh("echo $AGENTMEM_KEY; exit $CODE_TOKEN"), argument], **options)
        del os.environ["CODE_TOKEN"]
        return capfd.readouterr().out.strip()

    first = key(1)
    assert key(124) == key(1, "other", idempotent=True) == first == memory.show("pay")["key"]
    keys = [first, key(0, "a third"), key(0, "a third", again=True)]
    memory.rewind(0)
    assert len({*keys, key(0)}) == 4


@pytest.mark.sqlite_only
def test_in_ci_the_key_survives_a_lost_database(cli):
    def key(run):
        shutil.rmtree(".agentmem", ignore_errors=True)
        job = {"GITHUB_ACTIONS": "true", "GITHUB_RUN_ID": run}
        return cli("run", "pay", "--", "printenv", "AGENTMEM_KEY", env=job).stdout

    assert key("1") == key("1") != key("2")


def test_a_check_does_not_pass_other_work_off_as_done(memory):
    memory.run("up", [*sh("kill -9 $$"), "1.4"])
    assert "1.5" in refused(memory, "up", [*sh("kill -9 $$"), "1.5"], check="true")
