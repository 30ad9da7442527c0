"""What the features may ask of a database, and the little that an adapter must supply.

Features write SQL that both databases accept, with `?` for each value.
"""

from __future__ import annotations

from functools import cached_property, lru_cache
from weakref import WeakSet

from agentmem.exceptions import StoreError
from agentmem.process.system import around_fork

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from typing import Any, TypeAlias

    from agentmem.store.archive import Archive
    from agentmem.store.folder import Folder
    from agentmem.store.leases import Leases
    from agentmem.store.maintenance import Maintenance
    from agentmem.store.search import Search
    from agentmem.values import Record

    Row: TypeAlias = tuple[Any, ...]

FORMAT = 2
EVERYTHING = "*"  # the scope that shuts out every other writer

# The states of a lease.
ALIVE = "alive"
DEAD = "dead"
SILENT = "silent"  # on another host, and either dead or cut off from the server


class Damaged(StoreError):
    """What is read back is not what was written."""


class Store:
    """One connection, which threads share by taking turns."""

    is_remote = False  # whether each answer costs a round trip to a server

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.mutex = folder.lock.threads
        self.depth = 0  # of open transactions
        self.on_commit: list[Callable[[], None]] = []
        _stores.add(self)

    @cached_property
    def leases(self) -> Leases:
        from agentmem.store.leases import Leases

        return Leases(self.folder)

    # What an adapter supplies. It raises only our own exceptions.

    def all(self, sql: str, values: Sequence[object] = ()) -> list[Row]:
        """Run one statement and return its rows, if it has any."""
        raise NotImplementedError

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        raise NotImplementedError

    def begin(self, scope: str | None, part: str | None) -> None:
        """Start a write to `scope` or a part of it, or with None a read-only snapshot."""
        raise NotImplementedError

    def widen(self, scope: str, part: str | None) -> None:
        """Add a scope, or a part of one, to the open write."""

    def end(self, commit: bool) -> None:
        raise NotImplementedError

    def close(self) -> None:
        """Disconnect. The next use connects again."""
        raise NotImplementedError

    def query_views(
        self, query: str, unpack: Callable[[bytes], Iterable[bytes]] | None = None
    ) -> tuple[list[str], Iterable[Row]]:
        """A user's read-only query over store/views.py: its column names and rows of JSON values.

        A faulty query raises BadInput. `unpack` reads packed payloads, for a database that can
        call Python.
        """
        raise NotImplementedError

    @cached_property
    def search(self) -> Search:
        raise NotImplementedError

    @cached_property
    def archive(self) -> Archive:
        raise NotImplementedError

    @cached_property
    def maintenance(self) -> Maintenance:
        raise NotImplementedError

    # What is built on that.

    def write(
        self, scope: str, *, part: str | None = None, refuses_first: bool = False
    ) -> Transaction:
        """A transaction that has `scope` to itself and is durable once the outermost one ends.

        With `part`, it may share the scope with writers of other parts. Take the wider lock
        outside: two writers that each widen a part may block each other, and one then gets Busy.
        A server's lock is held from the first statement that returns rows, not from the start.
        A nested one is undone alone if it fails, unless it `refuses_first`, before any change.
        """
        return Transaction(self, scope, part, savepoint=not refuses_first)

    def snapshot(self) -> Transaction:
        """Reads that all see the same moment."""
        return Transaction(self, None, None, savepoint=True)

    def after_commit(self, action: Callable[[], None]) -> None:
        """Put off what a rollback could not undo, such as removing a file."""
        self.on_commit.append(action)

    def later(self, sql: str, values: Sequence[object] = ()) -> Callable[[], list[Row]]:
        """Run a statement whose rows are not needed yet, so that it can travel with others.

        Call the result for the rows, inside the transaction or after its commit.
        """
        rows = self.all(sql, values)
        return lambda: rows

    def execute(self, sql: str, values: Sequence[object] = ()) -> None:
        self.all(sql, values)

    def one(self, sql: str, values: Sequence[object] = ()) -> Row | None:
        rows = self.all(sql, values)
        return rows[0] if rows else None

    def value(self, sql: str, values: Sequence[object] = ()) -> Any:
        rows = self.all(sql, values)
        return rows[0][0] if rows else None

    def insert(self, table: str, row: Record, suffix: str = "") -> list[Row]:
        return self.all(_insert(table, tuple(row), suffix), tuple(row.values()))

    def update(self, table: str, changes: Record, **where: object) -> None:
        sql = _update(table, tuple(changes), tuple(where))
        self.all(sql, (*changes.values(), *where.values()))


class Transaction:
    __slots__ = ("_part", "_savepoint", "_scope", "_store")

    def __init__(
        self, store: Store, scope: str | None, part: str | None, *, savepoint: bool
    ) -> None:
        self._store, self._scope, self._part, self._savepoint = store, scope, part, savepoint

    def __enter__(self) -> None:
        store = self._store
        store.mutex.acquire()
        try:
            if not store.depth:
                store.begin(self._scope, self._part)
            else:
                if self._scope:
                    store.widen(self._scope, self._part)
                if self._savepoint:
                    store.all("SAVEPOINT nested")
        except BaseException:
            store.mutex.release()
            raise
        store.depth += 1

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        from_store = failure is not None and issubclass(failure, StoreError)
        store = self._store
        try:
            if store.depth == 1:
                actions, store.on_commit = store.on_commit, []
                store.end(commit=failure is None)
                for action in () if failure else actions:
                    action()
            elif self._savepoint and not from_store:  # a failing store takes all with it
                if failure:
                    store.all("ROLLBACK TO nested")
                store.all("RELEASE nested")
        finally:
            store.depth -= 1
            store.mutex.release()


def placeholders(count: int) -> str:
    return ",".join("?" * count)


@lru_cache(256)
def _insert(table: str, columns: tuple[str, ...], suffix: str) -> str:
    return (
        f"INSERT INTO {table} ({','.join(columns)}) VALUES ({placeholders(len(columns))}) {suffix}"
    )


@lru_cache(256)
def _update(table: str, columns: tuple[str, ...], keys: tuple[str, ...]) -> str:
    return f"UPDATE {table} SET {'=?,'.join(columns)}=? WHERE {'=? AND '.join(keys)}=?"


# A connection or a lock that two processes share protects neither, so none crosses a fork.
_stores: WeakSet[Store] = WeakSet()
_paused: list[Store] = []


def _before_fork() -> None:
    for store in list(_stores):
        store.mutex.acquire()
        _paused.append(store)
        if not store.depth:
            store.close()


def _after_fork() -> None:
    while _paused:
        _paused.pop().mutex.release()


around_fork(before=_before_fork, in_parent=_after_fork, in_child=_after_fork)
