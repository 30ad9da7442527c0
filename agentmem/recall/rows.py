"""All SQL on `memories` and `recall_marks`. It keeps the search indexes in step with them.

A memory is current until it is `superseded`: by a new text for its key, by leaving its document,
or by expiring. Only current ones have `terms` and are indexed. `uid` stays the same in every
store, where `id` may not. `section` is 1 for a part of a document, and `embedded` says whether
the memory has its vector. The marks name the vectors' model, and the last id whose terms an
earlier format chose.
"""

from __future__ import annotations

from itertools import islice

from xxhash import xxh3_64_hexdigest

from agentmem.recall.terms import index_terms
from agentmem.store.base import placeholders
from agentmem.values.times import timestamp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence
    from typing import TypeVar

    from agentmem.recall.filters import Filter
    from agentmem.results import MemoryResult
    from agentmem.store.base import Store
    from agentmem.store.search import Where

    Item = TypeVar("Item")

SCOPE = "memories"
PAGE = 500
ANY = ("", ())  # the condition that lets everything through
# What an export keeps of a memory. The other columns are derived from these.
FIELDS = (
    "id", "uid", "key", "kind", "source", "tags", "at", "created", "superseded", "expires",
    "section", "text",
)  # fmt: skip
_CURRENT = "superseded IS NULL"
_TO_EMBED = f"embedded = 0 AND {_CURRENT}"
_COUNTED_EXACTLY = 8000


class Row:
    """One memory. Its id is 0 until the store gives it one."""

    __slots__ = (*FIELDS, "terms")

    id: int
    uid: str
    key: str | None
    kind: str
    source: str | None
    tags: list[str]
    at: float
    created: float
    superseded: float | None
    expires: float | None
    section: int
    text: str
    terms: str

    def __init__(self, values: Iterable[object]) -> None:
        """From the values of FIELDS, in their order, and then the terms if they are known."""
        for name, value in zip(self.__slots__, values, strict=False):
            setattr(self, name, value)

    def is_current(self, now: float) -> bool:
        return self.superseded is None and (self.expires is None or self.expires > now)

    def result(self) -> MemoryResult:
        return {
            "id": self.id,
            "key": self.key,
            "kind": self.kind,
            "text": self.text,
            "source": self.source,
            "tags": self.tags,
            "at": timestamp(self.at) or "",
            "expires": timestamp(self.expires),
        }


