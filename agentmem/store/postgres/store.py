"""The PostgreSQL adapter: a schema for each project, and an advisory lock for each scope.

Locks last one transaction, so a pooler may give every transaction another backend.
"""

from __future__ import annotations

import os
import re
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from agentmem.exceptions import StoreError
from agentmem.store.base import EVERYTHING, Store

try:
    import psycopg  # noqa: F401
except ImportError:
    raise StoreError(
        "AGENTMEM_URL needs the postgres extra: pip install '.[postgres]' in a clone of agentmem"
    ) from None

from agentmem.store.postgres.address import Address
from agentmem.store.postgres.connection import Connection, statement
from agentmem.store.postgres.leases import SharedLeases
from agentmem.store.postgres.schema import prepare
from agentmem.store.postgres.transaction import ServerTransaction, repeating

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence

    from agentmem.store.archive import Archive
    from agentmem.store.base import Row
    from agentmem.store.folder import Folder
    from agentmem.store.maintenance import Maintenance
    from agentmem.store.postgres.connection import Statement
    from agentmem.store.search import Search

_BEGIN_WRITE = statement("BEGIN ISOLATION LEVEL READ COMMITTED")
_BEGIN_SNAPSHOT = statement("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
# A writer that has frozen must not keep the others out. Only upkeep may pause for longer.
_LOCK_SCOPE = """SELECT set_config('idle_in_transaction_session_timeout', '30s', true),
    pg_advisory_xact_lock_shared(?), pg_advisory_xact_lock(?)"""
_LOCK_PART = """SELECT set_config('idle_in_transaction_session_timeout', '30s', true),
    pg_advisory_xact_lock_shared(?), pg_advisory_xact_lock_shared(?), pg_advisory_xact_lock(?)"""


class PostgresStore(Store):
    """In a transaction, a statement that returns nothing travels with the next one that does."""

    is_remote = True

    def __init__(self, folder: Folder, url: str) -> None:
        self.address = Address(url, os.environ.get("AGENTMEM_PROJECT"), folder.path)
        super().__init__(self.address.own_folder(folder))
        self.leases = SharedLeases(self)
        self._connection: Connection | None = None
        self._transaction: ServerTransaction | None = None
        self._scope: str | None = None
        self._part: str | None = None

    def all(self, sql: str, values: Sequence[object] = ()) -> list[Row]:
        request = statement(sql, values)
        with self.mutex:
            if self.depth and self._transaction:
                rows = self._transaction.add(request)
                return [] if _is_change(sql) and "RETURNING" not in sql else rows()

            def send(connection: Connection) -> list[list[Row]]:
                return connection.exchange([*connection.settings, request])

            if _is_change(sql):
                return send(self._connected())[-1]
            return repeating(self._connected, send)[-1]

    def later(self, sql: str, values: Sequence[object] = ()) -> Callable[[], list[Row]]:
        with self.mutex:
            if self.depth and self._transaction:
                if sql.startswith("SELECT"):
                    return self._transaction.add_read(sql, values)
                return self._transaction.add(statement(sql, values))
            return super().later(sql, values)

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        for row in rows:
            self.all(sql, row)

    def begin(self, scope: str | None, part: str | None) -> None:
        self._scope, self._part = scope, part
        if scope is None:
            self._transaction = ServerTransaction(self._connected, _BEGIN_SNAPSHOT)
            return
        self._connected()  # No folder appears for a server that cannot be used.
        self.address.claim(self.folder)
        transaction = ServerTransaction(self._connected, _BEGIN_WRITE)
        transaction.add(self._lock(scope, part))
        self._transaction = transaction

    def widen(self, scope: str, part: str | None) -> None:
        # Only the outermost lock is sure to be held, since undoing a nested write frees its locks.
        is_held = self._scope == EVERYTHING or (self._scope == scope and self._part in (None, part))
        if self._transaction and not is_held:
            self._transaction.add(self._lock(scope, part))

    def end(self, commit: bool) -> None:
        transaction, self._transaction = self._transaction, None
        assert transaction
        if commit:
            transaction.commit(writes=self._scope is not None)
        else:
            transaction.roll_back()

    def close(self) -> None:
        with self.mutex:
            if self._connection:
                self._connection.close()
            self._connection = None
            self.folder.lock.close()

    def query_views(
        self, query: str, unpack: Callable[[bytes], Iterable[bytes]] | None = None
    ) -> tuple[list[str], Iterable[Row]]:
        from agentmem.store.postgres.upkeep import query_views

        with self.mutex:
            self._connected()  # for the tables to exist
        return query_views(self.address, query, _BEGIN_SNAPSHOT)

    @cached_property
    def search(self) -> Search:
        from agentmem.store.postgres.search import PostgresSearch

        return PostgresSearch(self)

    @cached_property
    def archive(self) -> Archive:
        from agentmem.store.postgres.upkeep import ServerArchive

        return ServerArchive(self)

    @cached_property
    def maintenance(self) -> Maintenance:
        from agentmem.store.postgres.upkeep import PostgresMaintenance

        return PostgresMaintenance(self)

    def _connected(self) -> Connection:
        if not self._connection or self._connection.closed:
            connection = Connection(self.address)
            try:
                is_new = prepare(connection, self.address, _BEGIN_WRITE, *connection.settings)
            except BaseException:
                connection.close()
                raise
            self._connection = connection
            if is_new and not self.address.named:  # so that a changed remote does not go unnoticed
                self.folder.notify(f"created {self.address}")
        return self._connection

    def _lock(self, scope: str, part: str | None) -> Statement:
        key = self.address.lock_key
        if scope == EVERYTHING:
            return statement("SELECT pg_advisory_xact_lock(?)", (key(EVERYTHING),))
        if part is None:
            return statement(_LOCK_SCOPE, (key(EVERYTHING), key(scope)))
        return statement(_LOCK_PART, (key(EVERYTHING), key(scope), key(f"{scope}\n{part}")))


@lru_cache(512)
def _is_change(sql: str) -> bool:
    return bool(re.match(r"\s*(INSERT|UPDATE|DELETE|SAVEPOINT|RELEASE|ROLLBACK)\b", sql))
