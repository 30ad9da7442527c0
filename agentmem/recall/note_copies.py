"""Notes are searched through copies among the memories, so one ranking serves both."""

from __future__ import annotations

from agentmem.recall.checks import new_row
from agentmem.recall.rows import SCOPE, Rows

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.store.base import Store

_REVISION = "SELECT revision FROM layers WHERE name = 'notes'"


def copy_notes(store: Store) -> None:
    """Bring the copies up to date. It writes only if the notes have changed."""
    rows = Rows(store)
    if store.value(_REVISION) in (None, rows.mark("notes")):
        return
    with store.write(SCOPE):
        rows.set_mark("notes", store.value(_REVISION))
        notes = store.all("SELECT id, key, text, created FROM notes ORDER BY position DESC")
        copies = {(c["uid"], c["key"], c["text"], c["at"]): c for c in rows.select("id < 0")}
        lowest = min((copy["id"] for copy in copies.values()), default=0)
        fresh = [note for note in notes if not copies.pop(tuple(note), None)]
        rows.delete(list(copies.values()))
        added = [
            new_row(text, {"id": lowest - n, "uid": uid, "key": key, "kind": "note", "at": created})
            for n, (uid, key, text, created) in enumerate(fresh, 1)
        ]
        if added:
            rows.add(added)
