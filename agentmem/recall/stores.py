"""Which stores hold a checkout's memories.

An ordinary checkout has one. A linked git worktree uses the repository's shared store, and its own
only for what that has not taken over yet (see sharing.py).
"""

from __future__ import annotations

from agentmem.exceptions import StoreError
from agentmem.recall.rows import Rows

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.recall.rows import Row
    from agentmem.store.base import Store

# A memory that waits in a worktree has an id above this, so that no id means two memories.
WAITING_IDS = 10**9


def home_of(store: Store) -> Store:
    """The store in which this checkout's memories belong."""
    worktree = store.folder.worktree
    return worktree.shared if worktree else store


def stores_with_memories(store: Store, *, quiet: bool = False) -> list[Rows]:
    """Those that hold any, the shared one first. If that cannot be read, the rest still answers."""
    found = []
    if worktree := store.folder.worktree:
        try:
            if Rows(worktree.shared).last_id():
                found.append(Rows(worktree.shared))
        except StoreError as error:
            if not quiet:
                store.folder.notify(f"going on without the shared memories: {error.message}")
    if Rows(store).last_id():
        found.append(Rows(store))
    return found


def replaced_at(row: Row, other: Rows) -> float | None:
    """When another store got a newer text for the row's key, if it has one."""
    rival = other.current_for_key(row.key) if row.key is not None else None
    return rival.created if rival and rival.created > row.created else None
