"""Memories as the records of an export or an archive, and back."""

from __future__ import annotations

from agentmem.exceptions import BadInput
from agentmem.recall.dates import period
from agentmem.recall.rows import FIELDS, Row, Rows
from agentmem.recall.stores import WAITING_IDS, home_of, replaced_at, stores_with_memories
from agentmem.values.text import one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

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
    "expires": (int, float, type(None)),
    "section": (int,),
    "text": (str,),
}


def to_record(row: Row) -> Record:
    return {name: getattr(row, name) for name in FIELDS}


def from_record(record: Record) -> Row:
    for name, types in _TYPES.items():
        value = record.get(name)
        if type(value) not in types or not _is_storable(name, value):
            raise BadInput(f"memory {record.get('id')!r} has a missing or malformed {name!r}")
    return Row(record.get(name) for name in FIELDS)


def all_records(store: Store) -> Iterator[Record]:
    """A checkout's memories as of one moment, with one current text for each key."""
    home = home_of(store)
    if home is store:
        yield from map(to_record, Rows(store).all())
        return
    with home.snapshot():
        own, shared = Rows(store), Rows(home)
        is_waiting = bool(own.last_id())
        for row in shared.all():
            if is_waiting and row.superseded is None:
                row.superseded = replaced_at(row, own)
            yield to_record(row)
        for row in own.all():
            if not shared.with_uids([row.uid]):
                row.superseded = row.superseded or replaced_at(row, shared)
                yield to_record(row)


def restore(store: Store, records: list[Record]) -> int:
    """Add the records that this store has not seen, under their own ids where those are free."""
    rows = Rows(store)
    given = {row.uid: row for row in map(from_record, records)}
    for held in rows.with_uids(list(given)):
        row = given.pop(held.uid)
        if (held.key, held.text) != (row.key, row.text):
            raise BadInput(f"memory {row.id} differs from the store's memory {held.id}")
        if held.superseded is None and row.superseded is not None:
            rows.supersede([held], row.superseded)
    fresh = _without_rivals(rows, list(given.values()))
    _add(rows, fresh)
    if not (worktree := store.folder.worktree):
        return len(fresh)
    # An import is one transaction on one store, so the shared store takes them over afterwards.
    worktree.mark_unshared()
    shared = [each for each in stores_with_memories(store, quiet=True) if each.store is not store]
    return len(fresh) - sum(len(each.with_uids(row.uid for row in fresh)) for each in shared)


def _add(rows: Rows, fresh: list[Row]) -> None:
    taken = {row.id for row in rows.with_ids(row.id for row in fresh)}
    keeping: list[Row] = []
    renumbered: list[Row] = []
    for row in fresh:
        # Once one moves the rest follow, to keep their order.
        if row.id in taken or row.id >= WAITING_IDS or renumbered:
            row.id = 0
            renumbered.append(row)
        else:
            taken.add(row.id)
            keeping.append(row)
    if keeping:
        rows.add(keeping)
        rows.store.search.ids_given()
    if renumbered:
        rows.add(renumbered)


def _without_rivals(rows: Rows, fresh: list[Row]) -> list[Row]:
    """A key has one current text: the same text again is dropped, and another is a clash."""
    current: dict[str, Row] = {}
    kept = []
    for row in fresh:
        if row.key is not None and row.superseded is None:
            rival = current.get(row.key) or rows.current_for_key(row.key)
            if rival and rival.text == row.text:
                continue
            if rival:
                raise BadInput(
                    f"the memory with key {row.key!r} clashes: "
                    f"the store has {one_line(rival.text, 60)!r}",
                    "forget that key first, or import into another folder",
                )
            current[row.key] = row
        kept.append(row)
    return kept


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
