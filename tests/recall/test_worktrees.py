"""One memory a repository, with real git worktrees."""

import gzip
import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from conftest import ROOT

from agentmem import Memory
from agentmem.recall.hints import hints_for

pytestmark = pytest.mark.sqlite_only

ERROR = "OSError: cannot mount the volume"


def git(*words, cwd="."):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    done = subprocess.run(["git", *identity, *words], cwd=cwd, capture_output=True, check=True)
    return done.stdout.decode()


def add_worktree(path, cwd="."):
    git("worktree", "add", path, cwd=cwd)
    return path


@pytest.fixture(autouse=True)
def main(project):
    git("init")
    git("commit", "--allow-empty", "-m", "start")
    return project


@pytest.fixture
def branch(main):
    return add_worktree(main.parent / "branch")


@pytest.fixture
def at(monkeypatch, messages):
    """`at(folder)` is the memory that a program started there finds."""
    opened = []

    def memory_at(folder):
        monkeypatch.chdir(folder)
        opened.append(Memory(notify=messages.append))
        return opened[-1]

    yield memory_at
    for memory in opened:
        memory.close()


def texts(hits):
    return sorted(hit["text"] for hit in hits)


@contextmanager
def unwritable(checkout):
    """As a sandbox makes it. Unlike a read-only mode, this stops root too."""
    lock = checkout / ".agentmem/local/lock"
    lock.unlink(missing_ok=True)
    lock.mkdir(parents=True)
    yield
    lock.rmdir()


def as_format_1_left_it(checkout):
    (checkout / ".agentmem").mkdir()
    store = gzip.decompress((ROOT / "fixtures/recall/format-1.db.gz").read_bytes())
    (checkout / ".agentmem/memory.db").write_bytes(store)


def holds(folder, word):
    return subprocess.run(["grep", "-rqa", word, folder]).returncode == 0


def test_memories_are_found_everywhere_and_outlive_their_worktree(cli, main, branch):
    nested = add_worktree(main / ".claude/worktrees/nested")
    cli("remember", "apples are kept in the cellar", cwd=branch)
    cli("remember", "apples ripen in autumn")
    for checkout in (main, branch, nested):
        assert len(cli.json("recall", "apples", cwd=checkout)) == 2
    git("worktree", "remove", "--force", branch)
    assert "cellar" in cli("context", "where are the apples?", cwd=nested).stdout
    assert git("status", "--porcelain", "--", ".agentmem") == ""


def test_steps_state_and_notes_stay_with_their_worktree(at, main, branch):
    there = at(branch)
    there.checkpoint("build")
    there.set("phase", "test")
    there.note("apples are red")
    there.remember("apples are sweet")
    there.finish(summary="apples were shipped")
    here = at(main)
    assert (here.done("build"), here.get("phase", default=None), here.notes()) == (False, None, [])
    assert texts(here.recall("apples")) == ["apples are sweet", "apples were shipped"]
    assert len(there.recall("apples")) == 3


def test_a_named_folder_shares_nothing(cli, main, branch):
    cli("remember", "apples for all")
    cli("remember", "apples for me", "--dir", ".agentmem", cwd=branch)
    named = {"AGENTMEM_DIR": str(branch / ".agentmem")}
    cli("run", "inner", "--", "agentmem", "remember", "apples for me too", cwd=branch, env=named)
    assert texts(cli.json("recall", "apples")) == ["apples for all"]
    assert "for all" not in cli("recall", "apples", cwd=branch, env=named).stdout


def test_a_steps_command_shares_as_its_runner_does(cli, main, branch):
    cli("run", "learn", "--", "sh", "-c", "cd / && agentmem remember 'apples keep'", cwd=branch)
    git("worktree", "remove", "--force", branch)
    assert texts(cli.json("recall", "apples")) == ["apples keep"]


def test_each_project_of_a_monorepo_has_its_own_memory(at, main, branch):
    for checkout in (main, branch):
        (checkout / "web/.agentmem").mkdir(parents=True)
    at(branch / "web").remember("apples")
    assert at(main).recall("apples") == []
    assert texts(at(main / "web").recall("apples")) == ["apples"]


