"""Connections to the database file, to a new one, and to stand-ins for it."""

from __future__ import annotations

import os
import sqlite3

from agentmem.process.system import sync_to_disk
from agentmem.store.base import FORMAT
from agentmem.store.writer_lock import busy_timeout

SIDES = "local/sides"  # exists in a folder that a host shares with a guest: see sharing.py
SETTINGS = """
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
PRAGMA secure_delete = ON;
PRAGMA temp_store = MEMORY;
PRAGMA journal_size_limit = 8388608;
"""


def connect(path: str) -> sqlite3.Connection:
    return sqlite3.connect(
        path, timeout=busy_timeout(), isolation_level=None, check_same_thread=False, uri=True
    )


def as_unchanging(path: str) -> str | None:
    """How to open a database in a read-only folder, or None if it needs no other way.

    Even a reader of a WAL database makes files beside it, unless told that it cannot change.
    """
    if os.access(os.path.dirname(path), os.W_OK) or os.path.exists(f"{path}-wal"):
        return None
    from pathlib import Path

    return f"{Path(path).as_uri()}?immutable=1"


def format_of(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def upgrade(connection: sqlite3.Connection, target: int = FORMAT) -> None:
    from agentmem.store.sqlite.schema import bring_up_to_date

    bring_up_to_date(connection, target)


def empty_database(format: int = FORMAT) -> sqlite3.Connection:
    connection = connect(":memory:")
    upgrade(connection, format)
    return connection


def upgraded_copy(connection: sqlite3.Connection) -> sqlite3.Connection:
    """For reading an older store that cannot be written. SQLite deletes the copy on closing."""
    copy = connect("")
    connection.backup(copy)
    upgrade(copy)
    copy.execute("PRAGMA query_only = ON")
    return copy


def create_database(path: str, format: int = FORMAT) -> None:
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600))
    connection = connect(path)
    try:
        # Vacuum mode is fixed by the first write, and switching to WAL is one.
        connection.executescript(
            "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA synchronous = 0; PRAGMA secure_delete = ON"
        )
        upgrade(connection, format)
        connection.execute("PRAGMA journal_mode = WAL")
    finally:
        connection.close()
    sync_to_disk(path)
