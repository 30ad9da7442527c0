import random
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from agentmem import Memory
from agentmem.exceptions import NeedsDecision, StoreError

DATABASE = Path(".agentmem/memory.db")
PAGE = 4096
STEPS = 200
sqlite_only = pytest.mark.sqlite_only


def opened(session="job"):
    return Memory(session=session, notify=len)


@pytest.fixture
def store():
    """A closed store, with a long session and a short one."""
    with opened() as memory:
        memory.in_session("short").checkpoint("only")
        steps = [{"name": f"s{n}", "data": f"<{n}>" * 60} for n in range(STEPS)]
        memory.batch([{"command": "checkpoint"} | step for step in steps])
        memory.set("key", "value"), memory.note("Be brief"), memory.remember("We use pnpm")
        memory.export("backup.jsonl")


def overwrite(at, content):
    with DATABASE.open("r+b") as file:
        file.seek(at)
        file.write(content)


def places_of(text):
    """Where SQLite does not wipe what it deletes, only one of them may be the live copy."""
    return [found.start() for found in re.finditer(re.escape(text), DATABASE.read_bytes())]


def spoil_every(text):
    for at in places_of(text):
        overwrite(at, b"\xee")


def destroy_page_with(text):
    overwrite(places_of(text)[0] // PAGE * PAGE, b"\xee" * PAGE)


def destroy_root_of(*names):
    with closing(sqlite3.connect(DATABASE)) as connection:
        roots = dict(connection.execute("SELECT name, rootpage FROM sqlite_master"))
    for name in names:
        overwrite((roots[name] - 1) * PAGE, b"\xee" * PAGE)


def test_a_sound_store_shows_each_layer_and_the_next_step(memory, cli):
    memory.note("a" * 3000), memory.note("b" * 3000)
    report = cli.json("doctor")
    notes = report["layers"][0]
    assert report["ok"] and (notes["name"], notes["size"], notes["limit"]) == ("notes", 6000, 4000)
    assert report["advice"] == [notes["advice"]] and "agentmem remember" in notes["advice"]
    assert "6,000 characters" in cli("doctor").stdout
    assert cli.json("doctor", "--repair")["repaired"] == []


def test_an_unreadable_file_is_named(memory, cli, project):
    memory.note("Be brief")
    (project / ".agentmem/NOTES.md").write_text("- one\n<<<<<<< HEAD\n")
    assert "NOTES.md is not read: line 2" in cli("doctor", expect=1).stdout


def test_a_step_that_is_its_own_parent_is_found_and_repaired(memory, cli):
    memory.checkpoint("a"), memory.checkpoint("b")
    with memory._project.store.write("test"):
        memory._project.store.execute("UPDATE steps SET parent = 2, enclosing = 2 WHERE number = 2")
    assert "step 2 in session 'default' does not come after" in cli("doctor", expect=74).stdout
    assert cli.json("doctor", "--repair")["lost"] == []
    assert [step["name"] for step in cli.json("tree")] == ["a", "b"]


def test_a_damaged_archive_is_named(memory):
    memory.log_error("boom")
    (name,) = memory.compact(older_than=0)["archives"]
    with open(__file__, "rb") as something_else:
        memory._project.store.archive.write(name, something_else)
    assert name in memory.doctor()["problems"][0]


def test_a_damaged_payload_is_found_and_never_replayed(memory, cli):
    job = ("run", "list", "--", "seq", "5000")
    cli(*job), memory.export("backup.jsonl")
    with memory._project.store.write("test"):
        memory._project.store.execute("UPDATE payloads SET body = ?", (b"rubbish",))
    cli(*job, expect=74)
    assert "the output of step 1" in cli("doctor", expect=74).stdout
    cli("doctor", "--repair")
    assert "not kept whole" in cli(*job, expect=75).stderr
    cli("import", "backup.jsonl")
    assert cli(*job).stdout.split()[-1] == "5000"


@sqlite_only
def test_once_damage_is_seen_every_command_exits_74(store, cli):
    destroy_page_with(b"<100>")
    cli("show", "s100", "--session", "job", expect=74)
    damaged = DATABASE.read_bytes()
    for words in (
        "get key", "set a b", "done x", "checkpoint x", "run x -- touch ran", "resume", "notes",
        "log-error x", "recall x", "export", "import backup.jsonl", "compact", "sql SELECT(1)",
        "doctor", "init", "sessions", "tree", "context", "forget x",
    ):  # fmt: skip
        assert "doctor --repair" in cli(*words.split(), expect=74).stderr
    assert DATABASE.read_bytes() == damaged and not Path("ran").exists()


@sqlite_only
def test_repair_keeps_the_file_and_guards_the_session_that_lost_steps(store, cli):
    destroy_page_with(b"<100>")
    damaged = DATABASE.read_bytes()
    assert cli.json("doctor", "--repair")["lost"] == ["job"]
    assert [file.read_bytes() for file in DATABASE.parent.glob("damaged-*/*.db")] == [damaged]
    with opened() as memory:
        assert STEPS - 20 < memory.resume()["done"] < STEPS
        assert memory.get() == {"key": "value"} and memory.recall("pnpm")
        assert memory.in_session("short").step("next", lambda: 1) == 1
        with pytest.raises(NeedsDecision):
            memory.step("s100", lambda: 1)
        assert memory.doctor(accept_loss=True)["lost"] == []
        assert memory.step("s100", lambda: 1) == 1


@sqlite_only
@pytest.mark.parametrize(
    "damage",
    [
        lambda: overwrite(0, b"\xee" * 100),
        lambda: overwrite(0, b"\xee" * PAGE),
        lambda: overwrite(60, b"\x6e" * 4),
        lambda: destroy_root_of("steps_by_name"),
        lambda: spoil_every(b"CREATE INDEX steps_by_fan"),
        lambda: destroy_root_of("notes", "state", "memory_words_data"),
    ],
    ids=["header", "first page", "version", "an index", "its SQL", "what the files hold too"],
)
def test_repair_loses_nothing_that_is_still_there(store, damage):
    damage()
    with opened() as memory:
        assert memory.doctor()["damaged"]
        report = memory.doctor(repair=True)
        assert report["ok"] and not report["advice"]
        assert memory.resume()["done"] == STEPS and memory.get() == {"key": "value"}
        assert memory.notes()[0]["text"] == "Be brief" and memory.recall("pnpm")


@sqlite_only
@pytest.mark.parametrize(
    "damage",
    [
        lambda: DATABASE.write_bytes(b""),
        lambda: DATABASE.write_bytes(b"rubbish" * 9000),
        lambda: DATABASE.write_bytes(DATABASE.read_bytes()[: 40 * PAGE]),
        lambda: DATABASE.rename(f"{DATABASE}-wal"),
        lambda: destroy_root_of("sessions"),
        lambda: destroy_root_of("sessions", "sqlite_autoindex_sessions_1"),
    ],
    ids=["emptied", "overwritten", "cut short", "only a log", "sessions", "sessions and names"],
)
def test_after_a_heavy_loss_nothing_is_repeated_and_a_backup_fills_the_gaps(store, damage):
    damage()
    with opened() as memory:
        with pytest.raises(StoreError):
            memory.resume()
        assert memory.doctor(repair=True)["ok"]
        with pytest.raises(NeedsDecision):
            memory.step("may have run", lambda: 1)
        with pytest.raises(NeedsDecision):
            memory.done("may have run")
        memory.import_("backup.jsonl")
        assert memory.resume()["done"] == STEPS and memory.doctor()["ok"]


@sqlite_only
def test_random_damage_is_always_repaired_and_no_step_is_lost_unannounced(store):
    sound, chance = DATABASE.read_bytes(), random.Random(1)
    for _ in range(25):
        DATABASE.write_bytes(sound)
        overwrite(chance.randrange(len(sound) // 512) * 512, chance.randbytes(512))
        with opened() as memory:
            assert memory.doctor(repair=True)["ok"]
            assert len(memory.tree()) == STEPS or memory.resume()["lost"]


@sqlite_only
def test_a_copy_put_back_by_hand_works_once_doctor_has_seen_it(store, cli):
    sound = DATABASE.read_bytes()
    DATABASE.write_bytes(b"")
    cli("get", "key", expect=74)
    DATABASE.write_bytes(sound)
    cli("doctor")
    assert cli("get", "key").stdout == "value\n"


@sqlite_only
def test_a_program_that_stays_open_writes_to_the_repaired_file(store, cli):
    destroy_page_with(b"<100>")
    with opened("short") as memory:
        memory.checkpoint("before")
        cli("doctor", "--repair")
        memory.checkpoint("after")
        assert cli.json("pending", "--session", "short", stdin="before\nafter\n") == []
