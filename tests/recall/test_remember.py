"""Writing, superseding, forgetting and moving memories."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from agentmem import Memory
from agentmem.exceptions import BadInput, NotFound
from agentmem.recall.memories import Memories
from agentmem.store import Folder, open_store

TOKEN = "ghp_" + "a1B2" * 9


def texts(hits):
    return [hit["text"] for hit in hits]


def files_holding(memory, word):
    files = (path for path in Path(memory.dir).rglob("*") if path.is_file())
    # Another process reads them: closing a database's file here would drop this one's locks on it.
    found = subprocess.run(["grep", "-lai", word, *files], capture_output=True, text=True)
    return [Path(line).name for line in found.stdout.splitlines()]


@pytest.fixture
def memories_in():
    stores = []

    def opened(name):
        stores.append(open_store(Folder(name, print)))
        return Memories(stores[-1])

    yield opened
    for store in stores:
        store.close()


def test_a_repeat_adds_nothing_unless_its_key_or_source_is_new(memory):
    first = memory.remember("We use pnpm", source="chat")
    assert first["new"]
    for labels in ({}, {"source": "chat"}):
        again = memory.remember(" We use pnpm\n", **labels)
        assert (again["id"], again["new"]) == (first["id"], False)
    assert memory.remember("We use pnpm", source="wiki")["new"]
    assert memory.remember("We use pnpm", key="tool")["new"]
    assert not memory.remember("We use pnpm", key="tool")["new"]
    assert len(memory.recall("pnpm")) == 3


def test_a_repeat_can_be_found_by_the_labels_it_came_with(memory):
    memory.remember("We use pnpm", tag=["js"])
    memory.remember("We use pnpm", tag=["tools"], kind="decision")
    assert len(memory.recall("pnpm", tag=["js", "tools"], kind="decision")) == 1


def test_a_key_supersedes_and_history_is_never_recalled(memory):
    old = memory.remember("Deploy on Tuesday", key="day", source="chat")
    new = memory.remember("Deploy on Thursday", key="day", source="chat")
    assert new["superseded"] == old["id"]
    assert texts(memory.recall("deploy tuesday")) == ["Deploy on Thursday"]
    assert memory.remember("Deploy on Tuesday", key="day")["new"]
    assert texts(memory.recall("deploy")) == ["Deploy on Tuesday"]


def test_a_similar_memory_is_pointed_out_and_kept(cli):
    cli("remember", "We prefer pnpm over npm")
    assert "similar to memory 1" in cli("remember", "We prefer npm over pnpm").stderr
    assert cli("remember", "We prefer tea").stderr == ""
    assert len(cli.json("recall", "pnpm")) == 2


def test_racing_writers_leave_one_current_text(cli):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: cli("remember", f"port {n}", "--key", "port"), range(6)))
    assert len(cli.json("recall", "port")) == 1


def test_secrets_are_removed_from_text_and_labels(memory):
    saved = memory.remember(f"log in with {TOKEN}", key=TOKEN, source=f"x {TOKEN}", tag=[TOKEN])
    assert saved["text"] == "log in with [redacted]"
    assert files_holding(memory, TOKEN[4:]) == []
    assert memory.remember("another", key=TOKEN + "x")["superseded"] is None


@pytest.mark.parametrize(
    "words",
    [
        [" "],
        ["x" * 20_001],
        ["text", "--key", ""],
        ["text", "--at", "03/04/2025"],
        ["text", "--file", "a.md"],
        ["--file", "missing.md"],
        ["--file", "-"],
    ],
)
def test_bad_input_writes_nothing(cli, project, words):
    assert cli("remember", *words, expect=2).stderr
    assert list(project.iterdir()) == []


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("2025-03-04", "2025-03-04T00:00"),
        ("2025/3/4", "2025-03-04T00:00"),
        ("4th March 2025", "2025-03-04T00:00"),
        ("Mar 4, 2025 1:56 pm", "2025-03-04T13:56"),
        ("2025년 3월 4일", "2025-03-04T00:00"),
        ("2025-03-04 9:05", "2025-03-04T09:05"),
        ("2025-03-04T09:00+09:00", "2025-03-04T00:00"),
        ("March 2025", "2025-03-01T00:00"),
        ("1741046400", "2025-03-04T00:00"),
    ],
)
def test_times_as_people_type_them(cli, typed, meant):
    assert cli.json("remember", "x", "--at", typed, env={"TZ": "UTC"})["at"] == f"{meant}:00Z"


def test_finish_remembers_its_summary(cli):
    cli("checkpoint", "ship", "--session", "release")
    cli("finish", "--session", "release", "--summary", "The mirrors need ten minutes")
    (hit,) = cli.json("recall", "mirror")
    assert (hit["kind"], hit["source"]) == ("summary", "release")


def test_forget_leaves_no_trace_while_the_store_is_open(memory, cli):
    for n in range(40):
        memory.remember(f"filler number {n}")
        if n % 15 == 0:
            memory.remember(f"the zqxvault code is {n} " + "long " * 2000, key="vault")
    assert len(cli.json("forget", "vault")) == 3
    assert memory.recall("zqxvault") == []
    assert files_holding(memory, "qxvault") == []
    assert len(memory.recall("filler", limit=99)) == 40


def test_forgetting_a_note_leaves_no_trace(memory):
    note = memory.note("the zqxvault is downstairs")
    assert memory.recall("zqxvault")[0]["id"] == note["id"]
    memory.forget(note["id"])
    assert files_holding(memory, "qxvault") == []


def test_forget_asks_when_a_number_is_both_an_id_and_a_key(memory):
    memory.remember("first")
    memory.remember("second", key="1")
    with pytest.raises(BadInput, match="id:1 or key:1"):
        memory.forget("1")
    assert texts(memory.forget("key:1")) == ["second"]
    assert texts(memory.forget("1")) == ["first"]
    with pytest.raises(NotFound):
        memory.forget("1")


def test_writing_loads_no_model(project, monkeypatch):
    monkeypatch.delenv("AGENTMEM_MODEL")
    script = """import sys; from agentmem import Memory