class Rows:
    """The memories of one store. Changes need an open write to SCOPE."""

    def __init__(self, store: Store) -> None:
        self.store = store

    # Finding

    def with_ids(self, ids: Iterable[int], where: Where = ANY) -> list[Row]:
        return self._having("id", ids, where)

    def with_uids(self, uids: Iterable[str]) -> list[Row]:
        return self._having("uid", uids)

    def with_keys(self, keys: Iterable[str]) -> list[Row]:
        """Every text that these keys have had."""
        return self._having("key", keys)

    def current_for_key(self, key: str) -> Row | None:
        return self._first(f"key = ? AND {_CURRENT}", (key,))

    def current_with_text(self, text: str, source: str | None = None) -> Row | None:
        """From that source, or without one from any."""
        where = f"digest = ? AND text = ? AND {_CURRENT}"
        if source is None:
            return self._first(where, (digest(text), text))
        return self._first(f"{where} AND source = ?", (digest(text), text, source))

    def sections_ever(self, documents: Iterable[str]) -> list[Row]:
        return self._having("source", documents, ("section = 1", ()))

    def current_sections(self, document: str) -> list[Row]:
        return list(self._walk(f"source = ? AND section = 1 AND {_CURRENT}", (document,)))

    def all(self) -> Iterator[Row]:
        """In writing order, history included."""
        return self._walk("1 = 1")

    def ended_before(self, time: float) -> Iterator[Row]:
        """Those that were superseded or expired before this time."""
        return self._walk("coalesce(superseded, expires) < ?", (time,))

    def expired(self, now: float) -> list[Row]:
        """Those that have expired, and are still in the indexes."""
        return self._select(f"expires IS NOT NULL AND expires <= ? AND {_CURRENT}", (now,))

    def around(self, ids: Iterable[int], reach: int) -> Iterator[tuple[int, int, int]]:
        """An id, a neighbour in its source's writing order, and how many places lie between."""
        places = [(way, between) for between in range(reach) for way in "<>"]
        columns = ", ".join(
            f"(SELECT id FROM memories WHERE source = hit.source AND {_CURRENT} AND id {way} hit.id"
            f" ORDER BY id {'DESC' if way == '<' else 'ASC'} LIMIT 1 OFFSET {between})"
            for way, between in places
        )
        for page in pages(ids):
            sql = f"SELECT id, {columns} FROM memories hit WHERE id IN ({placeholders(len(page))})"
            for id, *others in self.store.all(sql, page):
                for other, (_, between) in zip(others, places, strict=True):
                    if other is not None:
                        yield id, other, between

    # Counting

    def count(self) -> int:
        """How many there are, history included."""
        return int(self.store.value("SELECT count(*) FROM memories"))

    def last_id(self) -> int:
        """The highest id in use, which is 0 only without any memory."""
        return int(self.store.value("SELECT max(id) FROM memories") or 0)

    def rough_size(self) -> int:
        """How many are current. Past a few thousand, the span of their ids will do."""
        count, span = self.store.all(
            f"""SELECT count(*), (SELECT max(id) FROM memories) - (SELECT min(id) FROM memories) + 1
            FROM (SELECT 1 FROM memories WHERE {_CURRENT} LIMIT {_COUNTED_EXACTLY}) counted"""
        )[0]
        return int(count if count < _COUNTED_EXACTLY else span)

    # Changing

    def add(self, rows: Sequence[Row]) -> None:
        """Store rows, and give an id to each that has none."""
        for row in rows:
            row.terms = _terms(row)
            stored = {name: getattr(row, name) for name in Row.__slots__}
            stored |= {"tags": _packed(row.tags), "digest": digest(row.text)}
            if not row.id:
                del stored["id"]
            row.id = self.store.insert("memories", stored, "RETURNING id")[0][0]
        self.store.search.add(_entries(rows))

    def save_labels(self, row: Row) -> None:
        """Store a current row's kind, tags and times, which the caller has changed."""
        labels = {"kind": row.kind, "tags": _packed(row.tags), "at": row.at, "expires": row.expires}
        self.store.update("memories", labels, id=row.id)
        self._renew_terms([row])

    def supersede(self, rows: Sequence[Row], when: float) -> None:
        self.store.search.remove(_entries(rows))
        for row in rows:
            row.superseded = min(when, row.expires or when)
            self.store.update("memories", {"superseded": row.superseded, "terms": ""}, id=row.id)

    def delete(self, rows: Sequence[Row]) -> None:
        self.store.search.remove(_entries(rows))
        self.store.execute_many("DELETE FROM memories WHERE id = ?", [(row.id,) for row in rows])

    # The indexes

    def reindex(self) -> None:
        self.store.search.clear()
        self._drop_mark("model")  # so the vectors are made again
        for page in pages(self._walk(_CURRENT)):
            self.store.search.add(_entries(page))

    def last_with_old_terms(self) -> int:
        """The highest id whose terms an earlier format chose, or 0."""
        return int(self._mark("old terms") or 0)

    def renew_old_terms(self) -> None:
        """Index a page of those memories as this format does, the newest first."""
        where = f"id <= ? AND {_CURRENT} ORDER BY id DESC LIMIT {PAGE}"
        page = self._select(where, (self.last_with_old_terms(),))
        self._renew_terms(page)
        if len(page) == PAGE:
            self._set_mark("old terms", str(page[-1].id - 1))
        else:
            self._drop_mark("old terms")

    def model(self) -> str | None:
        """The identity of the model that all vectors are from."""
        return self._mark("model")

    def change_model(self, identity: str) -> None:
        self.store.search.clear_vectors()
        self.store.execute("UPDATE memories SET embedded = 0 WHERE embedded = 1")
        self._set_mark("model", identity)

    def count_to_embed(self) -> int:
        return int(self.store.value(f"SELECT count(*) FROM memories WHERE {_TO_EMBED}"))

    def page_to_embed(self) -> list[Row]:
        return self._select(f"{_TO_EMBED} ORDER BY id LIMIT {PAGE}")

    def mark_embedded(self, ids: Iterable[int]) -> None:
        self.store.execute_many("UPDATE memories SET embedded = 1 WHERE id = ?", zip(ids))

    def _renew_terms(self, rows: Sequence[Row]) -> None:
        changed = [(row, terms) for row in rows if (terms := _terms(row)) != row.terms]
        self.store.search.change([(row.id, row.terms, terms) for row, terms in changed])
        for row, terms in changed:
            row.terms = terms
            self.store.update("memories", {"terms": terms}, id=row.id)

    def _select(self, where: str, values: Sequence[object] = ()) -> list[Row]:
        sql = f"SELECT {','.join(Row.__slots__)} FROM memories WHERE {where}"
        tags = FIELDS.index("tags")
        return [
            Row((*row[:tags], row[tags].split("\n")[1:-1], *row[tags + 1 :]))
            for row in self.store.all(sql, values)
        ]

    def _first(self, where: str, values: Sequence[object]) -> Row | None:
        return next(iter(self._select(f"{where} LIMIT 1", values)), None)

    def _having(self, column: str, values: Iterable[object], also: Where = ANY) -> list[Row]:
        rest = f" AND {also[0]}" if also[0] else ""
        return [
            row
            for page in pages(values)
            for row in self._select(
                f"{column} IN ({placeholders(len(page))}){rest}", (*page, *also[1])
            )
        ]

    def _walk(self, where: str, values: Sequence[object] = ()) -> Iterator[Row]:
        """Rows in writing order, read a page at a time."""
        where = f"id > ? AND {where} ORDER BY id LIMIT {PAGE}"
        after = 0
        while page := self._select(where, (after, *values)):
            after = page[-1].id
            yield from page

    def _mark(self, name: str) -> str | None:
        row = self.store.one("SELECT value FROM recall_marks WHERE name = ?", (name,))
        return row[0] if row else None

    def _set_mark(self, name: str, value: str) -> None:
        replace = "ON CONFLICT (name) DO UPDATE SET value = excluded.value"
        self.store.insert("recall_marks", {"name": name, "value": value}, replace)

    def _drop_mark(self, name: str) -> None:
        self.store.execute("DELETE FROM recall_marks WHERE name = ?", (name,))


