"""A database as a migration sees it."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from agentmem.store.base import Row


class Database:
    is_postgres: bool

    def define(self, script: str) -> None:
        """Run statements that create or alter tables.

        Each database fills in its own {TEXT}, {INTEGER}, {REAL}, {BLOB}, {WITHOUT_ROWID} and
        {SERIAL}, which is a key that numbers itself.
        """
        raise NotImplementedError

    def all(self, sql: str, values: Sequence[object] = ()) -> list[Row]:
        """Run one statement, with `?` for each value, and return its rows."""
        raise NotImplementedError
