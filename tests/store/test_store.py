"""The SQLite file and its lock."""

import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

from agentmem.store import open_store
from agentmem.store.base import FORMAT
from agentmem.store.folder import Folder
from agentmem.store.sqlite.connections import empty_database

pytestmark = pytest.mark.sqlite_only
DATABASE = Path(".agentmem/memory.db")


def pragma(text, path=DATABASE):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(f"PRAGMA {text}").fetchall()


def test_the_database_is_private_versioned_wal_with_incremental_vacuum(cli):
    cli("init")
    assert stat.S_IMODE(DATABASE.stat().st_mode) == 0o600
    settings = [pragma(name)[0][0] for name in ("journal_mode", "auto_vacuum", "user_version")]
    assert settings == ["wal", 2, FORMAT]


def test_a_copy_is_one_private_file_that_opens_as_a_store(memory, cli):
    memory.checkpoint("a")
    Path("copy").mkdir()
    memory._project.store.maintenance.copy_to("copy/memory.db")
    assert [path.name for path in Path("copy").iterdir()] == ["memory.db"]
    assert stat.S_IMODE(Path("copy/memory.db").stat().st_mode) == 0o600
    assert pragma("journal_mode", "copy/memory.db") == [("wal",)]
    cli("done", "a", "--dir", "copy")


def test_an_empty_project_answers_every_kind_of_query_as_an_empty_store_does():
    for sql in (
        "SELECT name FROM sessions",
        "SELECT count(*) FROM sessions",
        "SELECT 1",
        "SELECT 1 + (count(*)) FROM sessions",
        "SELECT done AND (lost OR floor) FROM sessions",
        "SELECT (SELECT name FROM sessions)",
        "SELECT name FROM sessions UNION SELECT 'x'",
        "SELECT n FROM (SELECT count(*) AS n FROM sessions)",
        "SELECT value FROM json_each('[1]')",
        "SELECT name FROM sqlite_master",
    ):
        with closing(open_store(Folder(None, print))) as store, closing(empty_database()) as empty:
            assert store.all(sql) == empty.execute(sql).fetchall()
    assert not DATABASE.parent.exists()


@pytest.mark.parametrize("words", ["done a", "get a"])
def test_a_common_read_in_an_empty_project_builds_no_tables(cli, words):
    said = cli(*words.split(), env={"PYTHONPROFILEIMPORTTIME": "1"}, expect=1).stderr
    assert "agentmem.store.sqlite.store" in said and "migrations" not in said


def test_a_newer_format_is_refused_and_left_alone(cli):
    cli("checkpoint", "a")
    pragma(f"user_version = {FORMAT + 1}")
    before = DATABASE.read_bytes()
    for words in (("done", "a"), ("checkpoint", "b"), ("run", "c", "--", "touch", "ran")):
        assert "newer agentmem" in cli(*words, expect=74).stderr
    assert DATABASE.read_bytes() == before
    assert not Path("ran").exists()


def test_a_store_that_stays_busy_exits_75_and_can_still_be_read(cli):
    cli("checkpoint", "a")
    with Folder(None, print).lock:
        cli("checkpoint", "b", env={"AGENTMEM_BUSY_TIMEOUT": "0.1"}, expect=75)
        cli("done", "a")
    assert cli.json("checkpoint", "b")["number"] == 2
