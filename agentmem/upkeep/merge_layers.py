"""Takes imported state and notes into the store. It never replaces what the store says."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agentmem.exceptions import BadInput
from agentmem.layers.layer import add_removed, listed
from agentmem.layers.note_prompt import BUDGET
from agentmem.layers.note_table import NoteRow
from agentmem.upkeep.records import Kind

if TYPE_CHECKING:
    from collections import Counter
    from collections.abc import Iterable

    from agentmem.layers.files import Files
    from agentmem.layers.layer import Layer, Remark
    from agentmem.store.base import Store
    from agentmem.values import Record

KEY = Kind("key", "state", "position key", "key:text updated:time value:json masked:json")
NOTE = Kind("note", "notes", "position id", "id:text created:time key:text? pinned:count text:text")
REMARK = Kind("remark", "remarks", "layer position", "layer:text place:text text:text")
REMOVED = Kind("removed", "removed", "id", "id:text")
LAYER_KINDS = {kind.name: kind for kind in (KEY, NOTE, REMARK, REMOVED)}


def layers_of(files: Files) -> dict[str, Layer]:
    return {layer.name: layer for layer in (files.state, files.notes, files.errors)}


class LayerMerge:
    def __init__(self, store: Store, files: Files, added: Counter[str]) -> None:
        self._store, self._files, self._added = store, files, added
        self._kept: list[str] = []  # where the store has a newer value than the file
        self._remarks: dict[str, list[Remark]] = {}

    def take(self, name: str, records: Iterable[Record]) -> None:
        if name not in LAYER_KINDS:
            raise BadInput(f"there is no type of record called {name!r}")
        add = getattr(self, f"_add_{name}")
        for record in records:
            add(LAYER_KINDS[name].row(record))

    def finish(self) -> None:
        notes = self._files.notes
        if self._added["notes"] and sum(notes.table.pinned_lengths().values()) > BUDGET:
            raise BadInput("its pinned notes and the store's do not all fit the prompt")
        for name, remarks in self._remarks.items():
            layers_of(self._files)[name].add_remarks(remarks)
        if self._added["notes"] or "notes" in self._remarks:
            notes.recount()

    def name_what_was_kept(self) -> None:
        if self._kept:
            self._store.folder.notify(
                f"the store has newer values, which stay: {listed(self._kept)}"
            )

    def _add_key(self, row: Record) -> None:
        held = self._files.state.stored(row["key"])
        if not held:
            self._files.state.save(**row)
            self._added["keys"] += 1
        elif held[0] != row["value"]:
            self._differs(f"key {row['key']!r}", "unset", older=row["updated"] < held[1])

    def _add_note(self, row: Record) -> None:
        table, note = self._files.notes.table, NoteRow(**row)
        held = table.get(note.id)
        if not held:
            table.save(note)
            self._added["notes"] += 1
        elif held.text != note.text:
            self._differs(f"note {note.key!r}", "forget", older=note.created < held.created)

    def _add_remark(self, row: Record) -> None:
        if row["layer"] not in layers_of(self._files):
            raise BadInput(f"there is no layer {row['layer']!r}")
        self._remarks.setdefault(row["layer"], []).append((row["place"], row["text"]))

    def _add_removed(self, row: Record) -> None:
        add_removed(self._store, row["id"])

    def _differs(self, what: str, command: str, *, older: bool) -> None:
        if not older:
            raise BadInput(
                f"{what} clashes: the store has another value for it",
                f"remove that with agentmem {command}, or import into another folder with --dir",
            )
        self._kept.append(what)
