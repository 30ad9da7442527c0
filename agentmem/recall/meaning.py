"""Whether a recall searches by meaning, and with which model."""

from __future__ import annotations

from functools import lru_cache

from agentmem.recall.model_files import (
    LastingTrouble,
    ModelUnavailable,
    model_files,
    wanted_model,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.recall.embedder import Model
    from agentmem.store.base import Store
    from agentmem.store.folder import Folder

_SAID = "local/model-notice"


def load_model(store: Store) -> Model | None:
    """None when recall is by keywords alone."""
    folder = store.folder
    try:
        if not (name := wanted_model()):
            return None
        if not store.search.holds_vectors:
            raise ModelUnavailable("the database server has no pgvector")
        return _load(*model_files(name, folder.notify))
    except ModelUnavailable as error:
        if not (isinstance(error, LastingTrouble) and _was_said(folder, error.message)):
            hint = "AGENTMEM_MODEL=off makes that the setting"
            folder.notify(f"{error.message}; recall is keyword-only ({hint})")
        return None


@lru_cache(1)
def _load(tokenizer: str, weights: str) -> Model:
    from agentmem.recall.embedder import Model

    return Model(tokenizer, weights)


def _was_said(folder: Folder, message: str) -> bool:
    """Whether this folder's user has had the message. From now on they have."""
    try:
        with open(folder / _SAID, "a+") as file:
            file.seek(0)
            if message in file.read().splitlines():
                return True
            file.write(f"{message}\n")
    except (OSError, UnicodeError):
        pass
    return False