def condition(wanted: Filter) -> Where:
    """A filter as SQL on `memories`."""
    tests: list[tuple[str, object]] = [
        ("kind = ?", wanted.kind),
        ("source = ?", wanted.source),
        ("at >= ?", wanted.since),
        ("at <= ?", wanted.until),
    ]
    # LIKE would ignore case in one database and not in the other.
    tests += [("replace(tags, ?, '') <> tags", _packed([tag])) for tag in wanted.tags]
    tests = [(test, value) for test, value in tests if value is not None]
    return " AND ".join(test for test, _ in tests), [value for _, value in tests]


def digest(text: str) -> str:
    return xxh3_64_hexdigest(text.encode())


def pages(items: Iterable[Item]) -> Iterator[list[Item]]:
    rest = iter(items)
    while page := list(islice(rest, PAGE)):
        yield page


def _packed(tags: Iterable[str]) -> str:
    return "\n".join(["", *tags, ""])


def _terms(row: Row) -> str:
    if row.superseded is not None:
        return ""
    key = None if row.section else row.key  # a section's key repeats its heading
    return index_terms(row.text, key, row.tags, row.at)


def _entries(rows: Sequence[Row]) -> list[tuple[int, str]]:
    return [(row.id, row.terms) for row in rows if row.superseded is None]
