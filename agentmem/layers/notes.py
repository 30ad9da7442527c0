"""L1: notes for the prompt, and NOTES.md."""

from __future__ import annotations

import re
import time

from agentmem.exceptions import BadInput
from agentmem.layers.layer import (
    Document,
    Layer,
    by_place,
    paragraphs,
    short_hash,
    size,
    stamp_in,
    stamp_line,
    tidy,
)
from agentmem.redaction import redact
from agentmem.values.checks import check_name
from agentmem.values.text import one_line, prose
from agentmem.values.times import timestamp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeAlias

    from agentmem.values import Record

    Shown: TypeAlias = tuple[str, str | None, bool]  # text, key, pinned

BUDGET = 4000
TITLE = "# Notes"
OVERFLOW = "## Older notes, out of the prompt"

_BULLET = r"(?:[-*+]|\d{1,9}[.)])[ \t]+(?=\S)"
_TAG = r"(?i)\[(?:pinned|key: *([^\]]*[^\]\s]) *)\] +(?=\S)"


class Notes(Layer):
    name = "notes"

    def all(self) -> list[Record]:
        """Oldest first."""
        return self._records("ORDER BY position", (), self._prompt())

    def count(self) -> int:
        return int(self.store.value("SELECT count(*) FROM notes"))

    def recount(self) -> None:
        self.touch(self.count() - len(self._prompt()) - size(self.store, self.name))

    def for_prompt(self, budget: int | None = None) -> tuple[str, set[str], int]:
        """The prompt's Markdown, the ids of the notes in it, and how many it leaves out."""
        notes = [note for note in self.all() if note["in_prompt"]]
        while True:
            text = "\n".join("- " + note["text"].replace("\n", "\n  ") for note in notes)
            if budget is None or len(text) <= max(budget, 0):
                return text, {note["id"] for note in notes}, self.count() - len(notes)
            notes.remove(min(notes, key=lambda note: note["pinned"]))

    @staticmethod
    def checked(text: str, key: str | None) -> tuple[str, str | None]:
        if len(text) > 10 * BUDGET or len(text := tidy(prose(text))) > BUDGET:
            raise BadInput(
                f"a note holds {BUDGET:,} characters; agentmem remember takes longer text"
            )
        if not text:
            raise BadInput("the note is empty")
        if key is not None and "]" in (key := redact(check_name(key, "key"))):
            raise BadInput("a note's key cannot hold a secret or a ']'")
        return text, key

    def add(self, text: str, key: str | None, pin: bool | None) -> Record:
        id = note_id(text, key)
        with self.write():
            before = self._before()
            if pin is None:
                pin = bool(self.store.value("SELECT pinned FROM notes WHERE id = ?", (id,)))
            if pin and (pinned := self._pinned_size(id)) + len(text) > BUDGET:
                raise BadInput(
                    f"this note's {len(text):,} characters and the {pinned:,} of pinned notes "
                    f"exceed the {BUDGET:,} that fit the prompt",
                    "make room: agentmem forget ID, or agentmem note TEXT --unpin",
                    "or shorten it, or keep it outside the prompt with agentmem remember",
                )
            self._save(id, text, key, pin)
            prompt, left = self._settle(*before)
            return self._records("WHERE id = ?", (id,), prompt)[0] | {"left_prompt": left}

    def find(self, reference: str) -> list[Record]:
        """The note with this id, key or text."""
        wanted = reference.strip()
        return [note for note in self.all() if wanted in (note["id"], note["key"], note["text"])]

    def forget(self, reference: str) -> list[Record]:
        with self.write():
            before, found = self._before(), self.find(reference)
            for note in found:
                self.delete(note["id"])
            self._settle(*before)
        return found

    def take_in(self, found: Document, base: Document | None) -> list[str]:
        with self.write():
            before = self._before()
            lost = super().take_in(found, base)
            self._settle(*before)
        return lost

    def parse(self, text: str) -> Document:
        document = Document()
        loose: list[str] = []
        for block in _blocks(text):
            if bullet := re.match(_BULLET, block):
                shown = _read_bullet(block[bullet.end() :])
                document.entries.append((id := note_id(*shown[:2]), shown))
                document.remarks += paragraphs(id, loose)
                loose = []
            elif block.rstrip() not in (TITLE, OVERFLOW, "-") and not stamp_in(block):
                loose.append(redact(block))
        document.remarks += paragraphs("", loose)
        return document

    def render(self, revision: str) -> str:
        notes = self.all()
        remarks = by_place(self.remarks(), {note["id"] for note in notes})

        def section(title: str, in_prompt: bool) -> str:
            lines = [title, ""]
            for note in notes:
                if note["in_prompt"] == in_prompt:
                    if texts := remarks.get(note["id"]):
                        lines += [""] * bool(lines[-1]) + ["\n\n".join(texts), ""]
                    lines.append(_bullet(note))
            return "\n".join(lines).rstrip("\n")

        parts = [section(f"{stamp_line(revision)}\n{TITLE}", True), *remarks.get("", [])]
        if not all(note["in_prompt"] for note in notes):
            parts.append(section(OVERFLOW, False))
        return "\n\n".join(parts) + "\n"

    def held(self, id: str) -> Shown | None:
        row = self.store.one("SELECT text, key, pinned FROM notes WHERE id = ?", (id,))
        return (row[0], row[1], bool(row[2])) if row else None

    def put(self, id: str, entry: Shown) -> None:
        text, key, pinned = entry
        if pinned and self._pinned_size(id) + len(text) > BUDGET:
            self.notify(f"no room to pin {self.label(id, entry)}; it is kept without the pin")
            pinned = False
        self._save(id, text, key, pinned)

    def delete(self, id: str) -> None:
        self.store.execute("DELETE FROM notes WHERE id = ?", (id,))
        self.mark_removed(id)
        self.touch()

    def label(self, id: str, entry: Shown) -> str:
        return repr(one_line(entry[0], 60))

    def _pinned_size(self, apart_from: str) -> int:
        sql = "SELECT sum(length(text)) FROM notes WHERE pinned = 1 AND id <> ?"
        return int(self.store.value(sql, (apart_from,)) or 0)

    def _save(self, id: str, text: str, key: str | None, pinned: bool) -> None:
        self.store.execute("DELETE FROM notes WHERE id = ?", (id,))
        self.store.execute(
            """INSERT INTO notes
            VALUES (?, (SELECT coalesce(max(position), 0) + 1 FROM notes), ?, ?, ?, ?)""",
            (id, time.time(), key, int(pinned), text),
        )
        self.touch()

    def _records(self, clause: str, values: tuple[str, ...], prompt: set[str]) -> list[Record]:
        rows = self.store.all(f"SELECT id, key, text, pinned, created FROM notes {clause}", values)
        return [
            {
                "id": id,
                "key": key,
                "text": text,
                "pinned": bool(pinned),
                "in_prompt": id in prompt,
                "created": timestamp(created),
            }
            for id, key, text, pinned, created in rows
        ]

    def _prompt(self) -> set[str]:
        """The ids of the pinned notes, and of as many of the newest as fit."""
        pinned: dict[str, int] = dict(
            self.store.all("SELECT id, length(text) FROM notes WHERE pinned = 1")
        )
        prompt, below = set(pinned), 2**62
        room = whole_room = BUDGET - sum(pinned.values())
        # One that could never fit does not push others out.
        older = """SELECT id, length(text), position FROM notes
            WHERE pinned = 0 AND length(text) <= ? AND position < ?
            ORDER BY position DESC LIMIT 200"""
        while page := self.store.all(older, (whole_room, below)):
            for id, length, _ in page:
                if (room := room - length) < 0:
                    return prompt
                prompt.add(id)
            below = page[-1][2]
        return prompt

    def _before(self) -> tuple[set[str], int]:
        """What `_settle` compares with: the prompt, and the newest note's position."""
        return self._prompt(), self.store.value("SELECT max(position) FROM notes") or 0

    def _settle(self, before: set[str], last_position: int) -> tuple[set[str], list[str]]:
        """The prompt after a change, and the notes that left it or never got in."""
        prompt = self._prompt()
        outside = self.store.value("SELECT count(*) FROM notes") - len(prompt)
        if grown := outside - size(self.store, self.name):
            self.touch(grown)
        new = self.store.all("SELECT id FROM notes WHERE position > ?", (last_position,))
        sql = "SELECT position, id, text FROM notes WHERE id = ?"
        gone = (before | {id for (id,) in new}) - prompt
        left = sorted(row for id in gone for row in self.store.all(sql, (id,)))
        for _, id, text in left:
            self.notify(f"out of the prompt, but kept: note {id} {one_line(text)}")
        return prompt, [id for _, id, _ in left]


