"""What a power cut can leave of the Markdown files and their shadows is never taken for an edit."""

import os
from pathlib import Path

import pytest
from test_sync import FILES, LOG, NOTES, STATE, contents, edit, filled  # noqa: F401

from agentmem import Memory

pytestmark = pytest.mark.sqlite_only


def shadow_of(file):
    return file.parent / "local" / f"{file.name}.shadow"


def seen():
    with Memory(notify=lambda message: None) as memory:
        return contents(memory), memory.resume()["text"]


@pytest.mark.parametrize("shadow", ["new", "old", "missing"])
def test_every_start_of_state_md_changes_nothing_and_is_written_again(memory, shadow):
    memory.set("city", "서울")
    old_shadow = shadow_of(STATE).read_bytes()
    memory.set("cursor", "page42")
    memory.checkpoint("첫째")
    whole, expected = STATE.read_bytes(), seen()
    shadows = {"new": shadow_of(STATE).read_bytes(), "old": old_shadow, "missing": b""}
    for size in range(1, len(whole)):
        STATE.write_bytes(whole[:size].ljust(len(whole) if size % 7 == 0 else 0, b"\0"))
        shadow_of(STATE).write_bytes(shadows[shadow])
        assert seen() == expected, size
        assert STATE.read_bytes() == whole, size


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_a_torn_shadow_makes_no_edit_of_an_old_file(memory, filled, file):  # noqa: F811
    old = file.read_bytes()
    memory.set("phase", "two")
    memory.note("newer")
    memory.log_error("newer", fix="wait")
    shadow, new, expected = shadow_of(file).read_bytes(), file.read_bytes(), seen()
    for size in range(0, len(shadow), 41):
        for torn in (shadow[:size], shadow[:size].ljust(len(shadow), b"\0")):
            for content in (old, new):
                file.write_bytes(content)
                shadow_of(file).write_bytes(torn)
                assert seen() == expected, size


@pytest.mark.parametrize("file", [NOTES, LOG], ids=lambda file: file.name)
def test_a_file_cut_within_a_line_is_restored(memory, filled, messages, file):  # noqa: F811
    whole = file.read_bytes()
    os.truncate(file, whole.index(b"brief" if file == NOTES else b"old server"))
    assert contents(memory) == filled
    assert whole.splitlines()[-1] in file.read_bytes()
    assert "cut short" in messages[-1]


def test_removing_the_last_note_is_still_an_edit(memory, filled):  # noqa: F811
    edit(NOTES, "\n- be brief\n", "")
    assert contents(memory)[1] == ["use pnpm"]


def test_whatever_holds_a_persons_text_is_on_disk_before_it_replaces_their_file(
    memory, monkeypatch
):
    memory.init()
    synced, fsync = set(), os.fsync
    monkeypatch.setattr(os, "fsync", lambda fd: (synced.add(os.fstat(fd).st_ino), fsync(fd)))

    def is_synced(file, change):
        synced.clear()
        change()
        return Path(file).stat().st_ino in synced

    assert is_synced(NOTES, lambda: memory.note("a"))
    assert is_synced(LOG, lambda: memory.log_error("a"))
    assert not is_synced(STATE, lambda: memory.checkpoint("a"))
    STATE.write_text(STATE.read_text() + "\nmy plan\n")
    memory.get()
    assert is_synced(STATE, lambda: memory.checkpoint("b"))


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_a_file_with_a_sector_of_zeros_is_written_again(memory, filled, file):  # noqa: F811
    whole = file.read_bytes()
    file.write_bytes(bytes(512) + whole[-40:])
    assert contents(memory) == filled
    assert b"\0" not in file.read_bytes()