def test_a_bare_repository_keeps_the_shared_store_itself(at, main):
    bare = main.parent / "bare.git"
    git("clone", "--bare", main, bare)
    first, second = (add_worktree(main.parent / name, cwd=bare) for name in ("one", "two"))
    with at(first) as memory:
        memory.remember("apples")
    git("worktree", "remove", "--force", first, cwd=bare)
    assert texts(at(second).recall("apples")) == ["apples"]


def test_a_submodule_shares_with_its_own_worktrees_only(at, main):
    git("clone", main, main.parent / "library")
    git("-c", "protocol.file.allow=always", "submodule", "add", "../library")
    at(main / "library").remember("apples")
    other = add_worktree(main.parent / "other", cwd=main / "library")
    assert texts(at(main / "library").recall("apples")) == ["apples"]
    assert texts(at(other).recall("apples")) == ["apples"]
    assert at(main).recall("apples") == []


@pytest.mark.parametrize("next_call", ["in the worktree", "elsewhere"])
def test_what_a_sandbox_kept_in_the_worktree_is_taken_over(cli, at, main, branch, next_call):
    cli("remember", "apples cost 1", "--key", "price")
    with unwritable(main):
        done = cli("remember", "apples cost 2", "--key", "price", "--json", cwd=branch)
        assert "until it can be shared" in done.stderr
        assert json.loads(done.stdout)["id"] != 1
        assert texts(cli.json("recall", "apples", cwd=branch)) == ["apples cost 2"]
        cli("export", main.parent / "all.jsonl", cwd=branch)
    if next_call == "elsewhere":
        cli("context")
    else:
        cli("set", "phase", "test", cwd=branch)
    assert not holds(branch, "apples")
    git("worktree", "remove", "--force", branch)
    assert texts(at(main).recall("apples")) == ["apples cost 2"]
    with Memory(main.parent / "copy") as copy:
        assert copy.import_(main.parent / "all.jsonl")["memories"] == 2
        assert texts(copy.recall("apples")) == ["apples cost 2"]


def test_the_newer_text_and_the_newer_document_win_a_take_over(cli, at, main, branch):
    (main / "guide.md").write_text("# Pears\napples first\n# Plums\napples second")
    (branch / "guide.md").write_text("# Pears\napples first\n# Figs\napples third")
    cli("remember", "--file", "guide.md")
    with unwritable(main):
        cli("remember", "--file", "guide.md", cwd=branch)
        cli("remember", "apples cost 1", "--key", "price", cwd=branch)
        cli("remember", "apples keep", "--tag", "storage", cwd=branch)
    for words in (["apples cost 2", "--key", "price"], ["apples keep"]):
        cli("remember", *words, "--dir", ".agentmem")  # which takes nothing over
    assert texts(at(main).recall("apples")) == [
        "Figs\napples third",
        "Pears\napples first",
        "apples cost 2",
        "apples keep",
    ]
    assert texts(at(main).recall("apples", tag="storage")) == ["apples keep"]


def test_a_worktree_of_format_1_is_taken_over(cli, main, branch):
    cli("remember", "shipping is free")
    as_format_1_left_it(branch)
    cli("done", "build", cwd=branch)
    git("worktree", "remove", "--force", branch)
    assert texts(cli.json("recall", "shipping deploy")) == [
        "Deploy on Tuesday",
        "getShippingRate is slow",
        "shipping is free",
    ]
    assert cli.json("log-error", ERROR)["fix"] == "attach the disk first"
    assert cli.json("notes") == []


def test_an_id_from_before_the_take_over_forgets_what_it_named(cli, main, branch):
    cli("remember", "shipping is free")
    as_format_1_left_it(branch)
    assert texts(cli.json("forget", "1", cwd=branch)) == ["getShippingRate is slow"]
    assert texts(cli.json("recall", "shipping")) == ["shipping is free"]


def test_a_take_over_that_is_killed_halfway_doubles_nothing(cli, main, branch):
    as_format_1_left_it(branch)
    script = """import os
from agentmem import Memory
from agentmem.recall.rows import Rows
Rows.delete = lambda *_: os.kill(os.getpid(), 9)
Memory().recall("anything")"""
    assert subprocess.run([sys.executable, "-c", script], cwd=branch).returncode == -9
    assert len(cli.json("sql", "SELECT id FROM memories", "--dir", ".agentmem")) == 3
    assert len(cli.json("sql", "SELECT id FROM memories", cwd=branch)) == 3


