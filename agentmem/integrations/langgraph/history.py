"""The checkpoints of LangGraph's threads, as steps.

A *thread* is a managed session, and each of its *entries* a step. An entry has an id that sorts by
age within its namespace, an opaque state, and a log of opaque records that may grow later.

A step's `data` holds the entry's address and its label, `output` the state, and `effects` the log.
`fan`, which has an index, holds the namespace's hash and the id. A step without it is a stop.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from agentmem.exceptions import BadInput, NeedsDecision
from agentmem.steps.functions.graph_threads import LONGEST_NAME, STEPS, session_of, short_hash
from agentmem.steps.inputs import given_fields
from agentmem.steps.ledger import Ledger, Place
from agentmem.steps.model import DONE, RUNNING, SUPERSEDED, WAITING, Session, Step
from agentmem.steps.payloads import Payloads
from agentmem.steps.table import ALL, Table
from agentmem.values.checks import check_name, check_size
from agentmem.values.text import one_line

if TYPE_CHECKING:
    from agentmem.store.base import Store
    from agentmem.values import Record

_HASH_WIDTH = 16  # characters
_PAGE = 500


Address = tuple[str, str, str]
_ADDRESS = ("thread", "lane", "id")


class Entry(NamedTuple):
    address: Address
    label: Record
    step: Step

    @property
    def parent(self) -> Address:
        return *self.address[:2], self.label["parent"] or ""


class Threads:
    def __init__(self, store: Store, on_change: Callable[[str], None]) -> None:
        self._store, self._on_change = store, on_change
        self._payloads, self._table = Payloads(store), Table(store)

    # Reading

    def get(self, address: Address) -> Entry | None:
        thread, namespace, id = address
        return self._entry(self._table.entry(session_of(thread), _key(namespace, id)))

    def newest_first(
        self,
        thread: str | None = None,
        namespace: str | None = None,
        *,
        before: str | None = None,
        limit: int | None = None,
    ) -> Iterator[Entry]:
        """Entries by descending id. None stands for every thread, or every namespace."""
        for session, number in self._table.entries(
            None if thread is None else session_of(thread),
            None if namespace is None else short_hash(namespace),
            before,
            _HASH_WIDTH,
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
                if not address[1]:
                    self._clear_stops(ledger.session())
                step = _add(ledger, address, name, under and under.step.number, label)
            self._update(step, {"output": self._payloads.pack(step, "output", state)})
            self._extend(step, log)

    def append(self, address: Address, record: bytes) -> bool:
        """Add to an entry's log. False if there is no such entry."""
        with Ledger(self._store, session_of(address[0])).write():
            if entry := self.get(address):
                self._extend(entry.step, [record])
        return entry is not None

    def add_stop(self, entry: Entry, name: str, fields: Record) -> None:
        """Show that a node which ran from this entry waits or has failed."""
        with self._writing(entry.address[0]) as ledger:
            session = ledger.session()
            if session.id == entry.step.session:  # or the thread has been deleted meanwhile
                _add_step(
                    ledger, session, name, fields | {"parent": entry.step.number, "fan": None}
                )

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
            dropped = set(map(_number, choose(entries)))
            if len(dropped) == len(entries):
                self._delete_session(session)
                for each in self._table.sessions_under(session.name + STEPS):
                    if not each.managed and f"{each.name}:".startswith(f"{session.name}{STEPS}:"):
                        self._delete_steps_of_nodes(each)
                return
            stops = [step for step in self._table.by_number(session.id) if not step.fan]
            orphans = [stop.number for stop in stops if stop.parent in dropped]
            self._delete_steps(session, [*dropped, *orphans])
            self._table.recount(session, self._close_gaps(entries, dropped))

    def _clear_stops(self, session: Session) -> None:
        """The thread has gone on. A failure stays in its history, and a question goes."""
        for stop in self._table.not_done(session.id) if session.managed else ():
            if stop.status == WAITING:
                self._delete_steps(session, [stop.number])
            else:
                self._update(stop, {"standing": SUPERSEDED})

    def _delete_steps_of_nodes(self, session: Session) -> None:
        with Ledger(self._store, session.name).write():
            if any(step.status == RUNNING for step in self._table.not_done(session.id)):
                raise NeedsDecision(f"a step of {session.name!r} is running, so its thread stays")
            self._delete_session(session)

    def _delete_session(self, session: Session) -> None:
        self._delete_steps(session, self._table.numbers(session.id))
        self._table.delete_session(session)

    def _delete_steps(self, session: Session, numbers: Sequence[int]) -> None:
        for start in range(0, len(numbers), _PAGE):
            self._payloads.release(session.id, numbers[start : start + _PAGE])
            self._table.delete(session.id, numbers[start : start + _PAGE])

    def _close_gaps(self, entries: list[Entry], dropped: set[int]) -> int | None:
        """Hang each step that is left under its nearest ancestor that is. Returns the newest."""
        stand_in: dict[int | None, int | None] = {}
        newest = None
        for *_, step in sorted(entries, key=_number):
            parent = stand_in.get(step.parent, step.parent)
            if step.number in dropped:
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


def _add(ledger: Ledger, address: Address, name: str, parent: int | None, label: Record) -> Step:
    session = ledger.session()
    is_new = not session.id
    if not (is_new or session.managed):
        raise BadInput(f"session {ledger.name!r} holds steps of its own, so it cannot be a thread")
    fields = {"status": DONE, "parent": parent, "fan": _key(*address[1:])}
    step = _add_step(ledger, session, name, fields | _data(address, label))
    if is_new:
        ledger.table.update_session(session, {"managed": 1})
    return step


def _add_step(ledger: Ledger, session: Session, name: str, fields: Record) -> Step:
    name = check_name(one_line(name, LONGEST_NAME), "step name")
    return ledger.add(Place(name, session, ledger.table.newest(session.id, name)), fields)


def _data(address: Address, label: Record) -> Record:
    return given_fields(data=dict(zip(_ADDRESS, address, strict=True)) | label)


def _key(namespace: str, id: str) -> str:
    return short_hash(namespace) + id


def _number(entry: Entry) -> int:
    return entry.step.number
