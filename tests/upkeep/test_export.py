import gzip
import io
import json
import os
import stat
import subprocess

import pytest
from conftest import ROOT, wait_until

from agentmem import Memory
from agentmem.exceptions import BadInput, StoreError
from agentmem.integrations.langgraph.history import Threads
from agentmem.recall.rows import FIELDS
from agentmem.steps.model import PACKED
from agentmem.store.sqlite.connections import empty_database
from agentmem.upkeep import records
from agentmem.upkeep.merge_errors import ERROR_KINDS
from agentmem.upkeep.merge_layers import LAYER_KINDS


@pytest.fixture
def other(memory, new_store, tmp_path, messages):
    """A second, empty memory. `cli` now reaches this one's database, if that is on a server."""
    new_store()
    with Memory(tmp_path / "other", notify=messages.append) as opened:
        yield opened


def exported(memory):
    memory.export(file := io.BytesIO())
    return file.getvalue()


def take(memory, content):
    return memory.import_(io.BytesIO(content))


def fill(memory):
    old = memory.in_session("old")
    old.checkpoint("gone"), old.finish(summary="It went well")
    memory.compact(older_than=0)
    memory.checkpoint("plan", data={"topic": "한글 \u2028 \ud800", "big": 2**70}, input=None)
    memory.checkpoint("bytes", stdout=b"\xff\0"), memory.checkpoint("zero", stdout=b"\0")
    for turn in range(3):
        memory.checkpoint("chat", data=["a long message"] * (500 + turn), why="growing")
    memory.checkpoint("wrong"), memory.rewind("chat")
    memory.step("call", lambda: 1.5)
    memory.run("loud", ["sh", "-c", "echo said; printf '\\377' >&2"])
    memory.set("api_token", "hunter2-hunter2"), memory.set("gone", 1), memory.unset("gone")
    memory.note("Use pnpm", key="tool", pin=True), memory.note("Be brief")
    error = memory.log_error("Connection refused", step="call", fix="start it")
    memory.fix(error["fingerprint"], "start it first")
    memory.remember("Oslo", key="city", tag="place"), memory.remember("Rome", key="city")
    Threads(memory._project.store, print).put(
        ("t", "", "1"), name="n", under=None, label={}, state=b"\x81", log=[b"1"]
    )
    with open(f"{memory.dir}/STATE.md", "a") as file:
        file.write("\nMy own plan.\n")


def test_everything_makes_the_round_trip(memory, other):
    fill(memory)
    export = exported(memory)
    kinds = {json.loads(line)["type"] for line in export.split(b"\n")[1:-2]}
    assert kinds == {"session", "step", "payload", "memory", "archive", "log"} | {
        kind.name for kind in (LAYER_KINDS | ERROR_KINDS).values()
    }
    take(other, export)
    assert exported(other) == export
    for method in ("tree", "resume", "sessions", "notes", "errors", "get"):
        assert getattr(other, method)() == getattr(memory, method)()
    assert [other.show(n) for n in range(1, 9)] == [memory.show(n) for n in range(1, 9)]
    assert other.recall("Rome")[0]["key"] == "city"
    assert other.import_("old")["steps"] == 1
    with open(f"{other.dir}/STATE.md") as file:
        assert "My own plan." in (text := file.read()) and "hunter2" not in text


def test_importing_twice_changes_nothing(memory, other):
    fill(memory)
    export = exported(memory)
    take(other, export)
    for target in (memory, other):
        assert not any(take(target, export).values())
        assert exported(target) == export


@pytest.mark.sqlite_only
def test_every_column_is_exported_or_derived():
    exported = {kind.table: set(kind.columns) for kind in (LAYER_KINDS | ERROR_KINDS).values()}
    exported |= {
        "sessions": set(records.SESSION.columns) | {"id", "lease"},
        "losses": {"noticed"},
        "logs": {"session", "number", "started", "upto", "body"},
        "steps": {*records.STEP.columns, *PACKED, "session", "lease"},
        "payloads": set(records.PAYLOAD.columns),
        "memories": {*FIELDS, "embedded", "digest", "terms"},
    }
    schema = {}
    for table, column in empty_database().execute(
        "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c"
    ):
        derived = table in (
            "revisions",
            "payload_uses",
            "recall_marks",
            "note_vectors",
            "error_terms",
            "sqlite_sequence",
        )
        if not derived and column != "position":
            schema.setdefault(table, set()).add(column)
    assert schema == exported


