"""NOTES.md as the store keeps it: the file's blocks, one in each of the layer's remarks.

A note that `note` has added gets its block only when the file is next edited.
"""

from __future__ import annotations

import json

from agentmem.layers import note_layout
from agentmem.layers.layer import by_place, revision, touch
from agentmem.layers.note_file import HEADING, TITLE, Block, item
from agentmem.layers.note_prompt import Needs
from agentmem.store.folder import replace_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.layers.layer import Remark
    from agentmem.layers.note_table import NoteRow
    from agentmem.layers.notes import Notes

_REVISION = "notes layout"  # It has one of its own, so that many writes can share one reading.
_ABSENT = "local/NOTES.md.absent"


class Page:
    def __init__(self, notes: Notes) -> None:
        self._notes, self._store = notes, notes.store
        self._read: tuple[str, list[Block], Needs] | None = None

    def is_stored(self) -> bool:
        return any(map(_is_block, self._notes.remarks()))

    def touch(self) -> None:
        touch(self._store, _REVISION)

    def blocks(self) -> list[Block]:
        return self.blocks_and_needs()[0]

    def blocks_and_needs(self) -> tuple[list[Block], Needs]:
        current = revision(self._store, _REVISION)
        if not self._read or self._read[0] != current:
            remarks = self._notes.remarks()
            if not all(map(_is_block, remarks)):  # They are of format 1, and become notes.
                with self._notes.write():
                    self._notes.save_remarks([])
                    self._notes.add_remarks(remarks)
                    self._notes.recount()
                return self.blocks_and_needs()
            lengths = self._notes.table.lengths() if remarks else {}
            blocks = [
                Block(place.split(" ")[0], text, place.split(" ")[1]) for place, text in remarks
            ]
            blocks = [block for block in blocks if not block.id or block.id in lengths]
            self._read = (current, blocks, Needs(blocks, lengths))
        return self._read[1:]

    def save(self, blocks: list[Block]) -> None:
        if blocks != self.blocks():
            self._notes.save_remarks(
                [(f"{block.kind} {block.id}", block.source) for block in blocks]
            )
            self.touch()

    def text_of(self, remarks: list[Remark]) -> str:
        """The file that stored remarks stand for. Format 1 placed each above a note, by its id."""
        if all(map(_is_block, remarks)):
            return "\n".join(text for _, text in remarks)
        notes = self._notes.table.all()
        texts, lines = by_place(remarks, {note.id for note in notes}), [TITLE, ""]
        for note in notes:
            lines += [f"\n{text}\n" for text in texts.get(note.id, [])]
            lines.append(item(note.id, note.shown).source)
        lines += [f"\n{text}" for text in texts.get("", [])]
        return "\n".join(lines).replace("\n\n\n", "\n\n")

    @staticmethod
    def with_added(blocks: list[Block], notes: list[NoteRow]) -> list[Block]:
        placed = {block.id for block in blocks}
        added = [item(note.id, note.shown) for note in notes if note.id not in placed]
        return note_layout.with_added(blocks, added)

    def shown(self, notes: list[NoteRow]) -> list[Block]:
        """The blocks of this checkout's file."""
        absent = self.absent()
        blocks = [b for b in self.blocks() if b.kind == HEADING or b.name not in absent]
        blocks = note_layout.without_empty(blocks, lambda heading: heading.name in absent)
        return self.with_added(blocks, [note for note in notes if note.id not in absent])

    def absent(self) -> set[str]:
        """The blocks that a commit has taken out of this checkout. Other branches keep them."""
        try:
            with open(self._store.folder / _ABSENT, "rb") as file:
                return set(json.load(file))
        except (OSError, ValueError):
            return set()

    def set_absent(self, names: set[str]) -> None:
        if names != self.absent():
            content = json.dumps(sorted(names)).encode()
            replace_file(self._store.folder / _ABSENT, content, durable=True)


def _is_block(remark: Remark) -> bool:
    return " " in remark[0]
