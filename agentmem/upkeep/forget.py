"""Removing forgotten memories from the archive too, and from the sessions that they sum up."""

from __future__ import annotations

from tempfile import TemporaryFile
from typing import TYPE_CHECKING

from agentmem.exceptions import BadInput, StoreError
from agentmem.recall.checks import label
from agentmem.recall.rows import SCOPE, shown
from agentmem.steps.ledger import session_scope
from agentmem.steps.table import Table
from agentmem.upkeep import lines
from agentmem.upkeep.archiving import SUMMARY_WIDTH, archives_of
from agentmem.upkeep.compact import MEMORIES
from agentmem.values.text import one_line

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from agentmem.store.base import Store
    from agentmem.values import Record


def forget_in_archive(store: Store, name: str | int, gone: list[Record]) -> list[Record]:
    """Remove what `name` refers to and the history of `gone`. Returns what only archives held."""
    archives = [each for each in store.archive.sizes() if each.startswith(f"{MEMORIES}-")]
    if not archives:
        return []
    is_meant = _matcher(name, gone)
    found: dict[str, Record] = {}
    with store.write(SCOPE):  # or two of us could each write back what the other has removed
        for archive in archives:
            if meant := {
                memory["uid"]: memory for memory in _read(store, archive) if is_meant(memory)
            }:
                _rewrite(
                    store, archive, (m for m in _read(store, archive) if m["uid"] not in meant)
                )
                found |= meant
    for memory in gone:
        found.pop(memory.get("uid", ""), None)
    return [shown(memory) | {"uid": uid} for uid, memory in found.items()]


def forget_summaries(store: Store, gone: list[Record]) -> None:
    """`finish --summary` keeps its text with the session as well."""
    for text in {memory["text"] for memory in gone if memory.get("kind") == "summary"}:
        spellings = (text, one_line(text, SUMMARY_WIDTH))
        for session in Table(store).sessions_summed_up_as(spellings):
            name = session.name
            with store.write(session_scope(name)):
                for archive in archives_of(store, name):
                    _rewrite(store, archive, map(_without_summary, _read(store, archive)))
                Table(store).update_session(session, {"summary": None})


def _without_summary(record: Record) -> Record:
    return {field: value for field, value in record.items() if field != "summary"}


def _matcher(name: str | int, gone: list[Record]) -> Callable[[Record], bool]:
    given = str(name).strip()
    memories = [each for each in gone if "uid" in each]  # the rest are notes
    uids = {memory["uid"] for memory in memories}
    keys = {memory["key"] for memory in memories} - {None}
    names = set() if isinstance(name, int) else {label(given.removeprefix("key:") or given, "key")}
    # A number that named a key in the store does not also name an archived id.
    id = None if memories else given.removeprefix("id:")
    return lambda memory: bool(
        memory["uid"] in uids
        or memory["key"] in keys
        or memory["key"] in names
        or (memory["section"] and memory["source"] in names)
        or str(memory["id"]) == id
    )


def _read(store: Store, archive: str) -> Iterator[Record]:
    with store.archive.open(archive) as file:
        reader = lines.Reader(file, archive)
        try:
            yield from reader
        except BadInput as fault:
            raise StoreError(
                f"the archive {reader.place}: {fault.message}",
                "it may still hold what was to be forgotten",
            ) from None


def _rewrite(store: Store, archive: str, records: Iterator[Record]) -> None:
    """The name stays, so that importing an old export does not put the old content beside it."""
    with TemporaryFile() as draft:
        lines.write(draft, records, compress=True)
        draft.seek(0)
        store.archive.write(archive, draft)
