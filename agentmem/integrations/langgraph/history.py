"""Histories that another program keeps in the step tree.

A *thread* is a managed session, and each of its *entries* a step. An entry has an id that sorts by
age within its *lane*, an opaque state, and a log of opaque records that may grow later.

A step's `data` holds the entry's address and its owner's label, `output` the state, and `effects`
the log. `fan`, which has an index, holds the lane's hash and the id.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from xxhash import xxh3_64_hexdigest

from agentmem.exceptions import BadInput
from agentmem.steps.inputs import given_fields
from agentmem.steps.ledger import Ledger, Place
from agentmem.steps.model import DONE, Step
from agentmem.steps.payloads import Payloads
from agentmem.steps.table import ALL, Table
from agentmem.values.checks import check_name, check_size
from agentmem.values.text import one_line

if TYPE_CHECKING:
    from agentmem.store.base import Store
    from agentmem.values import Record

_HASH = 16  # characters
_LONGEST_NAME = 200


Address = tuple[str, str, str]
_ADDRESS = ("thread", "lane", "id")


class Entry(NamedTuple):
    address: Address
    label: Record
    step: Step


class Threads:
    def __init__(self, store: Store, on_change: Callable[[str], None]) -> None:
        self._store, self._on_change = store, on_change
        self._payloads, self._table = Payloads(store), Table(store)

    # Reading

    def get(self, address: Address) -> Entry | None:
        thread, lane, id = address
        return self._entry(self._table.entry(session_of(thread), _key(lane, id)))

    def newest_first(
        self,
        thread: str | None = None,
        lane: str | None = None,
        *,
        before: str | None = None,
        limit: int | None = None,
    ) -> Iterator[Entry]:
        """Entries by descending id. None stands for every thread, or every lane."""
        for session, number in self._table.entries(
            None if thread is None else session_of(thread),
            None if lane is None else _hash(lane),
            before,
            _HASH,
            ALL if limit is None else max(limit, 0),
        ):
            if entry := self._entry(self._table.numbered(session, number, whole=True)):
                yield entry

    def state(self, entry: Entry) -> bytes:
        return b"".join(self._payloads.pieces(entry.step.output))

    def log(self, entry: Entry) -> list[bytes]:
        framed = b"".join(self._payloads.pieces(entry.step.effects))
        records, end = [], 0
        while end < len(framed):
            start = framed.index(b":", end) + 1
            end = start + int(framed[end : start - 1])
            records.append(framed[start:end])
        return records

    # Writing

    def put(
        self,
        address: Address,
        *,
        name: str,
        under: Entry | None,
        label: Record,
        state: bytes,
        log: Sequence[bytes],
    ) -> None:
        """Add an entry. If it is there already, replace its label and state, and add to its log."""
        check_size(len(state), "the state")
        with self._writing(address[0]) as ledger:
            if entry := self.get(address):
                step = entry.step
                fields = _data(address, label)
                self._update(
                    step, fields | {"data": self._payloads.pack(step, "data", fields["data"])}
                )
            else:
                step = _add(ledger, address, name, under and under.step.number, label)
            self._update(step, {"output": self._payloads.pack(step, "output", state)})
            self._extend(step, log)

    def append(self, address: Address, record: bytes) -> bool:
        """Add to an entry's log. False if there is no such entry."""
        with Ledger(self._store, session_of(address[0])).write():
            if entry := self.get(address):
                self._extend(entry.step, [record])
        return entry is not None

    def copy(self, source: str, target: str) -> None:
        """Give `target` the entries of `source` that it lacks. The two share their payloads."""
        if not any(self.newest_first(source, limit=1)):
            return
        with self._writing(target) as ledger, Ledger(self._store, session_of(source)).write():
            numbers: dict[int | None, int] = {}
            for address, label, old in sorted(self.newest_first(source), key=_number):
                address = (target, *address[1:])
                if there := self.get(address):
                    numbers[old.number] = there.step.number
                    continue
                step = _add(ledger, address, old.name, numbers.get(old.parent), label)
                numbers[old.number] = step.number
                shared = {"output": old.output, "effects": old.effects}
                self._update(step, shared | {"started": old.started, "ended": old.ended})
                for field, packed in shared.items():
                    self._payloads.register(step, field, packed or b"")

    def delete(self, thread: str, choose: Callable[[list[Entry]], Iterable[Entry]] = iter) -> None:
        """Delete what `choose` picks from the thread's entries, which it gets newest first."""
        if not any(self.newest_first(thread, limit=1)):
            return
        with self._writing(thread) as ledger:
            session = ledger.session()
            entries = list(self.newest_first(thread))
            doomed = set(map(_number, choose(entries)))
            for number in doomed:
                self._payloads.release(session.id, [number])
                self._table.delete(session.id, [number])
            if len(doomed) == len(entries):
                self._table.delete_session(session)
            else:
                self._table.recount(session, self._close_gaps(entries, doomed))

    def _close_gaps(self, entries: list[Entry], doomed: set[int]) -> int | None:
        """Hang each step that is left under its nearest ancestor that is. Returns the newest."""
        stand_in: dict[int | None, int | None] = {}
        newest = None
        for *_, step in sorted(entries, key=_number):
            parent = stand_in.get(step.parent, step.parent)
            if step.number in doomed:
                stand_in[step.number] = parent
                continue
            newest = step.number
            if parent != step.parent:
                self._update(step, {"parent": parent})
        return newest

    @contextmanager
    def _writing(self, thread: str) -> Iterator[Ledger]:
        ledger = Ledger(self._store, session_of(thread))
        with ledger.write():
            yield ledger
        self._on_change(ledger.name)

    def _entry(self, step: Step | None) -> Entry | None:
        if not step:
            return None
        label = self._payloads.value(step.data)
        return Entry(tuple(map(label.pop, _ADDRESS)), label, step)

    def _extend(self, step: Step, records: Sequence[bytes]) -> None:
        framed = b"".join(b"%d:%b" % (len(record), record) for record in records)
        check_size(len(framed), "the record")
        self._update(
            step, {"effects": self._payloads.extend(step, "effects", step.effects, framed)}
        )

    def _update(self, step: Step, changes: Record) -> None:
        self._table.update(step, changes)


def session_of(thread: str) -> str:
    """The thread's name if a session can have it, or else its readable part and its hash."""
    name = check_name(one_line(thread, _LONGEST_NAME), "thread name")
    return name if name == thread and "~" not in name else f"{name}~{_hash(thread)}"


def _add(ledger: Ledger, address: Address, name: str, parent: int | None, label: Record) -> Step:
    session = ledger.session()
    is_new = not session.id
    if not (is_new or session.managed):
        raise BadInput(f"session {ledger.name!r} holds steps of its own, so it cannot be a thread")
    name = check_name(one_line(name, _LONGEST_NAME), "step name")
    fields = {"status": DONE, "parent": parent, "fan": _key(*address[1:])}
    step = ledger.add(
        Place(name, session, ledger.table.newest(session.id, name)), fields | _data(address, label)
    )
    if is_new:
        ledger.table.update_session(session, {"managed": 1})
    return step


def _data(address: Address, label: Record) -> Record:
    return given_fields(data=dict(zip(_ADDRESS, address, strict=True)) | label)


def _key(lane: str, id: str) -> str:
    return _hash(lane) + id


def _hash(text: str) -> str:
    return xxh3_64_hexdigest(text.encode(errors="surrogatepass"))


def _number(entry: Entry) -> int:
    return entry.step.number
