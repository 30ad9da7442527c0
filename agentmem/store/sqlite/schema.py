"""Brings a SQLite database up to date."""

from __future__ import annotations

import sqlite3
from contextlib import closing

from agentmem.store.base import FORMAT
from agentmem.store.migrations import check_not_newer, upgrade
from agentmem.store.migrations.database import Database
from agentmem.store.sqlite.connections import empty_database, format_of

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


def bring_up_to_date(connection: sqlite3.Connection, target: int) -> None:
    database = _Sqlite(connection)
    with connection:
        database.all("BEGIN IMMEDIATE")
        upgrade(database, format_of(connection), target)  # Another process may have come first.
        database.all(f"PRAGMA user_version = {target}")


def fault_before_upgrade(connection: sqlite3.Connection) -> str | None:
    """Why an older store is too damaged to upgrade. Writing to it could ruin what repair needs."""
    connection.execute("BEGIN")  # Another process may be upgrading it.
    try:
        check_not_newer(found := format_of(connection))
        verdict = connection.execute("PRAGMA quick_check(1)").fetchone()[0]
        if verdict != "ok":
            return str(verdict).split("\n")[-1]
        if missing := _columns_of_format(found) - _columns(connection):
            return f"the table {min(missing)[0]} is changed or gone"
        return None
    finally:
        connection.rollback()


def likely_format(connection: sqlite3.Connection) -> int:
    """The format of a damaged file, by its tables, since its header may be wrong or lost."""
    found = _columns(connection)
    return min(range(FORMAT, 0, -1), key=lambda format: len(found ^ _columns_of_format(format)))


def _columns_of_format(format: int) -> set[Row]:
    with closing(empty_database(format)) as connection:
        return _columns(connection)


def _columns(connection: sqlite3.Connection) -> set[Row]:
    return set(
        connection.execute(
            """SELECT tables.name, columns.name
            FROM sqlite_master tables, pragma_table_info(tables.name) columns
            WHERE tables.type = 'table' AND tables.rootpage"""
        )
    )
