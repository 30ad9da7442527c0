"""STATE.md as people and their tools edit it."""

import subprocess
import sys

import pytest
from test_sync import STATE, edit


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("merge PR #12 after #9", "merge PR #12 after #9"),
        ("#fff", "#fff"),
        ("\n  - fix #1\n  - b", ["fix #1", "b"]),
        ("PR #12 # urgent", "PR #12"),
        ("one  #why", "one"),
        ('"a #b" #c', "a #b"),
        ("&x a\nother: *x", "a"),
    ],
)
def test_a_value_is_taken_as_typed(memory, typed, value):
    memory.set("phase", "one")
    edit(STATE, "phase: one", f"phase: one\ntask: {typed}")
    assert memory.get("task") == value
    edit(STATE, "phase: one", "phase: two")
    assert (memory.get("phase"), memory.get("task")) == ("two", value)


def test_what_is_taken_for_a_comment_is_said_once(memory, messages):
    memory.set("phase", "one")
    edit(STATE, "phase: one", "phase: room # 12")
    assert memory.get("phase") == "room"
    edit(STATE, "room", "hall")
    assert memory.get("phase") == "hall"
    assert sum("'# 12'" in message for message in messages) == 1


@pytest.mark.parametrize(
    ("change", "added"),
    [
        (lambda text: f"---\ntags: [work]\n---\n\n{text}", {"tags": ["work"]}),
        (lambda text: f"---\n---\n{text}", {}),
        (lambda text: "---\ntags: [work]\n---" + text.split("---", 2)[2], {"tags": ["work"]}),
        (lambda text: text.split("---", 2)[2], {}),
        (lambda text: text + text, {}),
    ],
    ids=["on top", "empty on top", "in its place", "stripped", "doubled"],
)
def test_another_front_matter_deletes_no_key(memory, change, added):
    memory.set("cursor", "page42")
    STATE.write_text(change(STATE.read_text()))
    assert memory.get() == {"cursor": "page42"} | added
    assert memory.resume()["text"] == ""
    assert STATE.read_text().count("---") == 2


def test_a_tool_that_drops_comments_can_still_remove_a_key(memory):
    memory.set("a", "1")
    memory.set("b", "x")
    lines = STATE.read_text().splitlines(True)
    STATE.write_text("".join(line for line in lines if not line.startswith(("# ", "b:"))))
    assert memory.get() == {"a": "1"}


@pytest.mark.sqlite_only
@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        (f"x: &x {'y' * 50_000}\nl: [{'*x,' * 1000}]", "aliases spell more"),
        (f"x: &x {'y' * 50_000}\nl: [{'{*x : 1},' * 1000}]", "aliases spell more"),
        (f"x: {'y' * 300_000}", "over the limit"),
        ("x: !important", "in quotes"),
        ("[a]: b", "not text"),
        ('x: "\\UFFFFFFFF"', "not read"),
    ],
    ids=lambda value: value[:12],
)
def test_past_a_limit_the_file_is_named_and_not_read(memory, messages, typed, cause):
    memory.set("a", "b")
    edit(STATE, "a: b", f"a: b\n{typed}")
    assert memory.get() == {"a": "b"}
    assert cause in messages[-1]


def test_a_burst_of_checkpoints_at_exit_reaches_the_file():
    program = """import atexit, agentmem
memory = agentmem.Memory()
atexit.register(lambda: [memory.checkpoint(f"step{n}") for n in range(40)])"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "Error" not in done.stderr
    assert "step39" in STATE.read_text()


@pytest.mark.postgres_only
def test_on_a_server_no_step_waits_for_the_file(memory):
    memory.init()
    memory.checkpoint("first")
    assert "first" not in STATE.read_text()
    memory.close()
    assert "first" in STATE.read_text()
