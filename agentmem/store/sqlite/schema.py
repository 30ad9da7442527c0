"""Brings a SQLite database up to date."""

from __future__ import annotations

import sqlite3

from agentmem.store.base import FORMAT
from agentmem.store.migrations import upgrade
from agentmem.store.migrations.database import Database

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from agentmem.store.base import Row

_TYPES = {
    "INTEGER": "INTEGER",
    "SERIAL": "INTEGER PRIMARY KEY AUTOINCREMENT",
    "REAL": "REAL",
    "BLOB": "BLOB",
    "TEXT": "TEXT",
    "WITHOUT_ROWID": "WITHOUT ROWID",
}


class _Sqlite(Database):
    is_postgres = False

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def define(self, script: str) -> None:
        # One statement at a time, since `executescript` would commit the open transaction.
        statement = ""
        for part in script.format_map(_TYPES).split(";"):
            if sqlite3.complete_statement(statement := f"{statement}{part};"):
                self.all(statement)
                statement = ""

    def all(self, sql: str, values: Sequence[object] = ()) -> list[Row]:
        return self._connection.execute(sql, values).fetchall()


def bring_up_to_date(connection: sqlite3.Connection) -> None:
    database = _Sqlite(connection)
    with connection:
        database.all("BEGIN IMMEDIATE")
        upgrade(database, database.all("PRAGMA user_version")[0][0])
        database.all(f"PRAGMA user_version = {FORMAT}")
