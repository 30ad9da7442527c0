"""A user's query on SQLite, over a connection of its own that can only read."""

from __future__ import annotations

import math
import os
import sqlite3
from contextlib import contextmanager
from typing import TYPE_CHECKING

from sqlite_utils import Database

from agentmem.exceptions import BadInput
from agentmem.store.sqlite.connections import as_unchanging, empty_database
from agentmem.store.views import views

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    from agentmem.store.base import Row
    from agentmem.store.sqlite.store import SqliteStore
    from agentmem.values import Json

_READING = (
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
)
_QUERYS_FAULT = (
    0,  # Python's own objections
    sqlite3.SQLITE_ERROR,
    sqlite3.SQLITE_AUTH,
    sqlite3.SQLITE_TOOBIG,
    sqlite3.SQLITE_MISMATCH,
    sqlite3.SQLITE_READONLY,
)


def query_views(
    store: SqliteStore, query: str, unpack: Callable[[bytes], Iterable[bytes]] | None
) -> tuple[list[str], Iterator[Row]]:
    def as_text(payload: bytes | None) -> str | None:
        if payload and not payload[0]:
            payload = b"".join(unpack(payload)) if unpack else None
        return None if payload is None else payload.decode(errors="replace")

    store.all("SELECT 1")  # a damaged store says so here
    with _blaming(store):
        connection = store.open() if os.path.exists(store.path) else empty_database()
        database = Database(connection, execute_plugins=False)
        database.register_function(as_text, deterministic=True)
        database.execute("PRAGMA query_only = OFF")  # It may be on, and would forbid the views.
        selects = _views("main")
        if "memories" in query.lower() and (shared := _shared_store(store)):
            database.execute("ATTACH ? AS shared", [shared])
            selects["memories"] += f" UNION ALL {_views('shared')['memories']}"
        for name, select in selects.items():
            database.execute(f"CREATE TEMP VIEW {name} AS {select}")
        database.execute("PRAGMA query_only = ON")
        connection.set_authorizer(_only_reading)
        connection.set_progress_handler(lambda: None, 100_000)  # Ctrl-C is heard only in Python
        cursor = connection.execute(query)
    if not cursor.description:
        connection.close()
        raise BadInput("the query is empty")

    def rows() -> Iterator[Row]:
        try:
            with _blaming(store):
                yield from (tuple(map(_as_json, row)) for row in cursor)
        finally:
            connection.close()

    return [column[0] for column in cursor.description], rows()


def _views(schema: str) -> dict[str, str]:
    return views(schema, _time, "as_text({})".format)


def _shared_store(store: SqliteStore) -> str | None:
    """The file in which a git worktree's memories lie, once it is up to date."""
    worktree = store.folder.worktree
    if not worktree or not os.path.exists(path := f"{worktree.shared_path}/memory.db"):
        return None
    worktree.shared.all("SELECT 1")
    return as_unchanging(path) or path


def _only_reading(action: int, table: str | None, *_: object) -> int:
    # The first use of a table function such as json_each looks like a change to the schema.
    declaring = action == sqlite3.SQLITE_UPDATE and table == "sqlite_master"
    return sqlite3.SQLITE_OK if action in _READING or declaring else sqlite3.SQLITE_DENY


@contextmanager
def _blaming(store: SqliteStore) -> Iterator[None]:
    try:
        yield
    except UnicodeEncodeError:
        raise BadInput("the query is not UTF-8") from None
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_INTERRUPT:
            raise KeyboardInterrupt from None
        if code not in _QUERYS_FAULT:
            raise store.explain(error) from None
        names = ", ".join(_views("main"))
        raise BadInput(
            f"the query failed: {error}", f"sql takes one read-only SELECT over {names}"
        ) from None


def _time(column: str) -> str:
    return f"strftime('%Y-%m-%dT%H:%M:%SZ', CAST({column} AS INTEGER), 'unixepoch')"


def _as_json(value: object) -> Json:
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value.hex() if isinstance(value, bytes) else value
