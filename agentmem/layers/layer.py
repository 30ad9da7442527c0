"""What the sync needs from a layer, and the rules by which a file's entries are taken in.

All SQL on three tables is here. `revisions` has each layer's revision and one count of its own,
`remarks` has the text that people write around entries, and `removed` has hashes of what is gone.
"""

from __future__ import annotations

import os

from agentmem.exceptions import BadInput
from agentmem.values.checks import MAX_BYTES
from agentmem.values.text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable
    from typing import Any, TypeAlias

    from agentmem.store.base import Store, Transaction
    from agentmem.values import Notify

    Entry: TypeAlias = Any  # as the file shows it; only compared and handed back to its layer
    Remark: TypeAlias = tuple[str, str]  # (place, text): what people write around the entries

STAMP = "agentmem:revision "


class Unreadable(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")


class Document:
    """A parsed file."""

    def __init__(self) -> None:
        self.entries: list[tuple[str, Entry]] = []
        self.remarks: list[Remark] = []
        self.warnings: list[str] = []  # what its author should know; each is said once
        self.removes = True  # whether, in an edit, what it lacks was removed on purpose


class Layer:
    name: str
    append_only = False
    max_bytes = MAX_BYTES  # of its file

    def __init__(self, store: Store, notify: Notify) -> None:
        self.store = store
        self.notify = notify

    # What a layer supplies.

    def parse(self, text: str) -> Document:
        raise NotImplementedError

    def render(self, revision: str) -> str:
        raise NotImplementedError

    def additions(self, since: str, until: str) -> str | None:
        """If append-only: the text from one revision to another, if this process made it all."""
        return None

    def missing_from(self, text: str, revision: str) -> str:
        """If append-only: what the file `text` lacks."""
        raise NotImplementedError

    def compacted(self, text: str, revision: str) -> str:
        """If append-only: the file `text` without what the store no longer holds."""
        return self.render(revision)

    def held(self, id: str) -> Entry | None:
        """The store's entry as the file would show it."""
        raise NotImplementedError

    def put(self, id: str, entry: Entry) -> None:
        raise NotImplementedError

    def delete(self, id: str) -> None:
        raise NotImplementedError

    def is_stand_in(self, entry: Entry) -> bool:
        """Whether the file shows this masked or cut short."""
        return False

    def is_disposable(self, text: str) -> bool:
        """Whether this file needs no sync to disk, since `is_cut_short` knows any part of it."""
        return False

    def is_cut_short(self, raw: bytes) -> bool:
        return False

    def label(self, id: str, entry: Entry) -> str:
        return id

    # What all layers share.

    def write(self) -> Transaction:
        return self.store.write(self.name)

    def touch(self, grown: int = 0) -> str:
        """Give the layer a new revision, which marks its file as out of date. Call in a write."""
        return touch(self.store, self.name, grown)

    def revision(self) -> str:
        return revision(self.store, self.name)

    def recount(self) -> None:
        """Work out again what is kept about rows that were changed directly. Call in a write."""
        self.touch()

    def mark_removed(self, id: str) -> None:
        """Remember a deletion, so that an old copy of the file cannot undo it."""
        add_removed(self.store, self._removal_id(id))

    def was_removed(self, id: str) -> bool:
        return bool(self.store.one("SELECT 1 FROM removed WHERE id = ?", (self._removal_id(id),)))

    def remarks(self) -> list[Remark]:
        sql = "SELECT place, text FROM remarks WHERE layer = ? ORDER BY position"
        return [(place, text) for place, text in self.store.all(sql, (self.name,))]

    def save_remarks(self, remarks: list[Remark]) -> None:
        """Replace all of the layer's remarks. Call in a write."""
        self.store.execute("DELETE FROM remarks WHERE layer = ?", (self.name,))
        self.store.execute_many(
            "INSERT INTO remarks VALUES (?, ?, ?, ?)",
            [(self.name, position, *remark) for position, remark in enumerate(remarks)],
        )
        self.touch()

    def take_in(self, found: Document, base: Document | None) -> list[str]:
        """Apply a file, which is an edit of `base` or else old or foreign. Names what lost."""
        before = dict(base.entries) if base else {}
        lost = []
        with self.write():
            # Renaming what the file shows only in part must not cost the whole.
            renamed = {e for id, e in found.entries if id not in before and self.is_stand_in(e)}
            for id in before.keys() - dict(found.entries).keys() if found.removes else ():
                is_renamed = self.is_stand_in(before[id]) and before[id] in renamed
                if self.held(id) == before[id] and not is_renamed:
                    self.delete(id)
                elif self.held(id) is not None:
                    lost.append(f"the removal of {self.label(id, before[id])}")
            for id, entry in found.entries:
                held = self.held(id)
                edited = base is not None and entry != before.get(id)
                unseen = held is None and not self.was_removed(id)
                if held == entry:
                    continue
                if unseen or (edited and held == before.get(id)):
                    try:
                        self.put(id, entry)
                    except BadInput as refusal:
                        lost.append(f"{self.label(id, entry)} ({refusal.message})")
                elif edited or not (base or self.append_only):
                    lost.append(self.label(id, entry))
            self._take_in_remarks(found, base)
        return lost

    def lacking(self, found: Document, base: Document) -> list[str]:
        """Names the store's entries that `base` shows and `found` does not."""
        shown = dict(found.entries)
        gone = {id: entry for id, entry in base.entries if id not in shown}
        return [self.label(id, entry) for id, entry in gone.items() if self.held(id) is not None]

    def add_remarks(self, remarks: list[Remark]) -> None:
        """Add those of an export that are new. Call in a write."""
        held = self.remarks()
        if new := _without(remarks, _texts(held)):
            self.save_remarks(held + new)

    def _take_in_remarks(self, document: Document, before: Document | None) -> None:
        held, found = self.remarks(), document.remarks
        if before is None or found == before.remarks:
            unseen = _without(found, _texts(held))
            merged = held + [each for each in unseen if not self.was_removed(f"remark {each[1]}")]
        else:
            gone = _texts(before.remarks) - _texts(found) if document.removes else set()
            for text in gone:
                self.mark_removed(f"remark {text}")
            merged = found + _without(held, gone | _texts(found))
        if merged != held:
            self.save_remarks(merged)

    def _removal_id(self, id: str) -> str:
        return short_hash(f"{self.name} {id}", 16)


def touch(store: Store, layer: str, grown: int = 0) -> str:
    """Give a row of `revisions` a new revision, and add to its count."""
    revision = os.urandom(6).hex()
    store.execute(
        """INSERT INTO revisions VALUES (?, ?, ?) ON CONFLICT (name)
        DO UPDATE SET revision = excluded.revision, size = revisions.size + excluded.size""",
        (layer, revision, grown),
    )
    return revision


def revision(store: Store, layer: str) -> str:
    return store.value("SELECT revision FROM revisions WHERE name = ?", (layer,)) or "0"


def size(store: Store, layer: str) -> int:
    return store.value("SELECT size FROM revisions WHERE name = ?", (layer,)) or 0


def add_removed(store: Store, removal_id: str) -> None:
    store.insert("removed", {"id": removal_id}, "ON CONFLICT DO NOTHING")


def stamp_line(revision: str) -> str:
    return f"<!-- {STAMP}{revision} -->"


def stamp_in(line: str) -> str | None:
    """The revision that a line names, if it is one of our stamps."""
    for opening in (f"<!-- {STAMP}", f"# {STAMP}"):
        if line.startswith(opening):
            return next(iter(line[len(opening) :].split()), None)
    return None


def short_hash(text: str, length: int) -> str:
    from xxhash import xxh3_64_hexdigest

    return xxh3_64_hexdigest(text.encode(errors="replace"))[:length]


def tidy(text: str) -> str:
    """Only what a trip through an editor leaves the same."""
    return "\n".join(line.rstrip() for line in printable(text).strip().split("\n"))


def listed(names: list[str]) -> str:
    more = f" and {len(names) - 10:,} more" if names[10:] else ""
    return ", ".join(names[:10]) + more


def paragraphs(place: str, lines: Iterable[str]) -> list[Remark]:
    """Free text as remarks. Joined by blank lines, they are that text again."""
    text = "\n".join(line if line.strip() else "" for line in lines).strip("\n")
    return [(place, paragraph) for paragraph in text.split("\n\n")] if text.strip() else []


def by_place(remarks: Iterable[Remark], places: Collection[str]) -> dict[str, list[str]]:
    """The texts for each place. Those whose place is gone come under the empty one."""
    grouped: dict[str, list[str]] = {}
    for place, text in remarks:
        grouped.setdefault(place if place in places else "", []).append(text)
    return grouped


def _texts(remarks: list[Remark]) -> set[str]:
    return {text for _, text in remarks}


def _without(remarks: list[Remark], texts: set[str]) -> list[Remark]:
    return [remark for remark in remarks if remark[1] not in texts]
