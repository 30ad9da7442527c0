"""A small SQLite file under `local/`, for what must stay on this machine whatever the store is."""

from __future__ import annotations

import os
import sqlite3

from agentmem.exceptions import StoreError
from agentmem.store.writer_lock import busy_timeout

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from agentmem.store.folder import Folder


class PersonalStore:
    """Each statement commits by itself, and those in a `with` block commit together.

    The file has a rollback journal and no WAL, so it needs no lock beside SQLite's own.
    """

    def __init__(self, folder: Folder, name: str, schema: str) -> None:
        self._folder, self._schema = folder, schema
        self._path = folder / f"local/{name}"
        self._connection: sqlite3.Connection | None = None

    def read(self, sql: str, *values: object) -> list[Any]:
        """The rows of a query. Reading creates nothing."""
        if not self._connection and not os.path.exists(self._path):
            return []
        return self._execute(sql, values)

    def write(self, sql: str, *values: object) -> list[Any]:
        return self._execute(sql, values)

    def __enter__(self) -> None:
        self.write("BEGIN IMMEDIATE")

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is None:
            self.write("COMMIT")
        else:
            self.close()  # which rolls back

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _execute(self, sql: str, values: Sequence[object]) -> list[Any]:
        try:
            return (self._connection or self._connect()).execute(sql, values).fetchall()
        except sqlite3.DatabaseError as error:
            self.close()
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise StoreError(f"cannot use {self._path}: {error}") from None
            os.unlink(self._path)  # all that it holds would expire within days
            raise StoreError(f"{self._path} was damaged, and starts again empty") from None

    def _connect(self) -> sqlite3.Connection:
        if not os.path.exists(self._path):
            self._folder.create()
            os.close(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600))
        self._connection = sqlite3.connect(self._path, timeout=busy_timeout(), isolation_level=None)
        self._connection.execute("PRAGMA secure_delete = ON")
        if self._connection.execute("PRAGMA user_version").fetchone() == (0,):
            script = f"BEGIN IMMEDIATE; {self._schema}; PRAGMA user_version = 1; COMMIT"
            self._connection.executescript(script)
        return self._connection