@pytest.mark.sqlite_only
def test_the_manual_names_every_field():
    rows = [line for line in (ROOT / "docs/upkeep.md").read_text().split("\n") if line[:3] == "| `"]
    for kind in (records.SESSION, records.STEP, *(LAYER_KINDS | ERROR_KINDS).values()):
        row = next(row for row in rows if f"`{kind.name}`" in row.split("|")[1])
        assert [field for field in kind.columns if f"`{field}`" not in row] == []


def test_a_running_step_arrives_as_interrupted(memory, cli, request):
    cli.start("run", "long", "--", "sleep", "60")
    wait_until(lambda: memory.resume()["running"])
    export = exported(memory)
    take(memory, export)
    assert memory.show("long")["status"] == "running"
    take(other := request.getfixturevalue("other"), export)
    assert other.show("long")["status"] == "interrupted"


def test_work_moves_to_another_machine_and_back(memory, other):
    memory.checkpoint("a"), memory.checkpoint("b", status="started")
    take(other, first := exported(memory))
    other.checkpoint("b", data="x" * 5000), other.checkpoint("a", data=2)
    assert take(memory, exported(other))["steps"] == 2
    take(memory, first)
    assert (memory.tree(), memory.resume()) == (other.tree(), other.resume())


def test_the_unnamed_session_is_recognised_after_it_was_finished(memory, other):
    memory.checkpoint("a"), memory.checkpoint("a")
    take(other, early := exported(memory))
    memory.compact(older_than=0)
    dated = memory.finish()["name"]
    take(memory, early)
    assert not memory.done("a")
    memory.checkpoint("b")
    take(other, exported(memory))
    assert other.sessions() == memory.sessions()
    assert memory.import_(dated)["steps"] == 1


def test_a_copy_is_archived_when_the_later_state_is_and_keeps_its_own_work(memory, other):
    ours, theirs = other.in_session("s"), memory.in_session("s")
    theirs.checkpoint("a")
    take(other, exported(memory))
    ours.checkpoint("only here")
    theirs.checkpoint("b"), theirs.checkpoint("c"), theirs.finish()
    memory.compact(older_than=0)
    take(other, exported(memory))
    assert other.sessions() == memory.sessions()
    archive = other._project.store.archive
    assert any(b"only here" in gzip.decompress(archive.open(n).read()) for n in archive.sizes())


def test_an_old_backup_revives_neither_a_rewound_step_nor_an_archived_session(memory):
    old = memory.in_session("old")
    old.checkpoint("a", data="shared" * 999), memory.checkpoint("wrong", data="shared" * 999)
    backup = exported(memory)
    old.finish(), memory.rewind(0), memory.compact(older_than=0)
    assert not any(take(memory, backup).values()) and not memory.done("wrong")


CLASHES = {
    "another session of that name": lambda side, n: side.in_session("new").checkpoint("a"),
    "step 2 'b0' is another one": lambda side, n: side.checkpoint(f"b{n}"),
    "step 1 'a' has another result": lambda side, n: side.checkpoint("a", data=n),
    "key 'k' clashes": lambda side, n: side.set("k", n),
    "note 'k' clashes": lambda side, n: side.note(f"text {n}", key="k"),
    "key 'm' clashes": lambda side, n: side.remember(f"text {n}", key="m"),
}


@pytest.mark.parametrize("message", CLASHES)
def test_a_clash_is_named_and_nothing_is_imported(memory, other, message):
    memory.checkpoint("a", status="started")
    take(other, exported(memory))
    memory.in_session("harmless").checkpoint("x")
    for n, side in enumerate((other, memory)):
        CLASHES[message](side, n)
    before = exported(other)
    with pytest.raises(BadInput, match=message):
        take(other, exported(memory))
    assert exported(other) == before


