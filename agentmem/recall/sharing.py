"""Hands the memories and fixes that a git worktree holds over to the repository's shared store.

A worktree holds some if format 1 wrote them, if a sandbox kept it from the shared store, or if they
were imported. They are committed to the shared store before they leave the worktree's, and a
memory's uid keeps a hand-over that is killed between the two from doubling it. Fixes are
only copied, since the branch's ERROR_LOG.md shows them.
"""

from __future__ import annotations

import time
from contextlib import closing

from agentmem.exceptions import Busy, StoreError
from agentmem.layers.error_sharing import share_fixes
from agentmem.recall.labels import DEFAULT_KIND
from agentmem.recall.rows import SCOPE, Rows, pages
from agentmem.recall.stores import home_of
from agentmem.store.worktrees import other_worktrees

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.recall.rows import Row
    from agentmem.store.base import Store

ARCHIVES = "memories"  # how the names of the archives of memories begin


def collect_from_others(store: Store) -> None:
    """Take over what the repository's other worktrees hold."""
    for other in other_worktrees(store.folder, only_unshared=True):
        with closing(other):
            hand_over(other, home_of(store))


def hand_over(own: Store, shared: Store) -> None:
    """Move what a worktree's store holds. If that cannot be done now, a later call does it."""
    worktree = own.folder.worktree
    assert worktree
    try:
        with own.folder.lock:  # always before the shared store's lock, so that none waits in a ring
            if worktree.has_unshared():
                _move_memories(Rows(own), Rows(shared))
                _move_archives(own, shared)
                share_fixes(own, shared)
                worktree.mark_shared()
    except (StoreError, Busy, OSError):
        pass


def _move_memories(own: Rows, shared: Rows) -> None:
    if not own.last_id():
        return
    with own.store.write(SCOPE):
        with shared.store.write(SCOPE):
            count = _merge(own, shared)
        for page in pages(own.all()):
            own.delete(page)
        own.reindex()  # which leaves no word of them behind
    own.store.search.scrub()
    own.store.folder.notify(
        f"moved the memories of {own.store.folder.path} ({count:,}) to {shared.store.folder.path}, "
        "which all worktrees share; they have new ids"
    )


def _merge(own: Rows, shared: Rows) -> int:
    """Add what the shared store has not seen. Of two texts for one key, the newer is current."""
    count = 0
    outdated: dict[str, bool] = {}  # for each document: whether the shared store's is newer
    for page in pages(own.all()):
        known = {row.uid: row for row in shared.with_uids(row.uid for row in page)}
        for row in page:
            count += 1
            if held := known.get(row.uid):
                if held.superseded is None and row.superseded is not None:
                    shared.supersede([held], row.superseded)
                continue
            if row.section and row.source and row.superseded is None:
                if row.source not in outdated:
                    outdated[row.source] = _settle_document(row.source, own, shared)
                if outdated[row.source]:
                    row.superseded = time.time()
            if row.superseded is not None or not _is_repeat(row, shared):
                row.id = 0
                shared.add([row])
    return count


def _is_repeat(row: Row, shared: Rows) -> bool:
    """Whether the shared store says the same already. Otherwise the older rival is superseded."""
    if row.key is None:
        held = shared.current_with_text(row.text, row.source)
    else:
        held = shared.current_for_key(row.key)
    if held is None:
        return False
    if held.text == row.text and row.source in (None, held.source):
        held.tags = sorted({*held.tags, *row.tags})
        if row.created > held.created:
            held.expires = row.expires
            held.kind = held.kind if row.kind == DEFAULT_KIND else row.kind
        shared.save_labels(held)
        return True
    if row.created > held.created:
        shared.supersede([held], row.created)
    else:
        row.superseded = held.created
    return False


def _settle_document(name: str, own: Rows, shared: Rows) -> bool:
    """Whether the shared store has a newer version. An older one loses the sections that went."""
    ours, theirs = own.current_sections(name), shared.current_sections(name)
    written = max(row.created for row in ours)
    if any(row.created > written for row in theirs):
        return True
    texts = {row.key: row.text for row in ours}
    shared.supersede([row for row in theirs if texts.get(row.key) != row.text], written)
    return False


def _move_archives(own: Store, shared: Store) -> None:
    """`forget` must reach a memory's history from every worktree."""
    for name in own.archive.sizes():
        if name.startswith(f"{ARCHIVES}-"):
            with shared.write(SCOPE), own.archive.open(name) as file:
                if name not in shared.archive.sizes():
                    shared.archive.write(name, file)
            own.archive.delete(name)
