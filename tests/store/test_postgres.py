"""One store on a server: its projects, its locks, and checkouts that share it."""

import io
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Barrier

import pytest

from agentmem import Memory
from agentmem.exceptions import BadInput, Busy, StoreError
from agentmem.store import Folder, open_store
from agentmem.store.base import EVERYTHING

pytestmark = pytest.mark.postgres_only


@pytest.fixture
def stores(tmp_path):
    """Two machines' connections to one project."""
    first, second = (open_store(Folder(tmp_path / name, print)) for name in "ab")
    with closing(first), closing(second):
        yield first, second


def checkout(path, remote):
    subprocess.run(["git", "init", "-q", path], check=True)
    subprocess.run(["git", "-C", path, "remote", "add", "origin", remote], check=True)
    return path


def test_projects_stay_apart_even_with_names_that_look_alike():
    names = ["my_app", "My App", "my-app", "앱", "웹", "a" + "x" * 80, "b" + "x" * 80, "'; --"]
    for name in names:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("AGENTMEM_PROJECT", name)
            with Memory() as memory:
                assert memory.step("deploy", str, name) == name


def test_two_projects_in_one_folder_do_not_take_in_each_others_files(cli, project, monkeypatch):
    cli("set", "owner", "ann")
    cli("note", "use pnpm")
    monkeypatch.delenv("AGENTMEM_PROJECT")
    checkout(project, f"https://example.com/{os.urandom(4).hex()}")
    cli("get", "owner", expect=1)
    assert cli.json("notes") == []
    cli("run", "outer", "--", "agentmem", "checkpoint", "inner")
    cli("done", "outer/inner")
    assert "use pnpm" in (project / ".agentmem/NOTES.md").read_text()


def test_checkouts_of_one_repository_find_each_other(cli, tmp_path, monkeypatch):
    monkeypatch.delenv("AGENTMEM_PROJECT")
    laptop = checkout(tmp_path / "laptop", "git@example.com:Team/shop.git")
    runner = checkout(tmp_path / "runner", "https://bot:t0ken@example.com/team/shop")
    stranger = checkout(tmp_path / "shop", "https://example.com/other/shop")
    said = cli("checkpoint", "deploy", cwd=runner).stderr
    assert "created project 'example.com/team/shop'" in said
    cli("done", "deploy", cwd=laptop)
    cli("done", "deploy", cwd=stranger, expect=1)
    cli("done", "deploy", "--dir", "service/.agentmem", cwd=laptop, expect=1)


@pytest.mark.parametrize(
    "remotes",
    [
        "https://org@dev.azure.com/org/web/_git/shop git@ssh.dev.azure.com:v3/org/web/shop "
        "org@vs-ssh.visualstudio.com:v3/org/web/shop "
        "https://org.visualstudio.com/DefaultCollection/web/_git/shop",
        "https://code.example.com/scm/WEB/shop.git ssh://git@code.example.com:7999/web/shop.git",
        "https://github.com/web/shop ssh://git@ssh.github.com:443/web/shop.git",
    ],
    ids=["Azure DevOps", "Bitbucket Server", "GitHub"],
)
def test_every_address_of_a_repository_gives_one_project(tmp_path, monkeypatch, remotes):
    monkeypatch.delenv("AGENTMEM_PROJECT")
    for count, remote in enumerate(reversed(remotes.split()), 1):
        with Memory(checkout(tmp_path / str(count), remote) / ".agentmem") as memory:
            assert memory.checkpoint(f"step {count}")["number"] == count


def test_a_store_that_exists_under_a_remotes_own_spelling_stays_in_use(cli, project, monkeypatch):
    monkeypatch.setenv("AGENTMEM_PROJECT", "ssh.github.com/old/shop")
    cli("checkpoint", "deploy", "--dir", "elsewhere")
    monkeypatch.delenv("AGENTMEM_PROJECT")
    checkout(project, "ssh://git@ssh.github.com:443/old/shop.git")
    cli("done", "deploy")