m = Memory(); m.remember("x"); m.checkpoint("a"); m.finish(summary="y")
m.context(); m.context("x", semantic=False)
print({"numpy", "onnxruntime", "huggingface_hub"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", script]) == b"set()\n"


@pytest.mark.sqlite_only
def test_records_make_the_round_trip(memories_in):
    here, there = memories_in("here"), memories_in("there")
    here.remember("old", key="k", tag=["a", "b"], at="2020-01-01")
    here.remember("new", key="k", source="chat")
    records = json.loads(json.dumps(list(here.records())))
    assert (there.restore(records), there.restore(records)) == (2, 0)
    assert list(there.records()) == records
    with Memory("there") as memory:
        assert texts(memory.recall("old new")) == ["new"]


@pytest.mark.sqlite_only
def test_restore_renumbers_but_refuses_a_clash(memories_in):
    here, there = memories_in("here"), memories_in("there")
    here.remember("mine", key="k")
    there.remember("other")
    assert there.restore(here.records()) == 1
    assert [record["id"] for record in there.records()] == [1, 2]

    rival = memories_in("rival")
    rival.remember("fine")
    rival.remember("theirs", key="k")
    with pytest.raises(BadInput, match="'k' clashes"):
        there.restore(rival.records())
    for broken in ({"at": "noon"}, {"text": "\0"}, {"tags": [1]}, {"id": -1}, {"at": 1e99}):
        with pytest.raises(BadInput, match="malformed"):
            there.restore([next(rival.records()) | broken])
    assert there.count() == 2


def test_the_indexes_can_be_built_again(memory, memories_in):
    memory.remember("apples")
    memory.note("apples too")
    before = memory.recall("apple")
    memories_in(memory.dir).reindex()
    assert memory.recall("apple") == before


@pytest.mark.parametrize("tags", [frozenset("ab"), iter("ba"), {"a": 1, "b": 2}.keys()])
@pytest.mark.sqlite_only
def test_tags_may_come_in_any_collection(memory, tags):
    assert memory.remember("apples", tag=tags)["tags"] == ["a", "b"]
    assert memory.recall("apples", tag=frozenset("a"))


def test_a_note_is_forgotten_by_a_text_that_could_not_be_a_key(memory):
    memory.note("two\nlines")
    assert texts(memory.forget("two\nlines")) == ["two\nlines"]
