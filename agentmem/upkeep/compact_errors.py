"""Which errors `compact` takes out of the store."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from agentmem.recall.rows import pages
from agentmem.store.walk import walk
from agentmem.upkeep.merge_errors import ERROR, PLACE

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    from agentmem.layers.files import Files
    from agentmem.store.base import Store
    from agentmem.values import Record

# Old, with no fix, nothing that a person wrote under it, and no step still stuck on it.
_STALE = """last_seen <= ?
    AND NOT EXISTS (SELECT 1 FROM fixes WHERE fixes.fingerprint = errors.fingerprint)
    AND fingerprint NOT IN (SELECT place FROM remarks WHERE layer = 'errors')"""


def compact_errors(
    store: Store,
    files: Files,
    cutoff: float,
    stuck_on: set[str],
    save: Callable[[str, Iterable[Record]], None] | None,
) -> int:
    """Returns how many went. Without `save`, which archives records, it only counts them."""
    log = files.synced["errors"]
    if problem := log.problem():  # it may hold fixes that are not taken in
        store.folder.notify(f"ERROR_LOG.md and its errors are left as they are: {problem}")
        return 0
    old = walk(store, "errors", ERROR.order, where=_STALE, values=(cutoff,))
    stale = [row["fingerprint"] for row in old if row["fingerprint"] not in stuck_on]
    if not save:
        return len(stale)
    removed = 0
    if stale:
        save("errors", _records(store, stale))
        removed = files.write(lambda: _delete(store, files, stale, cutoff), "errors")
    if os.path.exists(store.folder / "ERROR_LOG.md"):
        log.rewrite()
    return removed


def _records(store: Store, fingerprints: list[str]) -> Iterator[Record]:
    for fingerprint in fingerprints:
        for kind in (ERROR, PLACE):
            where, values = "fingerprint = ?", (fingerprint,)
            rows = walk(store, kind.table, kind.order, kind.columns, where, values)
            yield from map(kind.record, rows)


def _delete(store: Store, files: Files, fingerprints: list[str], cutoff: float) -> int:
    still_stale = f"SELECT 1 FROM errors WHERE fingerprint = ? AND {_STALE}"
    deleted = 0
    for page in pages(fingerprints):
        with files.errors.write():
            for fingerprint in page:
                if store.one(still_stale, (fingerprint, cutoff)):
                    files.errors.delete(fingerprint)
                    deleted += 1
    return deleted
