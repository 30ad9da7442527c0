"""Memories as the records of an export or an archive, and back."""

from __future__ import annotations

from agentmem.exceptions import BadInput
from agentmem.recall.dates import period
from agentmem.recall.rows import CURRENT, FIELDS, Rows
from agentmem.values.text import one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.store.base import Store
    from agentmem.values import Record

_TYPES: dict[str, tuple[type, ...]] = {
    "id": (int,),
    "uid": (str,),
    "key": (str, type(None)),
    "kind": (str,),
    "source": (str, type(None)),
    "tags": (list,),
    "at": (int, float),
    "created": (int, float),
    "superseded": (int, float, type(None)),
    "section": (int,),
    "text": (str,),
}


def to_record(row: Record) -> Record:
    return {name: row[name] for name in FIELDS}


def restore(store: Store, records: list[Record]) -> int:
    """Add the records that this store has not seen, under their own ids where those are free."""
    rows = Rows(store)
    given = {row["uid"]: row for row in map(_checked, records)}
    for held in rows.having("uid", list(given)):
        record = given.pop(held["uid"])
        if (held["key"], held["text"]) != (record["key"], record["text"]):
            raise BadInput(f"memory {record['id']} differs from the store's memory {held['id']}")
        if held["superseded"] is None and record["superseded"] is not None:
            rows.supersede([held], record["superseded"])
    fresh = _without_rivals(store, list(given.values()))
    taken = {row["id"] for row in rows.having("id", [row["id"] for row in fresh])}
    keeping: list[Record] = []
    renumbered: list[Record] = []
    for row in fresh:
        if row["id"] in taken or renumbered:  # once one moves the rest follow, to keep their order
            del row["id"]
            renumbered.append(row)
        else:
            taken.add(row["id"])
            keeping.append(row)
    if keeping:
        rows.add(keeping)
        store.search.ids_given()
    if renumbered:
        rows.add(renumbered)
    return len(fresh)


def _without_rivals(store: Store, fresh: list[Record]) -> list[Record]:
    """A key has one current text: the same text again is dropped, and another is a clash."""
    texts: dict[str, str | None] = {}
    kept = []
    for row in fresh:
        key = row["key"]
        if key is not None and row["superseded"] is None:
            current = texts.get(key) or store.value(
                f"SELECT text FROM memories WHERE key = ? AND {CURRENT} AND id > 0", (key,)
            )
            if current == row["text"]:
                continue
            if current is not None:
                raise BadInput(
                    f"the memory with key {key!r} clashes: the store has {one_line(current, 60)!r}",
                    "forget that key first, or import into another folder",
                )
            texts[key] = row["text"]
        kept.append(row)
    return kept


def _checked(record: Record) -> Record:
    for name, types in _TYPES.items():
        value = record.get(name)
        if type(value) not in types or not _is_storable(name, value):
            raise BadInput(f"memory {record.get('id')!r} has a missing or malformed {name!r}")
    return {name: record.get(name) for name in FIELDS}


def _is_storable(name: str, value: object) -> bool:
    if isinstance(value, list):
        return all(type(tag) is str and "\n" not in tag and _is_storable("", tag) for tag in value)
    if isinstance(value, str):
        return (
            bool(value) and "\0" not in value and value.encode(errors="replace").decode() == value
        )
    if not isinstance(value, int | float):
        return True
    if name in ("id", "section"):
        return 0 < value < 2**53 if name == "id" else value in (0, 1)
    try:
        return bool(period(value, name))
    except BadInput:
        return False
