"""The SQLite adapter: one WAL file, written under the folder's lock."""

from __future__ import annotations

import os
import sqlite3
from functools import cached_property

from agentmem.exceptions import AgentmemError, Busy, StoreError
from agentmem.process.system import disk_is_full, is_on_a_local_disk, sync_to_disk
from agentmem.store.base import FORMAT, Damaged, Store
from agentmem.store.sqlite.connections import (
    SETTINGS,
    SIDES,
    as_unchanging,
    connect,
    create_database,
    empty_database,
    format_of,
    upgrade,
    upgraded_copy,
)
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
    from agentmem.store.sqlite.sharing import Presence

_NO_FORMAT = 200  # a version this high is damage, and not a newer release
MARK = "-damaged"  # a file beside the database, from when damage is seen until doctor removes it


class SqliteStore(Store):
    def __init__(self, folder: Folder) -> None:
        super().__init__(folder)
        self.path = folder / "memory.db"
        self._connection: sqlite3.Connection | None = None
        self._stand_in: sqlite3.Connection | None = None
        self._presence: Presence | None = None
        self._writing = False
        self._inode = 0  # of the file that the connection has open

    def all(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        with self.mutex:
            try:
                if self._connection:
                    return self._connection.execute(sql, values).fetchall()
                if (
                    not self._stand_in
                    and _finds_nothing_in_empty_tables(sql)
                    and not self._exists()
                ):
                    return []  # Building the stand-in would take longer than the whole command.
                return self.connection().execute(sql, values).fetchall()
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
            if self._presence:
                self._presence.leave()
            self._connection = self._stand_in = self._presence = None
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
            self._connection = self.open()
            return self._connection
        if not self._stand_in:
            self._stand_in = empty_database()
        return self._stand_in

    def open(self) -> sqlite3.Connection:
        """A new connection to the file, whether or not it is marked as damaged."""
        self._take_turn(creating=False)
        status = os.stat(self.path)
        if not self._connection:
            self._inode = status.st_ino
        if not status.st_size:  # SQLite would take it for a new database
            raise self.damaged("the file is empty")
        try:
            return self._prepared(connect(self.path))
        except sqlite3.OperationalError:
            if not (address := as_unchanging(self.path)):
                raise
        return self._prepared(connect(address))

    def explain(self, error: sqlite3.DatabaseError) -> AgentmemError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            return Busy(f"another program has held {self.path} for {busy_timeout():g} s")
        # We write nothing that is too big for SQLite, so such a length is damage too.
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_TOOBIG):
            return self.damaged(str(error))
        if str(error).startswith(("Could not decode", "unsupported file format")):
            return self.damaged(str(error)[:23])  # the rest would quote the row
        if self.folder.exists() and disk_is_full(self.folder.path):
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

    def _take_turn(self, *, creating: bool) -> None:
        """Refuse a network file system, and wait for our turn at a folder that a host shares."""
        is_guest = False
        if creating or not is_on_a_local_disk(self.path):
            from agentmem.store.sqlite.mounts import check_mount

            is_guest = check_mount(self.folder.path, creating=creating)
        is_shared = is_guest or os.access(self.folder / SIDES, os.F_OK)
        if is_shared and not self._presence and os.access(self.folder.path, os.W_OK):
            from agentmem.store.sqlite.sharing import Presence

            presence = Presence(self.folder, self.close)
            try:
                presence.enter(as_guest=is_guest)
            except OSError as error:
                raise StoreError(f"cannot write to {self.folder.path}: {error.strerror}") from None
            self._presence = presence

    def _prepared(self, connection: sqlite3.Connection) -> sqlite3.Connection:
        try:
            found = format_of(connection)
            if not 0 < found < _NO_FORMAT:
                raise self.damaged("it has no format version")
            connection.executescript(SETTINGS)
            return connection if found == FORMAT else self._upgraded(connection)
        except BaseException as error:
            connection.close()
            if isinstance(error, UnicodeDecodeError):  # SQLite's message quotes the rubbish.
                raise self.damaged("its schema is malformed") from None
            raise

    def _upgraded(self, connection: sqlite3.Connection) -> sqlite3.Connection:
        from agentmem.store.sqlite.schema import fault_before_upgrade

        if fault := fault_before_upgrade(connection):
            raise self.damaged(fault)
        if os.access(self.path, os.W_OK) and os.access(self.folder.path, os.W_OK):
            with self.folder.lock:
                upgrade(connection)
            return connection
        copy = upgraded_copy(connection)
        connection.close()
        return copy

    def _create(self) -> None:
        """Build the database aside, so that a `memory.db` without tables always means damage."""
        draft = self.folder / "local/new.db"
        try:
            self._take_turn(creating=True)
            if self._exists():  # The other side of a shared folder came first.
                return
            create_database(draft)
            os.rename(draft, self.path)
            sync_to_disk(self.folder.path)
            sync_to_disk(os.path.dirname(self.folder.path))
        except (OSError, sqlite3.DatabaseError) as error:
            raise StoreError(f"cannot create {self.path}: {error}") from None


def _finds_nothing_in_empty_tables(sql: str) -> bool:
    """True only of a plain SELECT from our tables, which has no aggregate to give a row."""
    columns, _, source = " ".join(sql.split()).partition(" FROM ")
    table = source.partition(" ")[0]
    calls_a_function = "(" in columns.replace(" (", " ")
    is_one_select = columns.rfind("SELECT ") == 0 and "UNION" not in source
    return (
        is_one_select
        and not calls_a_function
        and table.isidentifier()
        and not table.startswith("sqlite_")
    )
