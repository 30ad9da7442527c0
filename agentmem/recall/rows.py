"""The `memories` table, kept in step with its indexes."""

from __future__ import annotations

from itertools import islice

from xxhash import xxh3_64_hexdigest

from agentmem.recall.dates import date_terms
from agentmem.recall.terms import terms
from agentmem.store.base import placeholders
from agentmem.values.times import timestamp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence
    from typing import TypeVar

    from agentmem.store.base import Store
    from agentmem.store.search import Where
    from agentmem.values import Record

    Item = TypeVar("Item")

SCOPE = "memories"
CURRENT = "superseded IS NULL"
ANY = ("", ())  # the filter that lets everything through
PAGE = 500
FIELDS = (
    "id", "uid", "key", "kind", "source", "tags", "at", "created", "superseded", "section", "text",
)  # fmt: skip
_COLUMNS = (*FIELDS, "terms")


class Rows:
    """A row is a dict of FIELDS. Changes need an open write to SCOPE."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def select(self, where: str, values: Sequence[object] = ()) -> list[Record]:
        found = self._store.all(f"SELECT {','.join(_COLUMNS)} FROM memories WHERE {where}", values)
        rows = [dict(zip(_COLUMNS, row, strict=True)) for row in found]
        for row in rows:
            row["tags"] = row["tags"].split("\n")[1:-1]
        return rows

    def having(self, column: str, values: Iterable[object], also: Where = ANY) -> list[Record]:
        rest = f" AND {also[0]}" if also[0] else ""
        return [
            row
            for page in pages(values)
            for row in self.select(
                f"{column} IN ({placeholders(len(page))}){rest}", (*page, *also[1])
            )
        ]

    def walk(self, where: str, values: Sequence[object] = ()) -> Iterator[Record]:
        """Memories in writing order, read a page at a time."""
        after = 0
        while page := self.select(f"id > ? AND {where} ORDER BY id LIMIT {PAGE}", (after, *values)):
            yield from page
            after = page[-1]["id"]

    def add(self, rows: Sequence[Record]) -> None:
        """Store rows, and give an id to each that has none."""
        for row in rows:
            row["terms"] = _terms(row)
            stored = {**row, "tags": pack_tags(row["tags"]), "digest": digest(row["text"])}
            row["id"] = self._store.insert("memories", stored, "RETURNING id")[0][0]
        self._store.search.add(_entries(rows))

    def relabel(self, row: Record, labels: Record) -> None:
        """Change a current row's kind, tags or time."""
        self._store.search.remove(_entries([row]))
        row |= labels
        row["terms"] = _terms(row)
        changes = {name: row[name] for name in ("kind", "at", "terms")}
        changes |= {"tags": pack_tags(row["tags"]), "embedded": 0}
        self._store.update("memories", changes, id=row["id"])
        self._store.search.add(_entries([row]))

    def supersede(self, rows: Sequence[Record], when: float) -> None:
        self._store.search.remove(_entries(rows))
        for row in rows:
            self._store.update("memories", {"superseded": when, "terms": ""}, id=row["id"])

    def delete(self, rows: Sequence[Record]) -> None:
        self._store.search.remove(_entries(rows))
        self._store.execute_many("DELETE FROM memories WHERE id = ?", [(r["id"],) for r in rows])

    def reindex(self) -> None:
        self._store.search.clear()
        self._store.execute("DELETE FROM memories WHERE id < 0")
        self._store.execute("DELETE FROM recall_marks")  # the notes and vectors are made again
        for page in pages(self.walk(CURRENT)):
            self._store.search.add(_entries(page))

    def mark(self, name: str) -> str | None:
        value: str | None = self._store.value(
            "SELECT value FROM recall_marks WHERE name = ?", (name,)
        )
        return value

    def set_mark(self, name: str, value: str) -> None:
        self._store.insert(
            "recall_marks",
            {"name": name, "value": value},
            "ON CONFLICT (name) DO UPDATE SET value = excluded.value",
        )


def shown(row: Record) -> Record:
    """A row as callers see it. A note goes by its own id."""
    return {
        "id": row["id"] if row["id"] > 0 else row["uid"],
        **{name: row[name] for name in ("key", "kind", "text", "source", "tags")},
        "at": timestamp(row["at"]),
    }


def digest(text: str) -> str:
    return xxh3_64_hexdigest(text.encode())


def pack_tags(tags: Iterable[str]) -> str:
    return "\n".join(["", *tags, ""])


def pages(items: Iterable[Item]) -> Iterator[list[Item]]:
    rest = iter(items)
    while page := list(islice(rest, PAGE)):
        yield page


def _terms(row: Record) -> str:
    if row["superseded"] is not None:
        return ""
    # A key names its subject, unless it is a serial number or, in a section, repeats the heading.
    key = row["key"] or ""
    label = "" if row["section"] or any(map(str.isdigit, key)) else key
    return " ".join(terms(" ".join([row["text"], label, *row["tags"]])) + date_terms(row["at"]))


def _entries(rows: Sequence[Record]) -> list[tuple[int, str]]:
    return [(row["id"], row["terms"]) for row in rows if row["superseded"] is None]
