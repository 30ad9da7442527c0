"""Which errors `compact` takes out of the store."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from agentmem.errors.table import PRIVATE, ErrorTable
from agentmem.recall.rows import pages
from agentmem.upkeep.merge_errors import ERROR, PLACE

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    from agentmem.layers.errors import Errors
    from agentmem.layers.files import Files
    from agentmem.store.base import Store
    from agentmem.values import Record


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
    table = ErrorTable(store)
    # An error stays while a step is stuck on it, or a person has written something under it.
    kept = stuck_on | {place for place, _ in files.errors.remarks()}
    stale = [each for each in table.unfixed_before(cutoff) if each not in kept]
    if not save:
        return len(stale)
    removed = 0
    if stale:
        save("errors", _records(table, stale))
        removed = files.write(lambda: _delete(files.errors, stale, cutoff), "errors")
    if os.path.exists(store.folder / "ERROR_LOG.md"):
        log.rewrite()
    return removed


def _records(table: ErrorTable, fingerprints: list[str]) -> Iterator[Record]:
    for error in filter(None, map(table.get, fingerprints)):
        yield ERROR.record(error.row())
        for place in table.places(error.fingerprint):
            yield PLACE.record(dict(zip(PLACE.columns, (error.fingerprint, *place), strict=True)))


def _delete(layer: Errors, fingerprints: list[str], cutoff: float) -> int:
    deleted = 0
    remarked = {place for place, _ in layer.remarks()}
    for page in pages(fingerprints):
        with layer.write():
            for error in layer.table.several(page):
                if error.fix or error.last_seen > cutoff or error.fingerprint in remarked:
                    continue  # It came up again meanwhile.
                if error.listing == PRIVATE:
                    layer.table.delete(error.fingerprint)
                else:
                    layer.delete(error.fingerprint)
                deleted += 1
    return deleted
