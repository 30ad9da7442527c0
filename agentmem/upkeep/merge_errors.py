"""Takes imported errors and fixes into the store. It never replaces what the store says."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agentmem.upkeep.records import Kind

if TYPE_CHECKING:
    from collections import Counter
    from collections.abc import Iterable

    from agentmem.layers.files import Files
    from agentmem.store.base import Store
    from agentmem.values import Record

ERROR = Kind(
    "error", "errors", "fingerprint",
    "fingerprint:text count:count first_seen:time last_seen:time title:text excerpt:text",
)  # fmt: skip
PLACE = Kind(
    "place", "error_places", "fingerprint session step",
    "fingerprint:text session:text step:text last_seen:time",
)  # fmt: skip
FIX = Kind("fix", "fixes", "fingerprint position", "fingerprint:text created:time text:text")
ERROR_KINDS = {kind.name: kind for kind in (ERROR, PLACE, FIX)}


class ErrorMerge:
    def __init__(self, store: Store, files: Files, added: Counter[str]) -> None:
        self._store, self._files, self._added = store, files, added
        self._changed = False
        self._newest_fix: dict[str, float] = {}  # of each error, before the import

    def take(self, name: str, records: Iterable[Record]) -> None:
        add = getattr(self, f"_add_{name}")
        for record in records:
            add(ERROR_KINDS[name].row(record))

    def finish(self) -> None:
        if self._changed:
            self._files.errors.touch()

    def _add_error(self, row: Record) -> None:
        sql = "SELECT count, first_seen, last_seen FROM errors WHERE fingerprint = ?"
        if held := self._store.one(sql, (row["fingerprint"],)):
            # The two may have counted the same failures, so the counts cannot be added.
            merged = {
                "count": max(held[0], row["count"]),
                "first_seen": min(held[1], row["first_seen"]),
                "last_seen": max(held[2], row["last_seen"]),
            }
            self._store.update("errors", merged, fingerprint=row["fingerprint"])
        else:
            self._store.insert("errors", row)
            self._added["errors"] += 1
            self._changed = True

    def _add_place(self, row: Record) -> None:
        self._store.insert("error_places", row, "ON CONFLICT DO NOTHING")

    def _add_fix(self, row: Record) -> None:
        fingerprint = row["fingerprint"]
        held = self._store.all(
            "SELECT position, created, text FROM fixes WHERE fingerprint = ? ORDER BY position",
            (fingerprint,),
        )
        newest = self._newest_fix.setdefault(fingerprint, held[-1][1] if held else 0)
        if all(text != row["text"] for *_, text in held):
            positions = [position for position, *_ in held] or [0]
            position = positions[-1] + 1 if row["created"] >= newest else positions[0] - 1
            self._store.insert("fixes", row | {"position": position})
            self._changed = True
