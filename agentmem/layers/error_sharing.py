"""Copies a git worktree's fixes to the store that all worktrees share."""

from __future__ import annotations

from agentmem.errors.personal import mask_personal
from agentmem.errors.table import PRIVATE, ErrorTable
from agentmem.layers.error_file import fix_id
from agentmem.layers.error_layer import ErrorLayer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.store.base import Store


def share_fixes(own: Store, shared: Store) -> None:
    """The copies stay out of the main checkout's file, which gets them with the merge."""
    layer, theirs = ErrorLayer(own, own.folder.notify), ErrorTable(shared)
    fixes = layer.table.all_fixes()
    kept = {(fingerprint, text) for fingerprint, _, text in fixes}
    removed = [
        (fingerprint, text)
        for fingerprint, _, text in theirs.all_fixes(borrowed=True)
        if (fingerprint, text) not in kept
        and layer.was_removed(fix_id(fingerprint, mask_personal(text)))
    ]
    if not fixes and not removed:
        return
    their_layer = ErrorLayer(shared, shared.folder.notify)
    with their_layer.write():
        for fingerprint, text in removed:
            theirs.delete_fix(fingerprint, text)
        for fingerprint, created, text in fixes:
            error = layer.table.get(fingerprint)
            if error and not their_layer.was_removed(fix_id(fingerprint, mask_personal(text))):
                if not theirs.get(fingerprint):
                    error.listing, error.attempts = PRIVATE, None
                    theirs.add(error)
                theirs.merge_fix(fingerprint, created, text, borrowed=1)
