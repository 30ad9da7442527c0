"""Keeps a step's input, data and output, so that a growing state costs only its growth.

A small value sits in the step's row as it is. A larger one is *packed*: the row holds a zero byte
and the hashes of its pieces, and each piece is stored once, compressed, and if that pays as a
delta against an earlier one.
"""

from __future__ import annotations

import json

from agentmem.exceptions import BadInput
from agentmem.store.base import Damaged, placeholders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Iterator

    from agentmem.steps.model import Step
    from agentmem.store.base import Store
    from agentmem.values import Json, Record

INLINE = 2048
_HASH = 16
_WORTH_A_DELTA = 4096
_LONGEST_CHAIN = 1000
# Every 32nd delta reaches back 32 generations, every 1,024th 1,024, and so on. A read then applies
# a few dozen deltas however long the history is, and each byte is stored two or three times.
_STRIDE = 32
_UNUSED = """NOT EXISTS (SELECT 1 FROM payload_uses WHERE payload_uses.hash = payloads.hash)
    AND NOT EXISTS (SELECT 1 FROM payloads delta WHERE delta.base = payloads.hash)"""


class BadPayload(Damaged):
    """A piece is gone or does not match its hash, in a database that is otherwise sound."""


class Payloads:
    def __init__(self, store: Store) -> None:
        self._store = store

    def pack(self, step: Step, field: str, content: bytes | Iterable[bytes]) -> bytes:
        """What the row holds for `content`, which comes whole or in pieces. Call in a write."""
        packed = self.put(step.session, field, content)
        if self.is_apart(packed):
            self.register(step, field, packed)
        return packed

    def put(self, session: int, field: str, content: bytes | Iterable[bytes]) -> bytes:
        """As `pack`, but the same write has yet to `register` what is apart."""
        if not isinstance(content, bytes):
            return b"\0" + b"".join(self._put(piece, ()) for piece in content)
        if len(content) <= INLINE and content[:1] != b"\0":
            return content
        return b"\0" + self._put(content, self._likely_bases(session, field, len(content)))

    @staticmethod
    def is_apart(packed: bytes) -> bool:
        return packed[:1] == b"\0"

    def extend(self, step: Step, field: str, packed: bytes | None, more: bytes) -> bytes:
        """What the row holds once `more` is appended. The pieces so far are not read again."""
        if not packed or packed[0]:
            return self.pack(step, field, (packed or b"") + more)
        digest = self._put(more, self._likely_bases(step.session, field, len(more)))
        self._store.execute(
            "INSERT INTO payload_uses VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING",
            (step.session, step.number, field, digest),
        )
        return packed + digest

    def register(self, step: Step, field: str, packed: bytes | None) -> None:
        """Note that the step uses these pieces, which keeps them from being swept away."""
        place = (step.session, step.number, field)
        self._store.execute(
            "DELETE FROM payload_uses WHERE session = ? AND number = ? AND field = ?", place
        )
        self._store.execute_many(
            "INSERT INTO payload_uses VALUES (?, ?, ?, ?)",
            [(*place, digest) for digest in set(hashes_in(packed))],
        )

    def pieces(self, packed: bytes | None) -> Iterator[bytes]:
        if packed and packed[0]:
            yield packed
        yield from map(self.read, hashes_in(packed))

    def value(self, packed: bytes | None) -> Json:
        try:
            return json.loads(b"".join(self.pieces(packed))) if packed else None
        except (json.JSONDecodeError, UnicodeDecodeError):
            raise BadPayload("a step's data is damaged", "see agentmem doctor") from None

    def read(self, digest: bytes) -> bytes:
        import zlib

        from xxhash import xxh3_128_digest

        from agentmem.steps.delta import patch

        content = b""
        try:
            for _, _, base, size, body in self._chain(digest):
                # A delta is smaller than its result, so the size bounds what either may take.
                inflated = zlib.decompressobj().decompress(body, max(size, _WORTH_A_DELTA))
                content = patch(content, inflated, size) if base else inflated
        except (zlib.error, ValueError):
            pass  # The hash below tells.
        if xxh3_128_digest(content) != digest:
            raise _damaged(digest)
        return content

    def holds(self, digest: bytes) -> bool:
        return self.size_of(digest) is not None

    def size_of(self, digest: bytes) -> int | None:
        size: int | None = self._store.value("SELECT size FROM payloads WHERE hash = ?", (digest,))
        return size

    def stored(self, digest: bytes) -> tuple[bytes | None, int, int, bytes]:
        """A piece's base, generation, size and body."""
        sql = "SELECT base, generation, size, body FROM payloads WHERE hash = ?"
        if row := self._store.one(sql, (digest,)):
            return row
        raise _damaged(digest)

    def release(self, session: int, numbers: Collection[int]) -> None:
        """These steps are being deleted."""
        where = f"session = ? AND number IN ({placeholders(len(numbers))})"
        self._store.execute(f"DELETE FROM payload_uses WHERE {where}", (session, *numbers))

    def release_all(self) -> None:
        self._store.execute("DELETE FROM payload_uses")

    def hashes(self, *, only_unused: bool = False) -> Iterator[bytes]:
        from agentmem.store.walk import walk

        where = _UNUSED if only_unused else "1 = 1"
        return (row["hash"] for row in walk(self._store, "payloads", ["hash"], where=where))

    def delete_if_unused(self, digest: bytes) -> bytes | None:
        """Returns its base, which may now be unused in its turn."""
        sql = f"DELETE FROM payloads WHERE hash = ? AND {_UNUSED} RETURNING base"
        base: bytes | None = self._store.value(sql, (digest,))
        return base

    def delete(self, digest: bytes) -> None:
        self._store.execute("DELETE FROM payloads WHERE hash = ?", (digest,))

    def restore(self, row: Record) -> None:
        """Add a piece as another store held it. This one may hold its base later in a chain."""
        below = self._store.value("SELECT generation FROM payloads WHERE hash = ?", (row["base"],))
        generation = max(row["generation"], (below or 0) + 1) if row["base"] else row["generation"]
        self._store.insert("payloads", row | {"generation": generation})
        if generation > _LONGEST_CHAIN and len(self._chain(row["hash"])) > _LONGEST_CHAIN:
            raise BadInput(
                f"this payload rests on more than the limit of {_LONGEST_CHAIN:,} deltas"
            )

    def _chain(self, digest: bytes) -> list[tuple[bytes, int, bytes | None, int, bytes]]:
        """(hash, generation, base, size, body) from the whole piece up to this one."""
        return self._store.all(
            """WITH RECURSIVE chain AS (
                SELECT hash, generation, base, size, body FROM payloads WHERE hash = ?
                UNION ALL
                SELECT p.hash, p.generation, p.base, p.size, p.body FROM payloads p
                JOIN chain ON p.hash = chain.base AND p.generation < chain.generation
            ) SELECT * FROM chain ORDER BY generation""",
            (digest,),
        )

    def _put(self, content: bytes, bases: Iterable[tuple[bytes, int]]) -> bytes:
        import zlib

        from xxhash import xxh3_128_digest

        digest = xxh3_128_digest(content)
        if not self.holds(digest):
            base, generation, body = self._smallest_form(content, bases)
            self._store.execute(
                "INSERT INTO payloads VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
                (digest, base, generation, len(content), zlib.compress(body, 1)),
            )
        return digest

    def _smallest_form(
        self, content: bytes, bases: Iterable[tuple[bytes, int]]
    ) -> tuple[bytes | None, int, bytes]:
        from agentmem.steps.delta import diff

        for base, generation in bases:
            generation += 1
            reach = 1
            while generation % (reach * _STRIDE) == 0:
                reach *= _STRIDE
            if reach > 1:
                base = next((h for h, g, *_ in self._chain(base) if g == generation - reach), base)
            try:
                body = diff(self.read(base), content)
            except BadPayload:
                continue  # a damaged predecessor is no reason to lose this one too
            if len(body) < len(content) * 0.75:
                return base, generation, body
        return None, 0, content

    def _likely_bases(self, session: int, field: str, size: int) -> Iterator[tuple[bytes, int]]:
        """The session's last few large values: the newest first, then those of a like size."""
        if size < _WORTH_A_DELTA:
            return
        recent = self._store.all(
            """SELECT p.hash, generation, size FROM payload_uses u
            JOIN payloads p ON p.hash = u.hash WHERE session = ? AND field = ?
            ORDER BY number DESC LIMIT 8""",
            (session, field),
        )
        for digest, generation, _ in (
            recent[:1] + sorted(recent[1:], key=lambda row: abs(row[2] - size))[:2]
        ):
            yield digest, generation


def hashes_in(packed: bytes | None) -> list[bytes]:
    if not packed or packed[0]:
        return []
    return [packed[at : at + _HASH] for at in range(1, len(packed), _HASH)]


def _damaged(digest: bytes) -> BadPayload:
    return BadPayload(f"payload {digest.hex()} is damaged or gone", "see agentmem doctor")
