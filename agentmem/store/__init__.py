"""The record: one small interface over SQLite and PostgreSQL."""

from __future__ import annotations

import os

from agentmem.store.base import Store
from agentmem.store.folder import Folder


def open_store(folder: Folder) -> Store:
    """The store that the environment names. It connects, and is created, on first use."""
    if url := os.environ.get("AGENTMEM_URL"):
        from agentmem.store.postgres.store import PostgresStore

        return PostgresStore(folder, url)
    from agentmem.store.sqlite.store import SqliteStore

    folder.check_not_postgres()
    return SqliteStore(folder)