def note_id(text: str, key: str | None) -> str:
    return "n" + short_hash(f"key {key}" if key else f"text {text}", 10)


def _bullet(note: Record) -> str:
    text: str = re.sub(r"<(\\*!--)", r"<\\\1", note["text"])  # a comment would hide what follows it
    if re.match(_TAG, text.lstrip("\\")):
        text = "\\" + text
    tags = "[pinned] " * note["pinned"] + (f"[key: {note['key']}] " if note["key"] else "")
    lines = text.split("\n")
    # git's union merge joins two notes at a shared first or last line, or four shared in a row.
    for at in {*range(0, len(lines), 3), len(lines) - 1} if lines[1:] else ():
        lines[at] += f" <!-- {note['id'][-4:]} -->"
    return f"- {tags}" + re.sub(r"\n(?=.)", "\n  ", "\n".join(lines))


def _read_bullet(text: str) -> Shown:
    key, pinned = None, False
    text = re.sub(r" <!-- [0-9a-f]{4} -->", "", text)
    while tag := re.match(_TAG, text):
        key, pinned = tag[1] or key, pinned or not tag[1]
        text = text[tag.end() :]
    if re.match(_TAG, text.lstrip("\\")):
        text = text[1:]
    text = re.sub(r"<\\(\\*!--)", r"<\1", re.sub(r"\n(?:  ?|\t)", "\n", text))
    return tidy(prose(text)), key, pinned


def _blocks(text: str) -> list[str]:
    """The file's lines. A fenced block is one, and so is a bullet with its indented lines."""
    bullet = rf"^( {{0,3}})({_BULLET}.*(?:\n+\1[ \t].*)*)"
    blocks = re.finditer(rf"(?m){bullet}|^(```|~~~).*\n(?:.*\n)*?\3.*|^.*$", text)
    return [found[2].replace(f"\n{found[1]}", "\n") if found[2] else found[0] for found in blocks]