def test_a_checkout_of_another_user_has_its_remote(cli, project, monkeypatch):
    monkeypatch.delenv("AGENTMEM_PROJECT")
    checkout(project, "https://example.com/another/user")
    said = cli("checkpoint", "a", env={"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1"}).stderr
    assert "created project 'example.com/another/user'" in said


def test_a_project_is_never_guessed(cli, project, monkeypatch):
    monkeypatch.delenv("AGENTMEM_PROJECT")
    assert "set AGENTMEM_PROJECT" in cli("run", "a", "--", "touch", "ran", expect=2).stderr
    assert not os.listdir(project)


def test_github_needs_a_named_session(cli):
    job = {"GITHUB_ACTIONS": "true", "GITHUB_RUN_ID": "7", "GITHUB_JOB": "test"}
    assert "AGENTMEM_SESSION" in cli("checkpoint", "a", env=job, expect=2).stderr
    cli("checkpoint", "a", env=job | {"AGENTMEM_SESSION": "7-test-linux"})


def test_reads_create_no_folder(memory, project):
    assert not memory.done("a")
    assert memory.resume()["done"] == 0
    assert memory.recall("anything") == memory.notes() == memory.errors() == []
    assert not os.listdir(project)


def test_many_first_clients_at_once(tmp_path):
    together = Barrier(12)

    def first_use(number):
        with Memory(tmp_path / str(number)) as memory:
            together.wait()
            memory.set("count", increment=True)
            return memory.checkpoint(f"step-{number}")["number"]

    with ThreadPoolExecutor(12) as pool:
        assert sorted(pool.map(first_use, range(12))) == list(range(1, 13))
    with Memory() as memory:
        assert memory.get("count") == 12


@pytest.mark.parametrize(
    ("held", "wanted", "waits"),
    [("a", "b", False), ("a", "a", True), ("a", EVERYTHING, True), (EVERYTHING, "a", True)],
)
def test_only_writers_of_one_scope_queue(stores, monkeypatch, held, wanted, waits):
    monkeypatch.setenv("AGENTMEM_BUSY_TIMEOUT", "0.05")
    first, second = stores
    busy = False
    with first.write(held):
        first.value("SELECT 1")
        try:
            with second.write(wanted):
                second.insert("removed", {"id": "x"})
        except Busy:
            busy = True
        assert second.value("SELECT count(*) FROM removed") == (not waits)
    assert busy == waits


def test_a_deadlock_is_busy_for_one_writer_and_undoes_all_its_work(stores):
    together = Barrier(2)

    def cross(store, first, second):
        with store.write(first):
            store.insert("removed", {"id": first}, "RETURNING id")
            together.wait()
            with store.write(second):
                return first

    with ThreadPoolExecutor(2) as pool:
        tries = [pool.submit(cross, stores[0], "a", "b"), pool.submit(cross, stores[1], "b", "a")]
    winner, loser = sorted(tries, key=lambda each: each.exception() is not None)
    assert isinstance(loser.exception(), Busy)
    assert stores[0].all("SELECT id FROM removed") == [(winner.result(),)]


def test_a_snapshot_sees_one_moment(stores):
    reader, writer = stores
    with reader.snapshot():
        reader.value("SELECT 1")
        with writer.write("a"):
            writer.insert("removed", {"id": "x"})
        assert reader.all("SELECT id FROM removed") == []
    assert reader.all("SELECT id FROM removed") == [("x",)]


def test_a_swallowed_error_cannot_commit_half_a_write(stores):
    store = stores[0]
    with pytest.raises(StoreError, match="division by zero"), store.write("a"):
        store.insert("removed", {"id": "before"})
        with pytest.raises(StoreError):
            store.value("SELECT 1 / 0")
        store.insert("removed", {"id": "after"})
    assert store.all("SELECT id FROM removed") == []


def test_writes_are_durable_whatever_the_default(monkeypatch):
    monkeypatch.setenv("PGOPTIONS", "-c synchronous_commit=off")
    with closing(open_store(Folder(None, print))) as store, store.write("a"):
        assert store.value("SHOW synchronous_commit") == "on"


