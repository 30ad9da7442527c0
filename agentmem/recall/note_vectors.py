"""All SQL on `note_vectors`, which saves embedding every note at every recall.

A vector is kept under a hash of the model and the note's text, so it is never out of date.
"""

from __future__ import annotations

from agentmem.exceptions import Busy, StoreError
from agentmem.recall.rows import SCOPE, digest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from agentmem.recall.embedder import Model
    from agentmem.store.base import Store
    from agentmem.store.search import Vectors


def vectors_of(texts: Sequence[str], store: Store, model: Model) -> Vectors:
    """A row for each of the notes' texts. Vectors of any other text are dropped."""
    import numpy as np

    names = [digest(f"{model.identity} {text}") for text in texts]
    held: dict[str, bytes] = dict(store.all("SELECT digest, vector FROM note_vectors"))
    if missing := {name: text for name, text in zip(names, texts, strict=True) if name not in held}:
        vectors = model.embed(list(missing.values())).astype("<f2")
        made = {name: vector.tobytes() for name, vector in zip(missing, vectors, strict=True)}
        _save(store, made, stale=held.keys() - set(names))
        held |= made
    packed = np.frombuffer(b"".join(held[name] for name in names), "<f2")
    return packed.reshape(len(names), -1).astype(np.float32)


def clear_note_vectors(store: Store) -> None:
    with store.write(SCOPE):
        store.execute("DELETE FROM note_vectors")


def _save(store: Store, made: dict[str, bytes], stale: set[str]) -> None:
    try:
        with store.write(SCOPE):
            store.execute_many("DELETE FROM note_vectors WHERE digest = ?", zip(stale))
            sql = "INSERT INTO note_vectors VALUES (?, ?) ON CONFLICT DO NOTHING"
            store.execute_many(sql, made.items())
    except (StoreError, Busy):
        pass  # the next recall embeds them again
