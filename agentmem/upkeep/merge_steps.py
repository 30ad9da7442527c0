"""Takes an imported session into the store, which may hold an earlier or a later state of it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agentmem.exceptions import BadInput
from agentmem.steps.ledger import Ledger
from agentmem.steps.model import (
    ABANDONED,
    DEFAULT_SESSION,
    DONE,
    FAILED,
    PACKED,
    RUNNING,
    SUPERSEDED,
    Session,
    Step,
)
from agentmem.steps.payloads import BadPayload, Payloads, hashes_in
from agentmem.steps.table import Table
from agentmem.upkeep.archiving import SessionCompaction
from agentmem.upkeep.progress import RowProgress
from agentmem.upkeep.records import PAYLOAD, SESSION, from_base64, from_hex, step_row
from agentmem.upkeep.transfer_logs import add_logs
from agentmem.values.checks import check_size
from agentmem.ways import Way

if TYPE_CHECKING:
    from collections import Counter
    from collections.abc import Iterable

    from agentmem.store.base import Store
    from agentmem.values import Record

_SETTLED = (DONE, FAILED)
_STILL_CHANGING = {
    "refused",
    "ignored",
    "conversation",
    "listing",
    "kept",
    "outcome",
}  # in a settled step
_PAGE = 200


def add_payload(store: Store, record: Record) -> None:
    row = PAYLOAD.row(record)
    row["hash"], row["body"] = from_hex(row["hash"]), from_base64(row["body"])
    check_size(row["size"], "this payload")
    payloads = Payloads(store)
    if payloads.holds(row["hash"]):
        return
    row["base"] = row["base"] and from_hex(row["base"])
    payloads.restore(row)
    try:
        payloads.read(row["hash"])
    except BadPayload as error:
        raise BadInput(error.message) from None


class SessionMerge:
    """Steps are added or brought forward, never taken back. Two different histories clash."""

    def __init__(self, store: Store, record: Record, added: Counter[str]) -> None:
        self._store, self._table, self._added = store, Table(store), added
        self._theirs = theirs = Session(**SESSION.row(record))
        self._partial = record.get("partial") is True
        self.name = theirs.name
        self._ours = ours = self._counterpart()
        age, our_age = (theirs.last_number, theirs.updated), (ours.last_number, ours.updated)
        self._ahead = not ours.id or (age > our_age and not self._partial)
        self._behind = age < our_age
        self._returning = bool(ours.archived) and not (self._behind or theirs.archived)
        self._ignored = bool(ours.archived) and not (self._ahead or self._returning)
        is_whole_anew = not ours.id or self._returning
        if is_whole_anew:
            added["sessions"] += 1
        if not ours.id:
            self._table.add_session(added_session := Session(**vars(theirs)))
            ours.id = added_session.id
        elif self._ahead and theirs.archived and not ours.archived:
            self._archive_ours()
        self._ledger = Ledger(store, ours.name)
        self._count = self._table.count_steps(ours.id)
        self._merging = self._count > 0 or not is_whole_anew
        self._changed = False
        self._last = 0
        self._page: list[Record] = []
        self._outdated: list[int] = []

    def add(self, record: Record) -> None:
        row = step_row(record)
        previous, self._last = self._last, row["number"]
        if not previous < row["number"] <= self._theirs.last_number:
            raise BadInput(f"step {row['number']} is out of order in its session")
        if self._ignored:
            return
        row["session"] = self._ours.id
        if self._merging:
            self._note_gap(previous, row["number"])
            self._merge(row)
        else:
            self._queue(row)

    def add_logs(self, records: Iterable[Record]) -> None:
        if not self._ignored:
            add_logs(self._store, self._ours.id, self.name, records)

    def finish(self) -> None:
        ours, theirs = self._ours, self._theirs
        if self._ignored:
            return
        self._flush()
        if self._table.count_steps(ours.id) != self._count:
            raise BadInput(f"session {self.name!r} has two current steps of one name")
        if self._merging and theirs.archived is None:
            self._note_gap(self._last, 2**62)
        if self._outdated:
            self._compaction().set_aside(self._outdated)
            self._changed = True
        row = SESSION.row(vars(theirs if self._ahead or self._returning else ours))
        if ours.name != self.name == DEFAULT_SESSION:  # finished here, so it stays put away
            row["name"] = ours.name
        if self._merging and self._changed:
            self._table.recount(ours, row["head"])
            del row["done"]
        if self._count == row["last_number"] and (self._partial or ours.lost):
            row["floor"] = 0  # nothing is missing any more
        if self._changed or self._ahead or self._returning:
            counters = ("lost", "clock", "changed", "rewinds", "has_outputs")
            row |= {each: max(getattr(ours, each), getattr(theirs, each)) for each in counters}
            self._table.update_session(ours, row)

    def _counterpart(self) -> Session:
        """The store's copy of the session. The unnamed one may be finished, and renamed, in one."""
        theirs = self._theirs
        ours = self._table.session(self.name) or Session(name=self.name)
        if self.name.startswith(DEFAULT_SESSION):
            for twin in self._table.sessions_created_at(theirs.created):
                if twin.name.startswith(DEFAULT_SESSION) and DEFAULT_SESSION in (
                    twin.name,
                    self.name,
                ):
                    ours = twin
        if ours.id and ours.created != theirs.created and not ours.lost:
            hints = [Way("or put that one away", "finish")] if self.name == DEFAULT_SESSION else []
            raise self._clash("the store has another session of that name", *hints)
        if self._partial and (not ours.id or ours.archived):
            raise BadInput(
                f"these are only some compacted steps of session {ours.name!r}",
                "import that session first; its name, in place of a file, brings all its archives",
            )
        return ours

    def _archive_ours(self) -> None:
        """Their steps are not at hand to compare, so ours may hold work that theirs do not."""
        if self._compaction().is_busy():
            raise self._clash("it is archived there, and has a running step here")
        self._compaction().archive_whole()

    def _compaction(self) -> SessionCompaction:
        return SessionCompaction(self._store, self._ours, RowProgress(None, 0), purge=False)

    def _merge(self, row: Record) -> None:
        if found := self._table.numbered(row["session"], row["number"], whole=True):
            self._bring_forward(found, row)
        # An older export may show as current a step that has since been rewound and compacted.
        elif not self._behind or self._partial or self._ours.lost or row["standing"] == ABANDONED:
            if row["standing"] != ABANDONED:  # of a name's steps, `finish` promotes the newest
                row["standing"] = SUPERSEDED
                self._table.supersede_older(Step(**row))
            self._queue(row)

    def _bring_forward(self, step: Step, row: Record) -> None:
        label = f"its step {step.number} {step.name!r}"
        if (step.name, step.started) != (row["name"], row["started"]):
            raise self._clash(f"{label} is another one in the store")
        changes = {column: row[column] for column in row if row[column] != getattr(step, column)}
        for derived in ("standing", "fan"):
            changes.pop(derived, None)
        if step.status not in _SETTLED:
            takes_theirs = self._ahead or row["status"] in _SETTLED
        elif "status" in changes and row["status"] not in _SETTLED:
            takes_theirs = False
        elif self._ours.managed or step.cut != row["cut"]:  # a thread's entry, or a repaired step
            takes_theirs = self._ahead if self._ours.managed else bool(step.cut)
        elif step.tick != row["tick"] or changes.keys() <= _STILL_CHANGING:  # as by `settle`
            takes_theirs = self._ahead
        else:
            raise self._clash(f"{label} has another result in the store")
        changes = changes if takes_theirs else {}
        if row["standing"] == ABANDONED != step.standing:
            changes |= {"standing": ABANDONED, "fan": None}
        if changes and step.status == RUNNING:
            raise self._clash(f"{label} is running here")
        if changes:
            changes |= {"status": changes.get("status", step.status), "lease": None}
            self._table.update(step, changes)
            self._register(row, changes)
            self._added["steps"] += 1
            self._changed = True

    def _note_gap(self, low: int, high: int) -> None:
        """What a later export no longer has was rewound or superseded there, and compacted."""
        if self._ahead and high - low > 1 and not self._theirs.lost:
            self._outdated += self._table.numbers(self._ours.id, low, high)

    def _queue(self, row: Record) -> None:
        self._register(row, row)
        self._page.append(row)
        if len(self._page) == _PAGE:
            self._flush()

    def _flush(self) -> None:
        page, self._page = self._page, []
        self._table.restore([Step(**row) for row in page])
        self._count += len(page)
        self._added["steps"] += len(page)
        self._changed |= bool(page)

    def _register(self, row: Record, fields: Record) -> None:
        for field in PACKED:
            if digests := hashes_in(fields.get(field)):
                what = f"the payload of step {row['number']}'s {field}"
                sizes = {digest: self._ledger.payloads.size_of(digest) for digest in set(digests)}
                if None in sizes.values():
                    raise BadInput(f"{what} is missing")
                if field != "kept" and not self._theirs.managed:  # Those have their own limits.
                    check_size(sum(sizes[digest] or 0 for digest in digests), what)
                self._ledger.payloads.register(Step(**row), field, row[field])

    def _clash(self, cause: str, *hints: Way) -> BadInput:
        way_on = "import into another folder, with --dir"
        return BadInput(f"session {self.name!r} clashes: {cause}", way_on, *hints)