def test_racing_worktrees_lose_and_double_nothing(cli, main, branch):
    other = add_worktree(main.parent / "other")
    as_format_1_left_it(branch)
    places = [main, branch, other] * 2
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: cli("remember", f"shipping {n}", cwd=places[n]), range(6)))
    assert len(cli.json("recall", "shipping", cwd=other)) == 7


def test_a_worktree_that_is_mounted_alone_shares_once_it_is_back(cli, main, branch):
    cli("set", "phase", "test", cwd=branch)
    hidden = main.rename(main.parent / "hidden")
    cli("remember", "apples", cwd=branch)
    assert not main.exists()
    hidden.rename(main)
    assert texts(cli.json("recall", "apples")) == ["apples"]


def test_forget_from_any_worktree_leaves_no_trace(cli, main, branch):
    other = add_worktree(main.parent / "other")
    for code in ("1", "2"):
        cli("remember", f"the zqxvault code is {code}", "--key", "vault")
    assert cli.json("compact", "--older-than", "0", cwd=branch)["removed"]["memories"] == 1
    cli("checkpoint", "ship", cwd=other)
    cli("finish", "--summary", "the zqxvault was moved", cwd=other)
    assert len(cli.json("forget", "vault", cwd=branch)) == 2
    cli("forget", str(cli.json("recall", "moved")[0]["id"]), cwd=branch)
    assert not holds(main.parent, "qxvault")
    assert not any(b"vault" in gzip.decompress(p.read_bytes()) for p in main.rglob("*.gz"))


def test_forget_in_a_sandbox_does_not_claim_to_have_forgotten(cli, main, branch):
    cli("remember", "apples", "--key", "fruit")
    with unwritable(main):
        cli("forget", "fruit", cwd=branch, expect=74)


def test_a_worktrees_export_is_whole_and_its_import_is_shared(at, main, branch):
    there, file = at(branch), main.parent / "all.jsonl"
    there.checkpoint("build")
    for price in ("1", "2"):
        there.remember(f"apples cost {price}", key="price")
    there.compact(older_than=0)
    counts = there.export(file)
    assert (counts["steps"], counts["memories"], counts["archives"]) == (1, 1, 1)
    assert there.import_(file)["memories"] == 0
    there.close()
    shutil.rmtree(main / ".agentmem")
    assert at(branch).import_(file)["memories"] == 1
    with Memory(main / ".agentmem") as shared:
        assert texts(shared.recall("apples")) == ["apples cost 2"]
        assert len(shared.forget("price")) == 2


def test_fixes_are_found_everywhere_but_stay_out_of_other_branches_logs(cli, main, branch):
    other = add_worktree(main.parent / "other")
    cli("log-error", "KeyError: 'region'", "--fix", "export AWS_REGION")
    cli("log-error", ERROR, "--fix", "attach the disk first", cwd=branch)
    assert "attach the disk" in Path(branch, ".agentmem/ERROR_LOG.md").read_text()
    git("worktree", "remove", "--force", branch)
    assert cli.json("log-error", "KeyError: 'region'", cwd=other)["fix"] == "export AWS_REGION"
    for checkout in (main, other):
        assert "attach the disk" in cli("context", "mount the volume", cwd=checkout).stdout
        assert cli.json("log-error", ERROR, cwd=checkout)["fix"] == "attach the disk first"
        assert "attach the disk" not in Path(checkout, ".agentmem/ERROR_LOG.md").read_text()


def test_an_ordinary_checkout_loads_nothing_for_worktrees(main, branch):
    script = """import sys; from agentmem import Memory
with Memory() as memory: memory.checkpoint("a")
print([name for name in sys.modules if "worktrees" in name or "sharing" in name])"""
    assert subprocess.check_output([sys.executable, "-c", script]) == b"[]\n"


def test_a_fix_that_a_sandbox_kept_is_taken_over_and_reaches_prompts(cli, at, main, branch):
    other = add_worktree(main.parent / "other")
    with unwritable(main):
        cli("log-error", ERROR, "--fix", "attach the disk first", cwd=branch)
    cli("context")
    git("worktree", "remove", "--force", branch)
    for checkout in (main, other):
        project = at(checkout)._project
        (hint,) = hints_for(project.store, project.files, "why can it not mount the volume?")
        assert "attach the disk first" in hint.text
        assert "attach the disk first" in cli("context", cwd=checkout).stdout
