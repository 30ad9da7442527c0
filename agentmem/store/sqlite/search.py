"""Search on SQLite: FTS5 for terms, and blocks of one-byte vectors that NumPy scans."""

from __future__ import annotations

import json
from itertools import groupby

from agentmem.store.base import placeholders
from agentmem.store.search import Search

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence

    import numpy as np
    from numpy.typing import NDArray

    from agentmem.store.base import Row, Store
    from agentmem.store.search import Entries, Vectors, Where

# Made by the first write, so that a store without memories does not pay for them on opening.
TABLES = (
    """CREATE VIRTUAL TABLE memory_words
       USING fts5(words, content='', tokenize="ascii tokenchars '+#@'")""",
    "CREATE TABLE memory_vectors (block INTEGER PRIMARY KEY, slots BLOB NOT NULL)",
)
_REMOVE_WORDS = "INSERT INTO memory_words (memory_words, rowid, words) VALUES ('delete', ?, ?)"
# A row for each vector would take three times as long to scan. An id fixes its block and its
# slot there, which holds a float32 scale and an int8 a dimension, or zeros.
SLOTS = 64
BLOCKS_AT_ONCE = 16
COUNTED_EXACTLY = 2000
READERS_GRACE_MS = 3000


class SqliteSearch(Search):
    like = "{} LIKE ?"  # ignores case by itself, and is three times as fast so

    def __init__(self, store: Store) -> None:
        self._store = store

    def add(self, entries: Entries) -> None:
        if not self._exists():
            for table in TABLES:
                self._store.execute(table)
        self._store.execute_many("INSERT INTO memory_words (rowid, words) VALUES (?, ?)", entries)

    def remove(self, entries: Entries) -> None:
        if entries:
            self._store.execute_many(_REMOVE_WORDS, entries)
            self._write_slots((id, b"") for id, _ in entries)

    def change(self, changes: Sequence[tuple[int, str, str]]) -> None:
        if changes:
            in_order = sorted(changes)  # FTS5 writes a segment whenever the ids go down
            self._store.execute_many(_REMOVE_WORDS, [(id, old) for id, old, _ in in_order])
            self.add([(id, new) for id, _, new in in_order])

    def clear(self) -> None:
        self._store.execute("DROP TABLE IF EXISTS memory_words")
        self._store.execute("DROP TABLE IF EXISTS memory_vectors")

    def scrub(self) -> None:
        store = self._store
        with store.folder.lock:
            if self._exists():  # FTS5 keeps deleted terms until it merges their segments
                store.execute("INSERT INTO memory_words (memory_words) VALUES ('optimize')")
            patience = store.value("PRAGMA busy_timeout")
            store.execute(f"PRAGMA busy_timeout = {READERS_GRACE_MS}")  # writers wait for us
            try:
                blocked = store.value("PRAGMA wal_checkpoint(TRUNCATE)")
            finally:
                store.execute(f"PRAGMA busy_timeout = {patience}")
        if blocked:
            store.folder.notify(
                "another program is reading the store: the forgotten text stays in the "
                "database's files until every program has closed it"
            )

    def frequencies(self, terms: Sequence[str]) -> list[int]:
        if not self._exists():
            return [0] * len(terms)
        first, last = self._store.all(
            "SELECT (SELECT min(id) FROM memories), (SELECT max(id) FROM memories)"
        )[0]
        counts = []
        for term in terms:
            count, reached = self._store.all(
                "SELECT count(*), max(rowid) FROM (SELECT rowid FROM memory_words(?) LIMIT ?)",
                (f'"{term}"', COUNTED_EXACTLY),
            )[0]
            if count == COUNTED_EXACTLY:
                count = count * (last - first + 1) // (reached - first + 1)
            counts.append(count)
        return counts

    def newest_with_each(self, terms: Sequence[str], limit: int) -> list[list[int]]:
        if not self._exists():
            return [[] for _ in terms]
        # One row of JSON is read several times as fast as a row for each id.
        sql = """SELECT json_group_array(rowid)
            FROM (SELECT rowid FROM memory_words(?) ORDER BY rowid DESC LIMIT ?)"""
        return [json.loads(self._store.value(sql, (f'"{term}"', limit))) for term in terms]

    def with_any(self, weights: Mapping[str, float], where: Where, limit: int) -> list[int]:
        return self._match(" OR ", weights, where, "bm25(memory_words), found DESC", limit)

    def with_all(self, terms: Sequence[str], where: Where, limit: int) -> list[int]:
        return self._match(" AND ", terms, where, "found DESC", limit)

    def put_vectors(self, ids: Sequence[int], vectors: Vectors) -> None:
        import numpy as np

        scales = np.abs(vectors).max(axis=1) / np.float32(127)
        steps = np.rint(vectors / scales[:, None]).astype(np.int8)
        self._write_slots(
            (id, scale.astype("<f4").tobytes() + row.tobytes())
            for id, scale, row in zip(ids, scales, steps, strict=True)
        )

    def clear_vectors(self) -> None:
        if self._exists():
            self._store.execute("DELETE FROM memory_vectors")

    def nearest(self, vector: Vectors, where: Where, limit: int) -> list[int]:
        import numpy as np

        scanned = []
        after = -1
        while blocks := self._blocks("> ? ORDER BY block LIMIT ?", (after, BLOCKS_AT_ONCE)):
            scanned.append(_cosines(blocks, vector))
            after = blocks[-1][0]
        if not scanned:
            return []
        ids, cosines = map(np.concatenate, zip(*scanned, strict=True))
        if where[0]:
            allowed = self._store.all(f"SELECT id FROM memories WHERE {where[0]}", where[1])
            kept = np.isin(ids, [id for (id,) in allowed])
            ids, cosines = ids[kept], cosines[kept]
        if len(ids) > limit:
            ids = ids[np.argpartition(-cosines, limit)[:limit]]
        return list(map(int, ids))

    def cosines(self, vector: Vectors, ids: Sequence[int]) -> dict[int, float]:
        import numpy as np

        found: dict[int, float] = {}
        numbers = sorted({id // SLOTS for id in ids})
        for start in range(0, len(numbers), BLOCKS_AT_ONCE):
            some = numbers[start : start + BLOCKS_AT_ONCE]
            if blocks := self._blocks(f"IN ({placeholders(len(some))})", some):
                held, cosines = _cosines(blocks, vector)
                kept = np.isin(held, ids)
                found.update(zip(held[kept].tolist(), cosines[kept].tolist(), strict=True))
        return found

    def _exists(self) -> bool:
        return bool(self._store.value("SELECT 1 FROM sqlite_master WHERE name = 'memory_words'"))

    def _match(
        self, joint: str, terms: Iterable[str], where: Where, order: str, limit: int
    ) -> list[int]:
        if not self._exists():
            return []
        condition, values = where
        join = f"CROSS JOIN memories ON id = memory_words.rowid AND {condition}"
        rows = self._store.all(
            f"SELECT memory_words.rowid AS found FROM memory_words {join if condition else ''} "
            f"WHERE memory_words MATCH ? ORDER BY {order} LIMIT ?",
            (*values, joint.join(f'"{term}"' for term in terms), limit),
        )
        return [id for (id,) in rows]

    def _blocks(self, which: str, values: Sequence[int]) -> list[Row]:
        return self._store.all(
            f"SELECT block, slots FROM memory_vectors WHERE block {which}", values
        )

    def _write_slots(self, slots: Iterable[tuple[int, bytes]]) -> None:
        """Fill each id's slot, or with no bytes empty it."""
        for block, group in groupby(sorted(slots), lambda slot: slot[0] // SLOTS):
            changes = list(group)
            stored = self._blocks("= ?", (block,))
            content = bytearray(stored[0][1] if stored else len(changes[0][1]) * SLOTS)
            width = len(content) // SLOTS
            for id, slot in changes:
                start = id % SLOTS * width
                content[start : start + width] = slot or bytes(width)
            if any(content):
                self._store.execute("REPLACE INTO memory_vectors VALUES (?, ?)", (block, content))
            elif stored:
                self._store.execute("DELETE FROM memory_vectors WHERE block = ?", (block,))


def _cosines(blocks: list[Row], vector: Vectors) -> tuple[NDArray[np.int64], Vectors]:
    """The ids that have a vector in these blocks, and each one's cosine with `vector`."""
    import numpy as np

    layout = np.dtype([("scale", "<f4"), ("steps", np.int8, len(vector))])
    slots = np.frombuffer(b"".join(content for _, content in blocks), layout)
    ids = np.add.outer([block * SLOTS for block, _ in blocks], np.arange(SLOTS)).ravel()
    cosines = np.einsum("ij,j->i", slots["steps"].astype(np.float32), vector) * slots["scale"]
    filled = slots["scale"] > 0
    return ids[filled], cosines[filled]