def test_a_newer_value_in_the_store_stays_and_is_named(memory, messages):
    memory.set("k", 1)
    backup = exported(memory)
    memory.set("k", 2)
    take(memory, backup)
    assert memory.get("k") == 2 and "key 'k'" in messages[-1]


def test_a_file_cut_anywhere_imports_nothing(memory, other):
    fill(memory)
    export, empty = exported(memory), exported(other)
    ends = [at + 1 for at, byte in enumerate(export[:-1]) if byte == ord("\n")]
    for cut in [0, *ends, *range(7, len(export) - 2, 499)]:
        with pytest.raises(BadInput, match="nothing was imported"):
            take(other, export[:cut])
    with pytest.raises(BadInput):
        take(other, gzip.compress(export)[:-9])
    assert exported(other) == empty


def test_any_field_that_is_spoilt_is_refused_or_harmless(memory, other):
    fill(memory)
    lines = [json.loads(line) for line in exported(memory).split(b"\n")[:-1]]
    one_of_each = {(line["type"], field): at for at, line in enumerate(lines) for field in line}
    wrong = [[1], "\0", -(2**80), "\ud800"]
    refused = 0
    for number, ((_, field), at) in enumerate(one_of_each.items()):
        spoilt = [*lines[:at], lines[at] | {field: wrong[number % 4]}, *lines[at + 1 : -1]]
        with pytest.raises(BadInput) as refusal:  # at the latest, for the missing last line
            take(other, "".join(json.dumps(line) + "\n" for line in spoilt).encode())
        refused += "cut short" not in refusal.value.message
    assert refused > len(one_of_each) * 0.85 and other.sessions() == []


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"body":"eA', b'"body":"AA', "line 4: payload .* is damaged"),
        (b'"name":"b"', b'"name":"a"', "two current steps"),
        (b'"parent":1', b'"parent":2', "line 5: step 2 does not come after its parent"),
        (b'"records":4', b'"records":5', "should hold 5 records"),
    ],
)
def test_a_fault_is_named_with_its_line(memory, other, old, new, message):
    memory.checkpoint("a"), memory.checkpoint("b", data="x" * 5000)
    with pytest.raises(BadInput, match=message):
        take(other, exported(memory).replace(old, new))


def test_an_export_of_a_newer_release_is_refused(memory):
    with pytest.raises(StoreError, match="newer agentmem"):
        take(memory, b'{"type": "agentmem", "format": 99}\n')


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_a_file_that_windows_saved_again_is_read(memory, other, encoding):
    memory.set("city", "Zürich")
    take(other, exported(memory).decode().replace("\n", "\r\n\r\n").encode(encoding))
    assert other.get() == {"city": "Zürich"}


def test_a_file_is_private_and_may_be_compressed(memory, cli, project):
    memory.set("k", 1)
    assert cli.json("export", "backup.jsonl.gz")["keys"] == 1
    path = project / "backup.jsonl.gz"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert gzip.decompress(path.read_bytes()) == exported(memory)
    memory.unset("k")
    assert cli.json("import", path)["keys"] == 1


@pytest.mark.parametrize("path", [".agentmem/memory.db", ".agentmem/NOTES.md", "no/such", "."])
def test_export_never_overwrites_the_memory_and_names_a_bad_path(memory, cli, path):
    memory.set("k", 1)
    assert path in cli("export", path, expect=2).stderr
    assert cli("get", "k").stdout == "1\n"


def test_a_store_can_be_piped_into_itself(memory):
    memory.checkpoint("large", data=os.urandom(300_000).hex())
    pipe = "agentmem export | agentmem import - --field steps"
    assert subprocess.check_output(pipe, shell=True, timeout=60) == b"0\n"


def test_an_export_shows_one_moment_and_keeps_no_writer_waiting(memory, cli):
    memory.checkpoint("large", data=os.urandom(300_000).hex())
    export = cli.start("export")
    start = export.stdout.read(10)  # it now waits for us, with most still to write
    memory.set("late", 1)
    content = start + export.stdout.read()
    assert export.wait() == 0 and b'"late"' not in content
