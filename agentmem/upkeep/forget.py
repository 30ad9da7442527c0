"""`forget`: removes a note or a memory from every place that holds it, archives included."""

from __future__ import annotations

from contextlib import closing, suppress
from itertools import filterfalse
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

from agentmem.exceptions import BadInput, NotFound, StoreError
from agentmem.recall.labels import label
from agentmem.recall.note_vectors import clear_note_vectors
from agentmem.recall.rows import SCOPE, Rows
from agentmem.recall.sharing import ARCHIVES, collect_from_others
from agentmem.recall.sources import note_result
from agentmem.recall.stores import home_of
from agentmem.recall.transfer import from_record
from agentmem.steps.ledger import session_scope
from agentmem.steps.table import Table
from agentmem.store.worktrees import other_worktrees
from agentmem.upkeep import lines
from agentmem.upkeep.archiving import SUMMARY_WIDTH, archives_of
from agentmem.values.text import one_line

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from agentmem.layers.files import Files
    from agentmem.recall.rows import Row
    from agentmem.results import Forgotten, ForgottenMemory, ForgottenNote
    from agentmem.store.base import Store
    from agentmem.values import Record


def forget(store: Store, files: Files, name: str | int) -> list[Forgotten]:
    reference = _Reference(name)
    notes = _forget_notes(store, files, reference.given)
    gone: dict[str, Row] = {}
    # A worktree's own store comes first: if it has this id, that is where the user saw it.
    for each in dict.fromkeys((store, home_of(store))):
        if each is home_of(store):
            collect_from_others(store)
        rows = _forget_in_store(each, reference)
        reference.note_found(rows)
        rows += _forget_in_archive(each, reference)
        gone |= {row.uid: row for row in rows}
    if not notes and not gone:
        raise NotFound(f"there is no note or memory {name!r}")
    if summaries := {row.text for row in gone.values() if row.kind == "summary"}:
        for each in dict.fromkeys((store, home_of(store))):
            _forget_summaries(each, summaries)
        for other in other_worktrees(store.folder):
            with closing(other):
                _forget_summaries(other, summaries)
    memories: list[ForgottenMemory] = [{**row.result(), "uid": row.uid} for row in gone.values()]
    return [*notes, *memories]


class _Reference:
    """What a user gave as an id, a key or a document's name, and what it turned out to mean."""

    def __init__(self, name: str | int) -> None:
        if not (given := str(name).strip()):
            raise BadInput("the id or key is empty")
        self.given = given
        number = self.given.removeprefix("id:")
        self.id = int(number) if number.isdecimal() and len(number) < 19 else None
        self.names: set[str] = set()
        if not isinstance(name, int):
            with suppress(BadInput):  # what cannot be a key may still be the text of a note
                self.names = {
                    label(given, "key"),
                    label(given.removeprefix("key:") or given, "key"),
                }
        self.uids: set[str] = set()
        self.keys: set[str] = set()  # whose whole history goes

    def note_found(self, rows: list[Row]) -> None:
        if rows:
            self.id = None  # in an archive or another store, the number is another memory's
        self.uids.update(row.uid for row in rows)
        self.keys.update(row.key for row in rows if row.key and row.superseded is None)

    def find(self, rows: Rows) -> list[Row]:
        by_id = [] if self.id is None else rows.with_ids([self.id])
        by_name = rows.with_keys(self.names)
        if by_id and by_name and self.id not in {row.id for row in by_name}:
            raise BadInput(
                f"{self.given} is the id of one memory and the key of another",
                f"say id:{self.given} or key:{self.given}",
            )
        found = by_id or by_name or rows.sections_ever(self.names)
        # An old text that is named by its id goes alone.
        keys = self.keys | {row.key for row in by_id if row.key and row.superseded is None}
        found += rows.with_keys(keys) + rows.with_uids(self.uids)
        return [row for _, row in sorted({row.id: row for row in found}.items())]

    def means(self, archived: Record) -> bool:
        return bool(
            archived.get("uid") in self.uids
            or archived.get("key") in self.keys | self.names
            or (archived.get("section") and archived.get("source") in self.names)
            or (self.id is not None and archived.get("id") == self.id)
        )


def _forget_notes(store: Store, files: Files, name: str) -> list[ForgottenNote]:
    files.read("notes")
    if not (notes := files.notes.find(name)):
        return []
    files.write(lambda: files.notes.forget(name), "notes")
    clear_note_vectors(store)
    store.search.scrub()
    return [
        {
            **note_result(note),
            "pinned": note["pinned"],
            "in_prompt": note["in_prompt"],
            "created": note["created"],
        }
        for note in notes
    ]


def _forget_in_store(store: Store, reference: _Reference) -> list[Row]:
    rows = Rows(store)
    if not reference.find(rows):  # asked first, since a write would create the store
        return []
    with store.write(SCOPE):
        found = reference.find(rows)
        rows.delete(found)
        store.after_commit(store.search.scrub)
    return found


def _forget_in_archive(store: Store, reference: _Reference) -> list[Row]:
    def holds_it(archive: str) -> bool:
        return archive.startswith(f"{ARCHIVES}-") and any(
            map(reference.means, _read(store, archive))
        )

    found: list[Row] = []
    for archive in filter(holds_it, store.archive.sizes()):
        with store.write(SCOPE):  # or two of us could each write back what the other has removed
            found += map(from_record, filter(reference.means, _read(store, archive)))
            _rewrite(store, archive, filterfalse(reference.means, _read(store, archive)))
    return found


def _forget_summaries(store: Store, texts: Iterable[str]) -> None:
    """`finish --summary` keeps its text with the session as well."""
    for text in texts:
        spellings = (text, one_line(text, SUMMARY_WIDTH))
        for session in Table(store).sessions_summed_up_as(spellings):
            with store.write(session_scope(session.name)):
                for archive in archives_of(store, session.name):
                    _rewrite(store, archive, map(_without_summary, _read(store, archive)))
                Table(store).update_session(session, {"summary": None})
                store.after_commit(store.search.scrub)


def _without_summary(record: Record) -> Record:
    return {field: value for field, value in record.items() if field != "summary"}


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
