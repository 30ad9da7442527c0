"""Notes for the prompt, and how NOTES.md is taken in and written."""

from __future__ import annotations

import time
from contextlib import contextmanager

from agentmem.exceptions import BadInput
from agentmem.layers import note_file, note_layout
from agentmem.layers.layer import Layer, Unreadable, size, tidy
from agentmem.layers.note_file import HEADING, PROSE, Block, NotesDocument, item, note_id
from agentmem.layers.note_page import Page
from agentmem.layers.note_prompt import BUDGET, chosen, written
from agentmem.layers.note_table import NoteRow, NoteTable
from agentmem.redaction import redact
from agentmem.values.checks import check_name
from agentmem.values.text import counted, one_line, typed_prose
from agentmem.values.times import timestamp
from agentmem.ways import Way

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from agentmem.layers.layer import Document, Remark
    from agentmem.layers.note_file import Shown
    from agentmem.results import NoteResult, SavedNote
    from agentmem.store.base import Store
    from agentmem.values import Notify

_NAMED = 10


class Notes(Layer):
    name = "notes"
    max_bytes = 16 * 2**20

    def __init__(self, store: Store, notify: Notify) -> None:
        super().__init__(store, notify)
        self.table = NoteTable(store)
        self._page = Page(self)
        self._last_prompt: tuple[str, set[str]] = ("", set())  # with the revision that it is of
        self._pinned: dict[str, int] = {}  # the lengths of the pinned notes, during a change

    def all(self) -> list[NoteResult]:
        """Oldest first."""
        prompt, absent = self._prompt(), self._page.absent()
        return [_result(note, prompt) for note in self.table.all() if note.id not in absent]

    def count(self) -> int:
        return self.table.count()

    def find(self, reference: str) -> list[NoteResult]:
        """The note with this id, key or text."""
        wanted = reference.strip()
        found = [note for note in self.table.all() if wanted in (note.id, note.key, note.text)]
        return [_result(note, self._prompt()) for note in found]

    def for_prompt(self, budget: int | None = None) -> tuple[str, set[str], int]:
        """The prompt's Markdown, the ids of the notes in it, and how many it leaves out."""
        from bisect import bisect_right

        parts, absent = self._chosen(), self._page.absent()
        notes = [note for note in self.table.all() if note.id not in absent]
        blocks = self._page.shown(notes)

        def first(count: int) -> dict[str, str]:
            names = {name for part in parts[:count] for name in part}
            return {note.id: note.text for note in notes if note.id in names}

        texts = first(len(parts))
        if budget is not None and len(written(blocks, texts)) > budget:
            counts = range(1, len(parts))
            texts = first(
                bisect_right(counts, budget, key=lambda n: len(written(blocks, first(n))))
            )
        text = written(blocks, texts) if texts or budget is None else ""
        return text, set(texts), len(notes) - len(texts)

    def standing_over(self, ids: set[str]) -> dict[str, list[str]]:
        """For each of these notes, its headings and the paragraph that leads up to it."""
        blocks, needs = self._page.blocks_and_needs()
        earlier: dict[str, tuple[int, Block]] = {}
        over = {}
        for at, block in enumerate(blocks):
            if block.id in ids:
                needed = sorted(earlier[name] for name in needs.of(block.id) if name in earlier)
                over[block.id] = [self._words_of(each) for _, each in needed]
            if block.kind in (HEADING, PROSE):
                earlier[block.name] = (at, block)
        return over

    def _words_of(self, block: Block) -> str:
        if block.id and (note := self.table.get(block.id)):
            return note.text
        return redact(block.name.strip().partition("\n")[0].lstrip("#").strip())

    def checked(self, text: str, key: str | None) -> tuple[str, str | None]:
        if len(text) <= 10 * BUDGET:
            text = tidy(typed_prose(text, "the note", self.notify))
        if len(text) > BUDGET:
            raise BadInput(
                f"a note holds {BUDGET:,} characters; agentmem remember takes longer text"
            )
        if not text:
            raise BadInput("the note is empty")
        if key is not None and "]" in (key := redact(check_name(key, "key"))):
            raise BadInput("a note's key cannot hold a secret or a ']'")
        return text, key

    def add(self, text: str, key: str | None, pin: bool | None) -> SavedNote:
        """With None for `pin`, a note that is noted again stays as it was."""
        id = note_id(text, key)
        with self._changing() as left:
            old = self.table.get(id)
            note = NoteRow(
                id, text, key, bool(old and old.pinned) if pin is None else pin, time.time()
            )
            if note.pinned and (pinned := self._pinned_size(id)) + len(text) > BUDGET:
                raise BadInput(
                    f"this note's {len(text):,} characters and the {pinned:,} of pinned notes "
                    f"exceed the {BUDGET:,} that fit the prompt",
                    Way("remove a pinned note", "forget", "ID"),
                    Way("or take its pin away", "note", "TEXT", unpin=True),
                    Way("or keep this outside the prompt", "remember", "TEXT"),
                )
            # It keeps its place in the file, although it is now the newest.
            blocks = self._page.with_added(self._page.blocks(), self.table.all()) if old else []
            self.table.save(note)
            self.touch()
            if old:
                if heading := note_layout.heading_over(blocks, id):
                    self.notify(
                        f"this note keeps its place in NOTES.md, under {one_line(heading)!r}"
                    )
                is_changed = old.shown != note.shown
                self._page.save(
                    [item(id, note.shown, b) if is_changed and b.id == id else b for b in blocks]
                )
            self._page.set_absent(self._page.absent() - {id})
        return {**_result(note, set() if id in left else {id}), "left_prompt": left}

    def forget(self, reference: str) -> list[NoteResult]:
        with self._changing():
            found = self.find(reference)
            ids = {note["id"] for note in found}
            for id in ids:
                self.delete(id)
            self._page.save([block for block in self._page.blocks() if block.id not in ids])
        return found

    def recount(self) -> None:
        self._page.touch()
        self.touch(self._outside(self._prompt()) - size(self.store, self.name))

    def add_remarks(self, remarks: list[Remark]) -> None:
        try:
            document = note_file.parse(self._page.text_of(remarks))
        except Unreadable as problem:
            raise BadInput(f"the text of NOTES.md is too long: {problem}") from None
        self._take_in(document, None)

    # The file.

    def parse(self, text: str) -> Document:
        return note_file.parse(text)

    def render(self, revision: str) -> str:
        self._page.blocks()  # which may turn an earlier format's remarks into notes
        return note_file.render(revision, self._page.shown(self.table.all()))

    def take_in(self, found: Document, base: Document | None) -> list[str]:
        assert isinstance(found, NotesDocument)
        assert base is None or isinstance(base, NotesDocument)
        is_laid_out = self._page.is_stored()
        with self._changing():
            names = {block.name for block in found.blocks}
            absent = self._page.absent()
            if base and not found.removes:
                absent |= {block.name for block in base.blocks}
            self._page.set_absent(absent - names)
            if base and is_laid_out and found.blocks == base.blocks:  # the store's may be newer
                return super().take_in(found, base)
            return self._take_in(found, base)

    def held(self, id: str) -> Shown | None:
        note = self.table.get(id)
        return note.shown if note else None

    def put(self, id: str, entry: Shown) -> None:
        text, key, pinned = entry
        if pinned and self._pinned_size(id) + len(text) > BUDGET:
            self.notify(f"no room to pin {self.label(id, entry)}; it is kept without the pin")
            pinned = False
        self._pinned.pop(id, None)
        if pinned:
            self._pinned[id] = len(text)
        self.table.save(NoteRow(id, text, key, pinned, time.time()))
        self.touch()

    def delete(self, id: str) -> None:
        self._pinned.pop(id, None)
        self.table.delete(id)
        self.mark_removed(id)
        self.touch()

    def label(self, id: str, entry: Shown) -> str:
        return repr(one_line(entry[0], 60))

    def _take_in_remarks(self, found: Document, base: Document | None) -> None:
        """The layout stands in for them."""

    def _take_in(self, found: NotesDocument, base: NotesDocument | None) -> list[str]:
        held = self._page.blocks()
        lost = super().take_in(found, base)
        notes = {note.id: note for note in self.table.all()}
        blocks = _agreeing(found, notes)
        known: list[str] = []
        if base is None:
            blocks = self._without_undone(blocks, held)
        elif found.removes:
            known = [block.name for block in base.blocks]
            gone = set(note_layout.places(base.blocks)) - set(note_layout.places(found.blocks))
            for place in gone:
                self.mark_removed(place)
            held = note_layout.without_places(held, gone)
        held = [block for block in held if not block.id or block.id in notes]
        blocks, listed = note_layout.merged(blocks, held, known), list(notes.values())
        if self._page.with_added(blocks, listed) != self._page.with_added(
            self._page.blocks(), listed
        ):
            self._page.save(blocks)
        return lost

    def _without_undone(self, found: list[Block], held: list[Block]) -> list[Block]:
        """An old copy must not put back what a person has since moved, reworded or removed."""
        current, names = set(note_layout.places(held)), {block.name for block in held}
        undone = {
            place
            for block, place in zip(found, note_layout.places(found), strict=True)
            if place not in current and (not block.id or block.id in names)
        }
        return note_layout.without_places(found, set(filter(self.was_removed, undone)))

    # The prompt.

    def _chosen(self) -> list[set[str]]:
        absent, needs = self._page.absent(), self._page.blocks_and_needs()[1]
        return chosen((note for note in self.table.by_priority() if note[0] not in absent), needs)

    def _prompt(self) -> set[str]:
        """The ids of the notes in the prompt."""
        headings = self._page.blocks_and_needs()[1].headings
        return {name for part in self._chosen() for name in part} - headings - self._page.absent()

    def _outside(self, prompt: set[str]) -> int:
        absent = sum(1 for name in self._page.absent() if self.table.get(name))
        return self.table.count() - len(prompt) - absent

    def _pinned_size(self, apart_from: str) -> int:
        return sum(self._pinned.values()) - self._pinned.get(apart_from, 0)

    @contextmanager
    def _changing(self) -> Iterator[list[str]]:
        """A write that ends by naming the notes that left the prompt or never got into it."""
        with self.write():
            known_at, before = self._last_prompt
            before = before if known_at == self.revision() else self._prompt()
            last = self.table.last_position()
            self._pinned = self.table.pinned_lengths()
            ids: list[str] = []
            yield ids
            prompt = self._prompt()
            if grown := self._outside(prompt) - size(self.store, self.name):
                self.touch(grown)
            self._last_prompt = (self.revision(), prompt)
            older = filter(None, map(self.table.get, before - prompt - self._page.absent()))
            notes = [*sorted(older, key=lambda note: note.created), *self.table.all(last)]
            left = list({note.id: note for note in notes if note.id not in prompt}.values())
            ids += [note.id for note in left]
            for note in left[-_NAMED:]:
                self.notify(f"out of the prompt, but kept: note {note.id} {one_line(note.text)}")
            if more := len(left[:-_NAMED]):
                self.notify(
                    f"so are {counted(more, 'more note')}, as the prompt holds {BUDGET:,} "
                    "characters; agentmem notes lists them"
                )


def _agreeing(found: NotesDocument, notes: dict[str, NoteRow]) -> list[Block]:
    """The file's blocks, with each note as the store now has it."""
    right = {id for id, shown in found.entries if id in notes and notes[id].shown == shown}
    blocks = []
    for block in found.blocks:
        note = notes.get(block.id)
        if not block.id or (note and note.shown == found.shown[block.text]):
            blocks.append(block)
        elif note and block.id not in right:
            blocks.append(item(note.id, note.shown, block))
            right.add(note.id)
    return blocks


def _result(note: NoteRow, prompt: set[str]) -> NoteResult:
    return {
        "id": note.id,
        "key": note.key,
        "text": note.text,
        "pinned": note.pinned,
        "in_prompt": note.id in prompt,
        "created": timestamp(note.created) or "",
    }
