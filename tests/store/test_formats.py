"""Every format that was ever released still opens whole. See fixtures/stores/make.py."""

import fcntl
import gzip
import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import pytest
from conftest import ROOT
from read_only_folder import read_only

from agentmem import Memory
from agentmem.exceptions import NeedsDecision
from agentmem.store.base import FORMAT
from agentmem.store.migrations import upgrade

FIXTURES = [ROOT / f"fixtures/stores/format-{number}" for number in range(1, FORMAT + 1)]
each_format = pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.name)


def expect_whole(memory, cli):
    assert memory.doctor()["ok"]
    assert cli("run", "greet", "--session", "release", "--", "echo", "hello").stdout == "hello\n"
    assert [step["abandoned"] for step in memory.tree()] == [False] * 4 + [True, False]
    assert [len(memory.show(number)["data"]) for number in (2, 3, 4)] == [500, 501, 502]
    where = memory.resume()
    (unknown,) = where["unknown"]
    assert (unknown["input"], unknown["fix"]) == ({"to": "team"}, "Start the server")
    assert where["state"] == {"page": 3} and memory.notes()[0]["pinned"]
    assert [hit["text"] for hit in memory.recall("deploy")] == ["We deploy on Tuesdays"]
    memory.import_("old")
    assert memory.in_session("old").show("archived")["data"] == 1
    assert memory.checkpoint("next")["number"] == 7
    if "pipeline" in [session["name"] for session in memory.sessions()]:
        expect_what_format_2_added(memory.in_session("pipeline"))


def expect_what_format_2_added(memory):
    build = ["sh", "-c", "echo built > app; echo building >&2"]
    assert memory.run("build", build, output_file="app", keep_outputs=True)["skipped"]
    assert Path("app").read_text() == "built\n"
    assert memory.logs("lint")[0]["text"] == "error: unused name\n"
    assert memory.show("report")["stale"] and not memory.show("extract")["stale"]
    assert [step["why"] for step in memory.resume()["waiting"]] == ["Ship it?"]


def install(fixture, folder=".agentmem"):
    """Put the fixture where the store would be, on whichever database is in use."""
    if url := os.environ.get("AGENTMEM_URL"):
        install_on_server(fixture, url)
        return
    shutil.copytree(fixture / "archive", f"{folder}/archive")
    content = gzip.decompress((fixture / "memory.db.gz").read_bytes())
    Path(folder, "memory.db").write_bytes(content)


def install_on_server(fixture, url):
    from agentmem.store.postgres.address import Address
    from agentmem.store.postgres.connection import Connection
    from agentmem.store.postgres.schema import ServerDatabase

    tables = json.loads(gzip.decompress((fixture / "postgres.json.gz").read_bytes()))
    address = Address(url, os.environ["AGENTMEM_PROJECT"], ".agentmem")
    with closing(Connection(address)) as connection:
        database = ServerDatabase(connection)
        database.all(f"CREATE SCHEMA {address.schema}")
        upgrade(database, 0, tables["project"][0]["format"])
        for name, rows in tables.items():
            if rows:
                given = f"json_populate_recordset(NULL::{name}, ?)"
                database.all(f"INSERT INTO {name} SELECT * FROM {given}", (json.dumps(rows),))
        for name in ("sessions", "memories"):
            database.all(f"SELECT setval('{name}_id_seq', max(id)) FROM {name}")


@pytest.fixture
def old_process(database):
    """Runs SQL over a connection that is opened before the upgrade, and stays open."""
    install(FIXTURES[0])
    if database == "sqlite":
        connection = sqlite3.connect(".agentmem/memory.db", isolation_level=None)
    else:
        import psycopg

        connection = psycopg.connect(os.environ["AGENTMEM_URL"], autocommit=True)
        connection.execute(f"SET search_path = agentmem_{os.environ['AGENTMEM_PROJECT']}")
    with closing(connection):
        yield connection.execute


