"""The PostgreSQL adapter: a schema for each project, and an advisory lock for each scope.

Locks and settings last one transaction, so a pooler may give every transaction another backend.
"""

from __future__ import annotations

import os
import re
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from agentmem.exceptions import AgentmemError, StoreError, Unreachable
from agentmem.store.base import EVERYTHING, Store
from agentmem.store.writer_lock import busy_timeout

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
_COMMIT, _ROLLBACK = statement("COMMIT"), statement("ROLLBACK")
_SETTINGS = "SELECT set_config('search_path', ?, true), set_config('lock_timeout', ?, true)"
# A plan that was made while a table was small must not go on scanning it once it has grown.
_READ_SETTINGS = f"""{_SETTINGS},
    set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true)"""
_WRITE_SETTINGS = f"""{_READ_SETTINGS},
    CASE WHEN current_setting('synchronous_commit') = 'off'
        THEN set_config('synchronous_commit', 'on', true) END"""
# A writer that has frozen must not keep the others out. Only upkeep may pause for longer.
_LOCK_SCOPE = """SELECT set_config('idle_in_transaction_session_timeout', '30s', true),
    pg_advisory_xact_lock_shared(?), pg_advisory_xact_lock(?)"""
_QUEUED_STATEMENTS = 500
_QUEUED_BYTES = 2**20


class PostgresStore(Store):
    """In a transaction, a statement that returns nothing travels with the next one that does."""

    def __init__(self, folder: Folder, url: str) -> None:
        self.address = Address(url, os.environ.get("AGENTMEM_PROJECT"), folder.path)
        super().__init__(self.address.own_folder(folder))
        self.leases = SharedLeases(self)
        self._connection: Connection | None = None
        self._scope: str | None = None
        self._queue: list[Statement] = []
        self._queued_bytes = 0
        self._failure: AgentmemError | None = None  # what has undone the open transaction

    def all(self, sql: str, values: Sequence[object] = ()) -> list[Row]:
        request = statement(sql, values)
        with self.mutex:
            if not self.depth and _is_change(sql):
                return self._connected().rows(self._settings(_WRITE_SETTINGS), request)
            if not self.depth:
                return self._start(lambda: [self._settings(_READ_SETTINGS), request])
            if not _is_change(sql) or "RETURNING" in sql:
                return self._flush(request)
            if not self._failure:
                self._queue.append(request)
                self._queued_bytes += sum(map(len, filter(None, request.values)))
                if len(self._queue) > _QUEUED_STATEMENTS or self._queued_bytes > _QUEUED_BYTES:
                    self._flush()
            return []

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        for row in rows:
            self.all(sql, row)

    def begin(self, scope: str | None) -> None:
        self._scope = scope
        if scope is None:
            self._start(lambda: [_BEGIN_SNAPSHOT, self._settings(_READ_SETTINGS)])
            return
        self._connected()  # no folder appears for a server that cannot be used
        self.address.claim(self.folder)
        self._start(lambda: [_BEGIN_WRITE, self._settings(_WRITE_SETTINGS), self._lock(scope)])

    def widen(self, scope: str) -> None:
        if self._scope not in (scope, EVERYTHING):
            self._flush(self._lock(scope))

    def end(self, commit: bool) -> None:
        try:
            if commit:
                self._commit()
            elif not self._failure:
                self._queue = []
                try:
                    self._flush(_ROLLBACK)
                except Unreachable:
                    pass  # which rolls back too
        finally:
            self._failure = None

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
        return query_views(self.address, query, _BEGIN_SNAPSHOT, self._settings(_SETTINGS))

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
                settings = self._settings(_WRITE_SETTINGS)
                is_new = prepare(connection, self.address, _BEGIN_WRITE, settings)
            except BaseException:
                connection.close()
                raise
            self._connection = connection
            if is_new and not self.address.named:  # so that a changed remote does not go unnoticed
                self.folder.notify(f"created {self.address}")
        return self._connection

    def _start(self, statements: Callable[[], list[Statement]]) -> list[Row]:
        """Send what is safe to repeat: the connection may have died since its last use."""
        if self._connection and not self._connection.closed:
            try:
                return self._connection.rows(*statements())
            except Unreachable:
                pass
        return self._connected().rows(*statements())

    def _flush(self, *last: Statement) -> list[Row]:
        """Go on with the open transaction, which no new connection could."""
        statements, self._queue, self._queued_bytes = [*self._queue, *last], [], 0
        if self._failure:
            raise self._failure
        self._failure = StoreError("the transaction was interrupted")  # unless this returns
        assert self._connection
        try:
            rows = self._connection.rows(*statements)
        except AgentmemError as error:
            self._failure = error
            raise
        self._failure = None
        return rows

    def _commit(self) -> None:
        in_doubt = self._scope is not None and not self._failure
        try:
            self._flush(_COMMIT)
        except Unreachable as error:
            if not in_doubt:
                raise
            raise Unreachable(error.message, "the write may or may not have been saved") from None

    def _settings(self, sql: str) -> Statement:
        return statement(sql, (self.address.schema, f"{min(busy_timeout(), 2e6) * 1000 + 1:.0f}"))

    def _lock(self, scope: str) -> Statement:
        project = self.address.lock_key(EVERYTHING)
        if scope == EVERYTHING:
            return statement("SELECT pg_advisory_xact_lock(?)", (project,))
        return statement(_LOCK_SCOPE, (project, self.address.lock_key(scope)))


@lru_cache(512)
def _is_change(sql: str) -> bool:
    return bool(re.match(r"\s*(INSERT|UPDATE|DELETE|SAVEPOINT|RELEASE|ROLLBACK)\b", sql))
