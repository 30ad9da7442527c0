"""The archives of superseded and expired memories. They lie with the store that had them."""

from __future__ import annotations

from itertools import islice
from typing import TYPE_CHECKING

from agentmem.exceptions import StoreError
from agentmem.recall.rows import SCOPE, Rows
from agentmem.recall.sharing import ARCHIVES
from agentmem.recall.stores import home_of, stores_with_memories
from agentmem.recall.transfer import to_record
from agentmem.store.maintenance import let_others_write
from agentmem.upkeep.lines import write_archive

if TYPE_CHECKING:
    from collections.abc import Iterator

    from agentmem.store.archive import Archive
    from agentmem.store.base import Store

_MEMORIES_A_FILE = 2000


def compact_memories(
    store: Store, cutoff: float, *, dry_run: bool, purge: bool
) -> tuple[int, list[str]]:
    """Take out what ended before `cutoff`. Returns how many that is, and the new archives."""
    count = 0
    archives: list[str] = []
    for rows in stores_with_memories(store):
        due = sum(1 for _ in rows.ended_before(cutoff))
        if dry_run or not due:
            count += due
            continue
        try:
            for taken, names in _take_out(rows, cutoff, purge):
                count += taken
                archives += names
            if rows.store is not store:  # `compact` itself gives back only this checkout's space
                rows.store.maintenance.reclaim()
        except StoreError as error:
            if rows.store is store:
                raise
            store.folder.notify(f"the shared memories were not compacted: {error.message}")
    return count, archives


def shared_archives(store: Store) -> dict[str, Archive]:
    """For a git worktree, the shared store's archives of memories, each with its place."""
    if (home := home_of(store)) is store:
        return {}
    return {name: home.archive for name in home.archive.sizes() if name.startswith(f"{ARCHIVES}-")}


def _take_out(rows: Rows, cutoff: float, purge: bool) -> Iterator[tuple[int, list[str]]]:
    while True:
        with rows.store.write(SCOPE):  # or we could archive what is being forgotten
            if not (batch := list(islice(rows.ended_before(cutoff), _MEMORIES_A_FILE))):
                return
            # An expired memory is archived as history, so that importing it clashes with no key.
            rows.supersede([row for row in batch if row.superseded is None], cutoff)
            records = ({"type": "memory"} | to_record(row) for row in batch)
            names = [] if purge else [write_archive(rows.store.archive, ARCHIVES, records)]
            rows.delete(batch)
        yield len(batch), names
        let_others_write()