def schema(path):
    with closing(sqlite3.connect(path)) as connection:
        columns = "SELECT t.name, c.name, c.type FROM sqlite_master t, pragma_table_info(t.name) c"
        indexes = "SELECT name, tbl_name, type FROM sqlite_master WHERE type = 'index'"
        return set(connection.execute(f"{columns} UNION {indexes}"))


@each_format
def test_a_store_opens_whole(fixture, cli):
    install(fixture)
    with Memory(session="release") as memory:
        expect_whole(memory, cli)


@pytest.mark.sqlite_only
@each_format
def test_an_upgraded_store_has_the_tables_of_a_new_one(fixture, cli):
    install(fixture)
    for folder in (".agentmem", "new"):
        cli("remember", "anything", "--dir", folder)
    assert schema(".agentmem/memory.db") == schema("new/memory.db")


def test_racing_upgrades_all_succeed(cli):
    install(FIXTURES[0])
    racers = [cli.start("checkpoint", f"step{n}", "--session", "race") for n in range(6)]
    assert [racer.wait() for racer in racers] == [0] * 6
    with Memory(session="release") as memory:
        assert memory.in_session("race").resume()["done"] == 6
        expect_whole(memory, cli)


KILLED_AFTER = """
import os, sys
from agentmem import Memory
from agentmem.store.migrations import format2

def then_die(upgrade):
    return lambda database: (upgrade(database), os.kill(os.getpid(), 9))

part = getattr(format2, sys.argv[1])
part.upgrade = then_die(part.upgrade)
Memory().sessions()
"""


def test_an_upgrade_that_is_killed_leaves_the_old_format_whole(old_process, cli):
    before = old_process("SELECT * FROM steps ORDER BY number").fetchall()
    for part in ("steps", "layers", "memories"):
        assert subprocess.run([sys.executable, "-c", KILLED_AFTER, part]).returncode == -9
        assert old_process("SELECT * FROM steps ORDER BY number").fetchall() == before
    with Memory(session="release") as memory:
        expect_whole(memory, cli)


def test_the_upgrade_undoes_a_step_that_was_its_own_parent(old_process, cli):
    old_process("UPDATE steps SET parent = number, enclosing = number WHERE name = 'send'")
    assert cli.json("doctor")["ok"] and len(cli.json("tree", "--session", "release")) == 6
    assert cli.json("import", "-", stdin=cli("export").stdout)["steps"] == 0


def test_a_step_that_the_old_release_still_runs_is_not_repeated(old_process, cli, database):
    lease = Path(".agentmem/local/lease-0123456789abcdef")
    lease.parent.mkdir(parents=True)
    token = "0123456789abcdef" if database == "sqlite" else "0123456789abcdef:1-1:3600"
    job = ("run", "greet", "--session", "release", "--idempotent", "--", "echo", "hello")
    with lease.open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        old_process(f"UPDATE steps SET status = 'running', lease = '{token}' WHERE name = 'greet'")
        if database == "postgres":
            old_process("UPDATE steps SET heard = now()")
        assert "still running" in cli(*job, expect=75).stderr
        old_process("UPDATE steps SET status = 'done', lease = NULL WHERE name = 'greet'")
    assert cli(*job).stdout == "hello\n" and cli.json("show", "greet", *job[2:4])["number"] == 1


def test_the_old_release_can_no_longer_write_the_markdown_files(old_process, cli):
    """It would publish private errors. This is the query with which it begins."""
    cli("sessions")
    with pytest.raises(Exception, match=r"no such table|does not exist"):
        old_process("SELECT revision FROM layers WHERE name = 'errors'")


def test_a_step_that_the_old_release_adds_after_the_upgrade_counts(old_process):
    with Memory(session="release") as memory:
        memory.sessions()
        old_process(
            """INSERT INTO steps (session, number, name, status, parent, started, ended, data)
            SELECT id, 7, 'late', 'done', 4, updated, updated, NULL FROM sessions
            WHERE name = 'release'"""
        )
        old_process("UPDATE sessions SET last_number = 7, head = 7, done = done + 1")
        assert memory.step("late", pytest.fail) is None
        assert memory.checkpoint("next")["number"] == 8


