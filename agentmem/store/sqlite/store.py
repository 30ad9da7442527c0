"""The SQLite adapter: one WAL file, written under the folder's lock."""

from __future__ import annotations

import os
import sqlite3
from functools import cached_property

from agentmem.exceptions import AgentmemError, Busy, StoreError
from agentmem.store.base import FORMAT, Damaged, Store
from agentmem.store.folder import sync_to_disk
from agentmem.store.writer_lock import busy_timeout

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from typing import Any

    from agentmem.store.archive import Archive
    from agentmem.store.base import Row
    from agentmem.store.folder import Folder
    from agentmem.store.maintenance import Maintenance
    from agentmem.store.search import Search

SETTINGS = """
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
PRAGMA secure_delete = ON;
PRAGMA temp_store = MEMORY;
PRAGMA journal_size_limit = 8388608;
"""
_NO_FORMAT = 200  # a version this high is damage, and not a newer release
MARK = "-damaged"  # a file beside the database, from when damage is seen until doctor removes it


class SqliteStore(Store):
    def __init__(self, folder: Folder) -> None:
        super().__init__(folder)
        self.path = folder / "memory.db"
        self._connection: sqlite3.Connection | None = None
        self._stand_in: sqlite3.Connection | None = None
        self._writing = False
        self._inode = 0  # of the file that the connection has open

    def all(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        with self.mutex:
            try:
                return (self._connection or self.connection()).execute(sql, values).fetchall()
            except sqlite3.DatabaseError as error:
                raise self.explain(error) from None

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        with self.mutex:
            try:
                self.connection().executemany(sql, rows)
            except sqlite3.DatabaseError as error:
                raise self.explain(error) from None

    def begin(self, scope: str | None, part: str | None) -> None:
        self._writing = scope is not None
        if not self._writing:
            self.all("BEGIN")
            return
        self.folder.lock.__enter__()
        try:
            if self._connection and not self._still_ours():
                self.close()
            if not self._connection and not self._exists():
                self._create()
            self.all("BEGIN IMMEDIATE")
        except BaseException:
            self.folder.lock.__exit__()
            raise

    def end(self, commit: bool) -> None:
        connection = self.connection()
        try:
            if commit:
                self.all("COMMIT")
        finally:
            try:
                connection.rollback()
            finally:
                if self._writing:
                    self.folder.lock.__exit__()

    def close(self) -> None:
        # SQLite checkpoints on closing only when nobody else has the file open: no lock needed.
        with self.mutex:
            for connection in (self._connection, self._stand_in):
                if connection:
                    connection.close()
            self._connection = self._stand_in = None
            self.folder.lock.close()

    def query_views(
        self, query: str, unpack: Callable[[bytes], Iterable[bytes]] | None = None
    ) -> tuple[list[str], Iterable[Row]]:
        from agentmem.store.sqlite.query import query_views

        return query_views(self, query, unpack)

    @cached_property
    def search(self) -> Search:
        from agentmem.store.sqlite.search import SqliteSearch

        return SqliteSearch(self)

    @cached_property
    def archive(self) -> Archive:
        from agentmem.store.archive import FolderArchive

        return FolderArchive(self.folder)

    @cached_property
    def maintenance(self) -> Maintenance:
        from agentmem.store.sqlite.maintenance import SqliteMaintenance

        return SqliteMaintenance(self)

    def connection(self) -> sqlite3.Connection:
        """The database, or while there is none an empty one in memory: reads create nothing."""
        if self._connection:
            return self._connection
        if self._stand_in and self._stand_in.in_transaction:
            return self._stand_in
        if self._exists():
            self._inode = os.stat(self.path).st_ino
            self._connection = self.open()
            return self._connection
        if not self._stand_in:
            self._stand_in = empty_database()
        return self._stand_in

    def open(self) -> sqlite3.Connection:
        """A new connection to the file, whether or not it is marked as damaged."""
        status = os.stat(self.path)
        if not status.st_size:  # SQLite would take it for a new database
            raise self.damaged("the file is empty")
        if not os.major(status.st_dev):  # no disk of this host
            from agentmem.store.sqlite.mounts import refuse_network

            refuse_network(self.folder.path, creating=False)
        try:
            return self._prepared(connect(self.path))
        except sqlite3.OperationalError:
            if os.access(self.folder.path, os.W_OK) or os.path.exists(f"{self.path}-wal"):
                raise
        # Even a reader of a WAL database makes files beside it, unless told that it cannot change.
        from pathlib import Path

        return self._prepared(connect(f"{Path(self.path).as_uri()}?immutable=1"))

    def explain(self, error: sqlite3.DatabaseError) -> AgentmemError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            return Busy(f"another program has held {self.path} for {busy_timeout():g} s")
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return self.damaged(str(error))
        if str(error).startswith(("Could not decode", "unsupported file format")):
            return self.damaged(str(error)[:23])  # the rest would quote the row
        if self.folder.exists() and os.statvfs(self.folder.path).f_bavail < 16:
            return StoreError(f"cannot use {self.path}: the disk is full", "free some space on it")
        return StoreError(f"cannot use {self.path}: {error}")

    def damaged(self, cause: str) -> Damaged:
        """The error, and a mark that gives it to commands that would not touch the damage too."""
        try:
            os.close(os.open(self.path + MARK, os.O_WRONLY | os.O_CREAT, 0o600))
        except OSError:
            pass  # where that cannot be written, nothing else can
        with self.mutex:
            if not self.depth:
                self.close()  # opening it again sees the mark, and later the repaired file
        return Damaged(
            f"{self.path} is damaged: {cause}",
            "agentmem doctor --repair keeps the file and saves what can be read",
        )

    def _exists(self) -> bool:
        if os.access(self.path + MARK, os.F_OK):
            raise self.damaged("an earlier command found it so")
        has_log = os.access(f"{self.path}-wal", os.F_OK)  # asked first, since it is made second
        try:
            return bool(os.stat(self.path))
        except (FileNotFoundError, NotADirectoryError):
            if has_log:
                raise self.damaged("the file is gone, but its write-ahead log is there") from None
            return False
        except OSError as error:
            raise StoreError(f"cannot use {self.path}: {error.strerror}") from None

    def _still_ours(self) -> bool:
        """A write to a file that a repair has replaced, or is about to, would be lost."""
        try:
            same_file = os.stat(self.path).st_ino == self._inode
        except OSError:
            return False
        return same_file and not os.access(self.path + MARK, os.F_OK)

    def _prepared(self, connection: sqlite3.Connection) -> sqlite3.Connection:
        try:
            found = _format(connection)
            if not 0 < found < _NO_FORMAT:
                raise self.damaged("it has no format version")
            connection.executescript(SETTINGS)
            if found != FORMAT:
                with self.folder.lock:
                    _upgrade(connection)
        except BaseException as error:
            connection.close()
            if isinstance(error, UnicodeDecodeError):  # SQLite's message quotes the rubbish
                raise self.damaged("its schema is malformed") from None
            raise
        return connection

    def _create(self) -> None:
        """Build the database aside, so that a `memory.db` without tables always means damage."""
        from agentmem.store.sqlite.mounts import refuse_network

        draft = self.folder / "local/new.db"
        try:
            refuse_network(self.folder.path, creating=True)
            create_database(draft)
            os.rename(draft, self.path)
            sync_to_disk(self.folder.path)
            sync_to_disk(os.path.dirname(self.folder.path))
        except (OSError, sqlite3.DatabaseError) as error:
            raise StoreError(f"cannot create {self.path}: {error}") from None


def connect(path: str) -> sqlite3.Connection:
    return sqlite3.connect(
        path, timeout=busy_timeout(), isolation_level=None, check_same_thread=False, uri=True
    )


def empty_database() -> sqlite3.Connection:
    connection = connect(":memory:")
    _upgrade(connection)
    return connection


def create_database(path: str) -> None:
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600))
    connection = connect(path)
    try:
        # Vacuum mode is fixed by the first write, and switching to WAL is one.
        connection.executescript("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA synchronous = 0")
        _upgrade(connection)
        connection.execute("PRAGMA journal_mode = WAL")
    finally:
        connection.close()
    sync_to_disk(path)


def _format(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _upgrade(connection: sqlite3.Connection) -> None:
    from agentmem.store.sqlite.schema import bring_up_to_date

    bring_up_to_date(connection)
