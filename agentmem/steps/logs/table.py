"""All SQL on `logs`.

A row holds some chunks of one attempt, whose step it names by `session`, `number` and `started`,
since a store that was replaced may have another step of that number.
`upto` is the offset at which its last chunk ends, and `body` is as `chunks.pack` makes it.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import TypeAlias

    from agentmem.steps.model import Step
    from agentmem.store.base import Store

    Key: TypeAlias = tuple[int, int, float]

_OF_ATTEMPT = "session = ? AND number = ? AND started = ?"
_PAGE = 500


def key_of(step: Step) -> Key:
    return step.session, step.number, step.started


class LogTable:
    def __init__(self, store: Store) -> None:
        self._store = store

    def add(self, key: Key, upto: int, body: bytes) -> None:
        sql = "INSERT INTO logs VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
        self._store.execute(sql, (*key, upto, body))

    def bodies(self, key: Key, after: int = 0) -> list[bytes]:
        sql = f"SELECT body FROM logs WHERE {_OF_ATTEMPT} AND upto > ?"
        return [body for (body,) in self._store.all(sql, (*key, after))]

    def end_of(self, key: Key) -> int:
        return self._store.value(f"SELECT max(upto) FROM logs WHERE {_OF_ATTEMPT}", key) or 0

    def keys(self, session: int | None = None) -> Iterator[Key]:
        """Of each attempt that has a log, in one session or in all."""
        sql = f"""SELECT DISTINCT session, number, started FROM logs
            WHERE (session, number, started) > (?, ?, ?) AND session <= ?
            ORDER BY session, number, started LIMIT {_PAGE}"""
        last: Key = (session or 0, 0, 0.0)
        while page := self._store.all(sql, (*last, session or 2**62)):
            yield from page
            last = page[-1]

    def delete(self, keys: Sequence[Key]) -> None:
        self._store.execute_many(f"DELETE FROM logs WHERE {_OF_ATTEMPT}", keys)

    def delete_between(self, key: Key, start: int, end: int) -> None:
        sql = f"DELETE FROM logs WHERE {_OF_ATTEMPT} AND upto > ? AND upto <= ?"
        self._store.execute(sql, (*key, start, end))

    def delete_all(self) -> None:
        self._store.execute("DELETE FROM logs")
