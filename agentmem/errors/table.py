"""All SQL on `errors`, `error_places` and `fixes`."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from agentmem.store.base import Store

_FIX = """(SELECT text FROM fixes WHERE fixes.fingerprint = errors.fingerprint
    ORDER BY position DESC LIMIT 1)"""


class ErrorTable:
    def __init__(self, store: Store) -> None:
        self.store = store

    def count(self) -> int:
        return int(self.store.value("SELECT count(*) FROM errors"))

    def count_fixed(self) -> int:
        return int(self.store.value(f"SELECT count(*) FROM errors WHERE {_FIX} IS NOT NULL"))

    def recent(self, limit: int) -> list[tuple[str, int, str | None]]:
        """The title, count and fix of the errors that were seen last."""
        sql = f"SELECT title, count, {_FIX} FROM errors ORDER BY last_seen DESC LIMIT ?"
        return self.store.all(sql, (limit,))

    def fixed_mentioning(self, words: Sequence[str], limit: int) -> list[str]:
        """The fingerprints of the newest fixed errors whose title, fix or step holds a word."""
        found: dict[str, None] = {}
        patterns = [f"%{word}%" for word in words]
        for table, column, time in _SEARCHED if words else ():
            test = " OR ".join([self.store.search.like.format(column)] * len(words))
            sql = f"""SELECT fingerprint FROM {table} AS searched WHERE ({test})
                AND EXISTS (SELECT 1 FROM fixes WHERE fixes.fingerprint = searched.fingerprint)
                ORDER BY +{time} DESC LIMIT ?"""
            found.update((row[0], None) for row in self.store.all(sql, (*patterns, limit)))
        return list(found)

    def steps_of(self, fingerprint: str) -> list[str]:
        sql = "SELECT DISTINCT step FROM error_places WHERE fingerprint = ? AND step <> ''"
        return [step for (step,) in self.store.all(sql, (fingerprint,))]


_SEARCHED = (
    ("errors", "title", "last_seen"),
    ("fixes", "text", "created"),
    ("error_places", "step", "last_seen"),
)