def test_text_is_never_cut_at_a_nul(stores):
    with pytest.raises(BadInput, match="NUL"):
        stores[0].value("SELECT ?", ("a\0b",))


def test_a_newer_format_is_left_alone(cli, server):
    cli("checkpoint", "a")
    server.execute(f"UPDATE agentmem_{os.environ['AGENTMEM_PROJECT']}.project SET format = 99")
    assert "newer agentmem" in cli("checkpoint", "b", expect=74).stderr


def test_a_stale_checkout_never_undoes_newer_values(tmp_path):
    with Memory(tmp_path / "stale") as stale, Memory(tmp_path / "busy") as busy:
        stale.set("version", "1.0")
        stale.set("owner", "ann")
        stale.note("use npm", key="tool")
        stale.note("deploy on Fridays", key="day")
        busy.set("version", "2.0")
        busy.note("use pnpm", key="tool")
        busy.forget("day")
        state, notes = tmp_path / "stale/STATE.md", tmp_path / "stale/NOTES.md"
        state.write_text(state.read_text().replace("ann", "bob"))
        notes.write_text(notes.read_text() + "- tabs, not spaces\n")

        assert stale.get() == busy.get() == {"version": "2.0", "owner": "bob"}
        assert [note["text"] for note in stale.notes()] == ["use pnpm", "tabs, not spaces"]
        assert "2.0" in state.read_text()
        assert "Fridays" not in notes.read_text()


def test_a_project_moves_to_the_server_and_back(tmp_path, monkeypatch):
    def contents(memory):
        step = memory.show("fetch")
        return step, memory.get(), memory.notes(), memory.errors(), memory.recall("mirrors")

    url, moved = os.environ["AGENTMEM_URL"], io.BytesIO()
    monkeypatch.setenv("AGENTMEM_URL", "")
    with Memory(tmp_path / "before") as memory:
        memory.checkpoint("fetch", data={"rows": list(range(5000))}, stdout=b"\0\xff" * 5000)
        memory.set("page", 3)
        memory.note("use pnpm")
        memory.log_error("OSError: disk full", fix="prune the cache")
        memory.remember("the mirrors need ten minutes")
        memory.export(moved)
        expected = contents(memory)
    for place, address in (("server", url), ("after", "")):
        monkeypatch.setenv("AGENTMEM_URL", address)
        with Memory(tmp_path / place) as memory:
            memory.import_(io.BytesIO(moved.getvalue()))
            assert contents(memory) == expected
            memory.export(moved := io.BytesIO())
            assert memory.remember("numbering goes on")["id"] > 1


def test_archives_stay_on_the_server(stores):
    first, second = stores
    content = os.urandom(2**21 + 5)
    first.archive.write("a.jsonl.gz", io.BytesIO(content * 2))
    first.archive.write("a.jsonl.gz", io.BytesIO(content))
    assert second.archive.sizes() == {"a.jsonl.gz": len(content)}
    with second.archive.open("a.jsonl.gz") as file:
        assert file.read() == content
    assert not os.path.exists(first.folder / "archive")


def test_without_pgvector_recall_says_that_it_is_keyword_only(cli, server, monkeypatch):
    server.execute(f"CREATE ROLE plain LOGIN PASSWORD '{server.password}'")
    server.execute("CREATE DATABASE plain OWNER plain")  # whose owner may not install extensions
    monkeypatch.setenv("AGENTMEM_URL", server.url("plain", "plain"))
    monkeypatch.delenv("AGENTMEM_MODEL")
    cli("remember", "the mirrors need ten minutes")
    found = cli("recall", "mirror")
    assert "ten minutes" in found.stdout
    assert "no pgvector; recall is keyword-only" in found.stderr


def test_a_missing_extra_is_one_clear_line(project):
    script = "import sys; sys.modules['psycopg'] = None; from agentmem.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", script, "init"], capture_output=True, text=True)
    assert done.returncode == 74
    assert done.stderr.count("\n") == 1
    assert "pip install '.[postgres]'" in done.stderr
    assert not os.listdir(project)
