"""Takes imported errors and fixes into the store. It never replaces what the store says."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agentmem.errors.table import HANDWRITTEN, LOGGED, PRIVATE, PUBLISHED, Error, ErrorTable
from agentmem.exceptions import BadInput
from agentmem.upkeep.records import Kind

if TYPE_CHECKING:
    from collections import Counter
    from collections.abc import Iterable

    from agentmem.layers.files import Files
    from agentmem.store.base import Store
    from agentmem.values import Record

ERROR = Kind(
    "error", "errors", "fingerprint",
    """fingerprint:text count:count first_seen:time last_seen:time title:text excerpt:text
    listing:text= cause:text= terms:text= hint:text? attempts:object?""",
)  # fmt: skip
PLACE = Kind(
    "place", "error_places", "fingerprint session step",
    "fingerprint:text session:text step:text last_seen:time",
)  # fmt: skip
FIX = Kind(
    "fix", "fixes", "fingerprint position",
    "fingerprint:text created:time text:text borrowed:count=0",
)  # fmt: skip
ERROR_KINDS = {kind.name: kind for kind in (ERROR, PLACE, FIX)}


class ErrorMerge:
    def __init__(self, store: Store, files: Files, added: Counter[str]) -> None:
        self._layer, self._table, self._added = files.errors, ErrorTable(store), added
        self._changed = False

    def take(self, name: str, records: Iterable[Record]) -> None:
        for row in map(ERROR_KINDS[name].row, records):
            if name == ERROR.name:
                self._add_error(Error(**row))
            elif name == PLACE.name:
                self._table.add_place(**row)
            elif self._table.merge_fix(**row):
                self._changed = True

    def finish(self) -> None:
        if self._changed:
            self._layer.touch()
            self._layer.mark_unshared()

    def _add_error(self, error: Error) -> None:
        if error.listing not in (LOGGED, PRIVATE, PUBLISHED, HANDWRITTEN):
            raise BadInput("this error has a malformed 'listing'")
        held = self._table.get(error.fingerprint)
        if not held:
            self._table.add(error)
            self._added["errors"] += 1
            self._changed = self._changed or error.listing != PRIVATE
            return
        self._table.update(
            held,
            # The two may have counted the same failures, so the counts cannot be added.
            count=max(held.count, error.count),
            first_seen=min(held.first_seen, error.first_seen),
            last_seen=max(held.last_seen, error.last_seen),
            hint=held.hint or error.hint,
        )
        if held.listing == PRIVATE and error.listing != PRIVATE:
            # The file gets what the other store's file showed, and nothing that was captured here.
            texts = {"title": error.title, "excerpt": error.excerpt, "cause": error.cause}
            self._table.update(held, listing=error.listing, **texts)
            self._changed = True
