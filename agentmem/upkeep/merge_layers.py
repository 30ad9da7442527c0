"""Takes imported state and notes into the store. It never replaces what the store says."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agentmem.exceptions import BadInput
from agentmem.layers.layer import size
from agentmem.layers.notes import BUDGET
from agentmem.upkeep.records import Kind

if TYPE_CHECKING:
    from collections import Counter
    from collections.abc import Iterable

    from agentmem.layers.files import Files
    from agentmem.layers.layer import Layer
    from agentmem.store.base import Store
    from agentmem.values import Record

KEY = Kind("key", "state", "position key", "key:text updated:time value:json masked:json")
NOTE = Kind("note", "notes", "position id", "id:text created:time key:text? pinned:count text:text")
REMARK = Kind("remark", "remarks", "layer position", "layer:text place:text text:text")
REMOVED = Kind("removed", "removed", "id", "id:text")
LAYER_KINDS = {kind.name: kind for kind in (KEY, NOTE, REMARK, REMOVED)}
_NAMED = 10


def layers_of(files: Files) -> dict[str, Layer]:
    return {layer.name: layer for layer in (files.state, files.notes, files.errors)}


def recount_notes(files: Files) -> None:
    notes = files.notes
    notes.touch(sum(not note["in_prompt"] for note in notes.all()) - size(notes.store, notes.name))


class LayerMerge:
    def __init__(self, store: Store, files: Files, added: Counter[str]) -> None:
        self._store, self._files, self._added = store, files, added
        self._changed: set[str] = set()
        self._kept: list[str] = []  # where the store has a newer value than the file
        self._remarks: dict[str, set[str]] = {}  # of each layer, before the import

    def take(self, name: str, records: Iterable[Record]) -> None:
        if name not in LAYER_KINDS:
            raise BadInput(f"there is no type of record called {name!r}")
        add = getattr(self, f"_add_{name}")
        for record in records:
            add(LAYER_KINDS[name].row(record))

    def finish(self) -> None:
        if "notes" in self._changed:
            if sum(len(n["text"]) for n in self._files.notes.all() if n["pinned"]) > BUDGET:
                raise BadInput("its pinned notes and the store's do not all fit the prompt")
            recount_notes(self._files)
        for name in self._changed:
            layers_of(self._files)[name].touch()

    def name_what_was_kept(self) -> None:
        if kept := self._kept:
            more = f" and {len(kept) - _NAMED:,} more" * (len(kept) > _NAMED)
            self._store.folder.notify(
                f"the store has newer values, which stay: {', '.join(kept[:_NAMED])}{more}"
            )

    def _add_key(self, row: Record) -> None:
        held = self._store.one("SELECT value, updated FROM state WHERE key = ?", (row["key"],))
        if not held:
            self._files.state.save(**row)
            self._added["keys"] += 1
        elif held[0] != row["value"]:
            self._differs(f"key {row['key']!r}", "unset", older=row["updated"] < held[1])

    def _add_note(self, row: Record) -> None:
        held = self._store.one("SELECT text, created FROM notes WHERE id = ?", (row["id"],))
        if not held:
            last = self._store.value("SELECT coalesce(max(position), 0) FROM notes")
            self._store.insert("notes", row | {"position": last + 1})
            self._added["notes"] += 1
            self._changed.add("notes")
        elif held[0] != row["text"]:
            self._differs(f"note {row['key']!r}", "forget", older=row["created"] < held[1])

    def _add_remark(self, row: Record) -> None:
        name = row["layer"]
        if not (layer := layers_of(self._files).get(name)):
            raise BadInput(f"there is no layer {name!r}")
        if name not in self._remarks:
            self._remarks[name] = {text for _, text in layer.remarks()}
        if row["text"] not in self._remarks[name]:
            sql = "SELECT coalesce(max(position) + 1, 0) FROM remarks WHERE layer = ?"
            self._store.insert("remarks", row | {"position": self._store.value(sql, (name,))})
            self._changed.add(name)

    def _add_removed(self, row: Record) -> None:
        self._store.insert("removed", row, "ON CONFLICT DO NOTHING")

    def _differs(self, what: str, command: str, *, older: bool) -> None:
        if not older:
            raise BadInput(
                f"{what} clashes: the store has another value for it",
                f"remove that with agentmem {command}, or import into another folder with --dir",
            )
        self._kept.append(what)
