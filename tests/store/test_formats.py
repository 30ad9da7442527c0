"""Every format that was ever released still opens whole. See fixtures/stores/make.py."""

import gzip
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from conftest import ROOT

from agentmem import Memory
from agentmem.store.base import FORMAT

FIXTURES = [ROOT / f"fixtures/stores/format-{number}" for number in range(1, FORMAT)]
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


def schema(path):
    with closing(sqlite3.connect(path)) as connection:
        columns = "SELECT t.name, c.name, c.type FROM sqlite_master t, pragma_table_info(t.name) c"
        indexes = "SELECT name, tbl_name, type FROM sqlite_master WHERE type = 'index'"
        return set(connection.execute(f"{columns} UNION {indexes}"))


@pytest.mark.sqlite_only
@each_format
def test_a_store_opens_whole_and_ends_up_like_a_new_one(fixture, cli):
    shutil.copytree(fixture / "archive", ".agentmem/archive")
    Path(".agentmem/memory.db").write_bytes(
        gzip.decompress((fixture / "memory.db.gz").read_bytes())
    )
    with Memory(session="release") as memory:
        expect_whole(memory, cli)
    cli("remember", "anything", "--dir", "new")
    assert schema(".agentmem/memory.db") == schema("new/memory.db")


@each_format
def test_an_export_imports_whole(fixture, cli):
    with Memory(session="release") as memory:
        memory.import_(fixture / "export.jsonl")
        expect_whole(memory, cli)


@pytest.mark.sqlite_only
def test_a_store_of_a_newer_release_is_refused_and_left_alone(cli):
    cli("checkpoint", "a")
    with closing(sqlite3.connect(path := Path(".agentmem/memory.db"))) as connection:
        connection.execute(f"PRAGMA user_version = {FORMAT + 1}")
    before = path.read_bytes()
    for words in ("done a", "checkpoint b", "doctor --repair"):
        assert "newer agentmem" in cli(*words.split(), expect=74).stderr
    assert path.read_bytes() == before