@pytest.mark.sqlite_only
def test_an_old_store_in_a_read_only_folder_is_read_as_it_is(cli):
    install(FIXTURES[0])
    before = Path(".agentmem/memory.db").read_bytes()
    with read_only(".agentmem") as attempt:
        for words in (
            "done greet --session release",
            "get page",
            "notes",
            "recall deploy",
            "doctor",
        ):
            assert (done := attempt(words)).returncode == 0, done
        assert attempt("sql SELECT(count(*))FROM(steps)").stdout == "6\n"
        Path("export.jsonl").write_text(attempt("export").stdout)
        assert attempt("checkpoint a").returncode == 74
    assert Path(".agentmem/memory.db").read_bytes() == before
    with Memory("copy", "release") as memory:
        memory.import_("export.jsonl")
        assert memory.done("greet") and memory.get("page") == 3


@pytest.mark.sqlite_only
def test_an_old_store_with_a_destroyed_header_is_left_alone_and_repaired_whole(cli):
    install(FIXTURES[0])
    damaged = b"\xee" * 100 + Path(".agentmem/memory.db").read_bytes()[100:]
    Path(".agentmem/memory.db").write_bytes(damaged)
    assert "doctor --repair" in cli("get", "page", expect=74).stderr
    cli("doctor", "--repair")
    assert [kept.read_bytes() for kept in Path(".agentmem").glob("damaged-*/*.db")] == [damaged]
    with Memory(session="release") as memory:
        expect_whole(memory, cli)


@pytest.mark.sqlite_only
def test_an_old_store_with_random_damage_is_repaired_and_repeats_no_step():
    chance, whole = random.Random(1), 0
    for folder in map(str, range(int(os.environ.get("DAMAGE_EXAMPLES", 12)))):
        install(FIXTURES[0], folder)
        with open(f"{folder}/memory.db", "r+b") as file:
            file.seek(chance.randrange(len(file.read()) // 512) * 512)
            file.write(chance.randbytes(512))
        with Memory(folder, "release", notify=len) as memory:
            assert memory.doctor(repair=True)["ok"]
            with suppress(NeedsDecision):
                assert memory.run("greet", ["echo", "hello"])["skipped"]
                whole += 1
    assert whole >= 8


@each_format
def test_an_export_imports_whole(fixture, cli):
    with Memory(session="release") as memory:
        memory.import_(fixture / "export.jsonl")
        expect_whole(memory, cli)


@pytest.mark.sqlite_only
@each_format
def test_an_export_adds_nothing_to_the_store_that_it_was_made_from(fixture, cli):
    install(fixture)
    with Memory(session="release") as memory:
        assert not any(memory.import_(fixture / "export.jsonl").values())
        expect_whole(memory, cli)


def test_an_old_export_with_a_step_that_is_its_own_parent_imports_whole(cli):
    export = (FIXTURES[0] / "export.jsonl").read_text()
    cli("import", "-", stdin=export.replace('"parent":2,', '"parent":3,"enclosing":3,'))
    assert cli.json("show", "3", "--session", "release")["parent"] is None
    with Memory(session="release") as memory:
        assert memory.doctor()["ok"] and len(memory.tree()) == 6


@pytest.mark.sqlite_only
def test_a_store_of_a_newer_release_is_refused_and_left_alone(cli):
    cli("checkpoint", "a")
    with closing(sqlite3.connect(path := Path(".agentmem/memory.db"))) as connection:
        connection.execute(f"PRAGMA user_version = {FORMAT + 1}")
    before = path.read_bytes()
    for words in ("done a", "checkpoint b", "doctor --repair"):
        assert "newer agentmem" in cli(*words.split(), expect=74).stderr
    assert path.read_bytes() == before
