"""Where the folder is, and what git and the wrong database may do with it."""

import subprocess
from pathlib import Path

import pytest

from agentmem import Memory
from agentmem.store.folder import GITIGNORE

NO_URL = {"AGENTMEM_URL": ""}


def git(*words):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    return subprocess.run(["git", *identity, *words], capture_output=True, check=True).stdout


@pytest.mark.sqlite_only
@pytest.mark.parametrize("mount", [Path.mkdir, Path.touch])
def test_an_empty_git_folder_starts_no_second_memory(cli, project, mount):
    git("init")
    (project / "src").mkdir()
    mount(project / "src/.git")
    cli("set", "phase", "test", cwd="src")
    assert list(project.rglob(".agentmem")) == [project / ".agentmem"]


@pytest.mark.sqlite_only
def test_what_a_power_cut_leaves_of_the_gitignore_shows_git_no_database(memory):
    git("init")
    memory.set("phase", "test")
    memory.close()
    path = Path(memory.dir, ".gitignore")
    for content in (None, bytes(len(GITIGNORE)), *(GITIGNORE[:n] for n in range(len(GITIGNORE)))):
        path.unlink() if content is None else path.write_bytes(content)
        with Memory() as again:
            assert again.get("phase") == "test"
        assert b"memory.db" not in git("status", "--short", "-uall")


@pytest.mark.sqlite_only
@pytest.mark.parametrize("edit", [b"*\n", GITIGNORE + b"!STATE.md\n", GITIGNORE.split(b"!ERR")[0]])
def test_a_gitignore_that_a_person_has_edited_stays(memory, cli, edit):
    memory.set("phase", "test")
    Path(memory.dir, ".gitignore").write_bytes(edit)
    cli("set", "phase", "ship")
    assert Path(memory.dir, ".gitignore").read_bytes() == edit


@pytest.mark.postgres_only
def test_a_postgres_folder_gets_no_sqlite_store_when_the_url_is_dropped(cli, project):
    git("init")
    git("commit", "--allow-empty", "-m", "start")
    git("worktree", "add", "../branch")
    cli("checkpoint", "publish")
    for folder in (project, project.parent / "branch"):
        for words in (["done", "publish"], ["run", "publish", "--", "true"], ["remember", "x"]):
            assert "AGENTMEM_URL" in cli(*words, env=NO_URL, cwd=folder, expect=74).stderr
    assert list(project.parent.rglob("memory.db")) == []


@pytest.mark.postgres_only
def test_a_folder_with_both_stores_opens_either_and_says_which(cli):
    cli("checkpoint", "local", env=NO_URL)
    cli("checkpoint", "shared")
    assert "the SQLite store is used" in cli("done", "local", env=NO_URL).stderr
    cli("done", "shared")


@pytest.mark.postgres_only
def test_a_worktree_on_sqlite_puts_no_store_into_a_postgres_checkout(cli, project):
    git("init")
    git("commit", "--allow-empty", "-m", "start")
    git("worktree", "add", "../branch")
    cli("checkpoint", "local", env=NO_URL, cwd="../branch")
    cli("checkpoint", "shared")
    cli("remember", "apples", env=NO_URL, cwd="../branch")
    assert list(project.rglob("memory.db")) == []
