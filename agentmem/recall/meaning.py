"""Search by meaning: keeps the vectors up to date, and all of one model."""

from __future__ import annotations

from functools import lru_cache

from agentmem.recall.model_files import ModelUnavailable, model_files, wanted_model
from agentmem.recall.rows import CURRENT, PAGE, SCOPE, Rows

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.recall.embedder import Model
    from agentmem.store.base import Store
    from agentmem.values import Progress

_WAITING = f"embedded = 0 AND {CURRENT}"


def ready_model(store: Store, progress: Progress | None) -> Model | None:
    """The model, once every memory has its vector. None when recall is by keywords alone."""
    notify = store.folder.notify
    try:
        if not (name := wanted_model()):
            return None
        if not store.search.holds_vectors:
            raise ModelUnavailable("the database server has no pgvector")
        model = _load(*model_files(name, notify))
    except ModelUnavailable as error:
        notify(f"{error}; recall is keyword-only (AGENTMEM_MODEL=off makes that the setting)")
        return None
    _adopt(store, model)
    _embed_waiting(store, model, progress)
    return model


def vectors_are_from(store: Store, model: Model) -> bool:
    """Ask inside the transaction that uses them: another process may bring another model."""
    return Rows(store).mark("model") == model.identity


@lru_cache(1)
def _load(tokenizer: str, weights: str) -> Model:
    from agentmem.recall.embedder import Model

    return Model(tokenizer, weights)


def _adopt(store: Store, model: Model) -> None:
    if vectors_are_from(store, model):
        return
    with store.write(SCOPE):
        if not vectors_are_from(store, model):
            store.search.clear_vectors()
            store.execute("UPDATE memories SET embedded = 0 WHERE embedded = 1")
            Rows(store).set_mark("model", model.identity)


def _embed_waiting(store: Store, model: Model, progress: Progress | None) -> None:
    """A page at a time, with no lock held while the model works: a kill loses one page."""
    rows = Rows(store)
    total = store.value(f"SELECT count(*) FROM memories WHERE {_WAITING}")
    if total > 10 * PAGE:
        store.folder.notify(
            f"embedding {total:,} memories, once; if stopped, the next recall goes on"
        )
    for done in range(0, total, PAGE):
        if not (page := rows.select(f"{_WAITING} ORDER BY id LIMIT {PAGE}")):
            break
        vectors = model.embed([row["text"] for row in page])
        with store.write(SCOPE):
            if not vectors_are_from(store, model):
                break
            standing = rows.having("id", [row["id"] for row in page])  # not forgotten meanwhile
            texts = {row["id"]: row["text"] for row in standing if row["superseded"] is None}
            kept = [n for n, row in enumerate(page) if texts.get(row["id"]) == row["text"]]
            ids = [page[n]["id"] for n in kept]
            store.search.put_vectors(ids, vectors[kept])
            store.execute_many("UPDATE memories SET embedded = 1 WHERE id = ?", zip(ids))
        if progress and total > PAGE:
            progress(min(done + PAGE, total), total)
