"""Brings a store's indexes up to date before a search, a page at a time: a kill loses one page."""

from __future__ import annotations

import time

from agentmem.recall.rows import PAGE, SCOPE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.recall.embedder import Model
    from agentmem.recall.rows import Rows
    from agentmem.values import Progress

_WORTH_A_NOTICE = 10 * PAGE


def update_terms(rows: Rows, progress: Progress | None) -> None:
    """Take out what has expired, and index anew what an earlier format stored."""
    store = rows.store
    if rows.expired(now := time.time()):
        with store.write(SCOPE):
            rows.supersede(rows.expired(now), now)
    total = rows.last_with_old_terms()
    if total > _WORTH_A_NOTICE:
        store.folder.notify("indexing the memories anew, once; if stopped, the next recall goes on")
    left = total
    while left:
        from agentmem.store.maintenance import let_others_write

        with store.write(SCOPE):
            rows.renew_old_terms()
            left = rows.last_with_old_terms()
        let_others_write()
        if progress and total > PAGE:
            progress(total - left, total)


def update_vectors(rows: Rows, model: Model, progress: Progress | None) -> None:
    """Give every memory a vector from this model. No lock is held while the model works."""
    store = rows.store
    if rows.model() != model.identity:
        with store.write(SCOPE):
            if rows.model() != model.identity:
                rows.change_model(model.identity)
    total = rows.count_to_embed()
    if total > _WORTH_A_NOTICE:
        store.folder.notify(
            f"embedding {total:,} memories, once; if stopped, the next recall goes on"
        )
    for done in range(0, total, PAGE):
        if not (page := rows.page_to_embed()):
            break
        vectors = model.embed([row.text for row in page])
        with store.write(SCOPE):
            if rows.model() != model.identity:  # another process has brought another model
                break
            standing = rows.with_ids(row.id for row in page)  # not forgotten meanwhile
            texts = {row.id: row.text for row in standing if row.superseded is None}
            kept = [n for n, row in enumerate(page) if texts.get(row.id) == row.text]
            ids = [page[n].id for n in kept]
            store.search.put_vectors(ids, vectors[kept])
            rows.mark_embedded(ids)
        if progress and total > PAGE:
            progress(min(done + PAGE, total), total)
