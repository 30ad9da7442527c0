"""Search on PostgreSQL: a text-search index for terms, and pgvector where the server has it."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from agentmem.store.search import Search

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence

    from agentmem.store.base import Row
    from agentmem.store.postgres.store import PostgresStore
    from agentmem.store.search import Entries, Vectors, Where

# Terms come stemmed, so they bypass PostgreSQL's parser and dictionaries.
_TERMS = "string_to_array(?, ' ')"
_IDS = "ANY(string_to_array(?, ' ')::bigint[])"
_HOLDS_TERM = "words @@ quote_literal(term)::tsquery"
_VECTOR_SCHEMA = (
    "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector'"
)
_INSTALL_VECTOR = """DO $$ BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('agentmem installs vector'));
    CREATE EXTENSION IF NOT EXISTS vector SCHEMA public;
EXCEPTION WHEN OTHERS THEN  -- the server lacks it, or we lack the right
END $$"""


class PostgresSearch(Search):
    def __init__(self, store: PostgresStore) -> None:
        self._store = store

    @property
    def holds_vectors(self) -> bool:  # type: ignore[override]
        return self._pgvector is not None

    def add(self, entries: Entries) -> None:
        self._store.execute_many(
            f"INSERT INTO memory_words VALUES (?, array_to_tsvector({_TERMS}))", entries
        )

    def remove(self, entries: Entries) -> None:
        ids = _joined(id for id, _ in entries)
        self._store.execute(f"DELETE FROM memory_words WHERE id = {_IDS}", (ids,))

    def change(self, changes: Sequence[tuple[int, str, str]]) -> None:
        self._store.execute_many(
            f"UPDATE memory_words SET words = array_to_tsvector({_TERMS}) WHERE id = ?",
            [(new, id) for id, _, new in changes],
        )

    def clear(self) -> None:
        self._store.execute("DELETE FROM memory_words")  # the vectors follow their words

    def ids_given(self) -> None:
        self._store.execute(
            """SELECT setval(numbers, greatest(nextval(numbers), (SELECT max(id) FROM memories)))
            FROM pg_get_serial_sequence('memories', 'id') AS numbers"""
        )

    def frequencies(self, terms: Sequence[str]) -> list[int]:
        counts = self._store.all(
            f"""SELECT (SELECT count(*) FROM memory_words WHERE {_HOLDS_TERM})
            FROM unnest({_TERMS}) WITH ORDINALITY AS wanted (term, place) ORDER BY place""",
            (_joined(terms),),
        )
        return [count for (count,) in counts]

    def newest_with_each(self, terms: Sequence[str], limit: int) -> list[list[int]]:
        rows = self._store.all(
            f"""SELECT array_to_string(ARRAY(
                SELECT id FROM memory_words WHERE {_HOLDS_TERM} ORDER BY id + 0 DESC LIMIT ?), ' ')
            FROM unnest({_TERMS}) WITH ORDINALITY AS wanted (term, place) ORDER BY place""",
            (limit, _joined(terms)),
        )
        return [list(map(int, ids.split())) for (ids,) in rows]

    def with_any(self, weights: Mapping[str, float], where: Where, limit: int) -> list[int]:
        return self._ids(
            f"""unnest({_TERMS}, {_TERMS}::float8[]) AS wanted (term, weight),
            LATERAL (SELECT id, length(words) FROM memory_words WHERE {_HOLDS_TERM} OFFSET 0) found
            WHERE {_allowed(where)} GROUP BY id ORDER BY sum(weight) DESC, min(length), id DESC""",
            (_joined(weights), _joined(weights.values()), *where[1], limit),
        )

    def with_all(self, terms: Sequence[str], where: Where, limit: int) -> list[int]:
        query = " & ".join(f"'{term}'" for term in terms)
        return self._ids(
            f"memory_words WHERE words @@ ?::tsquery AND {_allowed(where)} ORDER BY id DESC",
            (query, *where[1], limit),
        )

    def put_vectors(self, ids: Sequence[int], vectors: Vectors) -> None:
        self._store.execute_many(
            """INSERT INTO memory_vectors VALUES (?, ?)
            ON CONFLICT (id) DO UPDATE SET vector = excluded.vector""",
            zip(ids, map(_literal, vectors), strict=True),
        )

    def clear_vectors(self) -> None:
        """Every model begins here, so this makes the table, whenever pgvector came."""
        self._store.execute(
            f"""CREATE TABLE IF NOT EXISTS memory_vectors (
                id BIGINT PRIMARY KEY REFERENCES memory_words ON DELETE CASCADE,
                vector {self._pgvector}.vector NOT NULL)"""
        )
        self._store.execute("DELETE FROM memory_vectors")

    def nearest(self, vector: Vectors, where: Where, limit: int) -> list[int]:
        """An exact scan, as on SQLite: an approximate index would lose what filters ask for."""
        return self._ids(
            f"memory_vectors WHERE {_allowed(where)} ORDER BY {self._negated_cosine}",
            (*where[1], _literal(vector), limit),
        )

    def cosines(self, vector: Vectors, ids: Sequence[int]) -> dict[int, float]:
        rows: list[Row] = self._store.all(
            f"SELECT id, -({self._negated_cosine}) FROM memory_vectors WHERE id = {_IDS}",
            (_literal(vector), _joined(ids)),
        )
        return dict(rows)

    @cached_property
    def _pgvector(self) -> str | None:
        """The schema that the extension is in."""
        if not self._store.value(_VECTOR_SCHEMA):
            self._store.execute(_INSTALL_VECTOR)
        schema: str | None = self._store.value(_VECTOR_SCHEMA)
        return schema

    @property
    def _negated_cosine(self) -> str:
        return f"vector OPERATOR({self._pgvector}.<#>) ?"

    def _ids(self, source: str, values: Sequence[object]) -> list[int]:
        return [id for (id,) in self._store.all(f"SELECT id FROM {source} LIMIT ?", values)]


def _allowed(where: Where) -> str:
    return f"id IN (SELECT id FROM memories WHERE {where[0]})" if where[0] else "true"


def _joined(items: Iterable[object]) -> str:
    return " ".join(map(str, items))


def _literal(vector: Vectors) -> str:
    return f"[{','.join(map('{:.5g}'.format, vector.tolist()))}]"
