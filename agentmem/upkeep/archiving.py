"""Which steps may leave the database, and taking them out without keeping writers waiting.

Each archive is written from a snapshot, with no lock held. Rows are deleted afterwards, in short
transactions that each check that nothing has changed which would keep them.
"""

from __future__ import annotations

import re
import time
from contextlib import closing
from itertools import islice
from typing import TYPE_CHECKING

from agentmem.layers.layer import short_hash
from agentmem.steps.ledger import Ledger, session_scope
from agentmem.steps.model import DEFAULT_SESSION, DONE, RUNNING
from agentmem.steps.queries import last_done
from agentmem.steps.table import Table
from agentmem.store.base import ALIVE, DEAD
from agentmem.store.maintenance import let_others_write
from agentmem.upkeep.exporting import SessionWriter
from agentmem.upkeep.lines import write_archive
from agentmem.values.text import counted, one_line

if TYPE_CHECKING:
    from collections.abc import Generator, Iterator

    from agentmem.steps.model import Session
    from agentmem.store.base import Store
    from agentmem.upkeep.progress import RowProgress
    from agentmem.values import Record

SUMMARY_WIDTH = 500
_BATCH = 2000
_STEPS_A_FILE = 100_000


def archives_of(store: Store, name: str) -> list[str]:
    """A session's archives: those of all of it before those of some steps."""
    readable, identity = re.escape(_readable(name)), "[0-9a-f]{8}"
    if (session := Table(store).session(name)) and not session.lost:
        # A dated session was the unnamed one until it was finished.
        readable, identity = f"{readable}|{DEFAULT_SESSION}", _identity(session)
    pattern = f"session-({readable})-{identity}-(all|steps)-"
    matches = filter(None, map(re.compile(pattern).match, store.archive.sizes()))
    return [match.string for match in sorted(matches, key=lambda match: match[2])]


class SessionCompaction:
    def __init__(
        self, store: Store, session: Session, rows_done: RowProgress, *, purge: bool
    ) -> None:
        self.archives: list[str] = []
        self._store, self._session, self._rows_done, self._purge = store, session, rows_done, purge
        self._ledger = Ledger(store, session.name)
        self._table = self._ledger.table

    def is_busy(self) -> bool:
        if (lease := self._session.lease) and self._store.leases.state(lease) == ALIVE:
            return True
        return any(step.status == RUNNING for step in self._table.not_done(self._session.id))

    def archive_whole(self) -> int | None:
        """Archive the whole session. Returns how many steps went, or None if it has changed."""
        store, session = self._store, self._session
        count = self._table.count_steps(session.id)
        self._save("all", self._records(None))
        with store.write(session_scope(session.name)):
            if self._now() != session or self._table.count_steps(session.id) != count:
                return None
            changes = {"archived": time.time(), "summary": self._summary()}
            self._table.update_session(session, changes)
        return self.clear()

    def clear(self) -> int:
        """Delete the steps of an archived session, also where a killed compaction stopped."""
        store, session = self._store, self._session
        deleted = 0
        while numbers := self._table.numbers(session.id, limit=_BATCH):
            with store.write(session_scope(session.name)):
                if not self._now().archived:
                    break
                deleted += self._delete(numbers)
            self._after_batch(len(numbers))
        return deleted

    def outdated(self, cutoff: float) -> Iterator[tuple[int, str]]:
        """The number and standing of each old step that no answer rests on."""
        needed = self._path_to_last_done()
        for step in self._table.outdated(self._session.id, cutoff):
            alive = step.lease and self._store.leases.state(step.lease) != DEAD
            if not alive and step.number not in needed:
                yield step.number, step.standing

    def trim(self, cutoff: float) -> int:
        """Archive the outdated steps, and count them."""
        outdated, deleted = self.outdated(cutoff), 0
        while standings := dict(islice(outdated, _STEPS_A_FILE)):
            numbers = list(standings)
            self._save("steps", self._records(numbers))
            for start in range(0, len(numbers), _BATCH):
                batch = numbers[start : start + _BATCH]
                with self._store.write(session_scope(self._session.name)):
                    deleted += self._delete_if_still_outdated({n: standings[n] for n in batch})
                self._after_batch(len(batch))
        return deleted

    def set_aside(self, numbers: list[int]) -> None:
        """Archive outdated steps, where `archives_of` will not look. Call in a write."""
        self._save("outdated", self._records(numbers))
        for start in range(0, len(numbers), _BATCH):
            self._delete(numbers[start : start + _BATCH])

    def _delete_if_still_outdated(self, standings: dict[int, str]) -> int:
        session = self._now()
        needed = self._path_to_last_done()
        rows = self._table.standings(session.id, standings)
        rows = [row for row in rows if row[1] == standings[row[0]] and row[0] not in needed]
        # Rewinding over a step would have to bring back the one that it superseded.
        successors = [newest or 0 for _, standing, newest in rows if standing == "superseded"]
        self._table.update_session(session, {"floor": max([session.floor, *successors])})
        return self._delete([number for number, *_ in rows]) if rows else 0

    def _delete(self, numbers: list[int]) -> int:
        self._ledger.payloads.release(self._session.id, numbers)
        return self._table.delete(self._session.id, numbers)

    def _after_batch(self, size: int) -> None:
        self._rows_done.advance(size)
        if size == _BATCH:
            let_others_write()

    def _path_to_last_done(self) -> set[int]:
        session = self._now()
        path, number = set(), session.head
        while number and (step := self._table.numbered(session.id, number)):
            path.add(number)
            number = None if step.status == DONE else step.parent
        return path

    def _records(self, numbers: list[int] | None) -> Generator[Record]:
        writer = SessionWriter(self._store, self._rows_done)
        with self._store.snapshot():
            session = self._now()
            yield from writer.whole(session) if numbers is None else writer.part(session, numbers)

    def _save(self, what: str, records: Generator[Record]) -> None:
        if not self._purge:
            stem = f"session-{_readable(self._session.name)}-{_identity(self._session)}-{what}"
            with closing(records):  # its snapshot must end even if the disk is full
                self.archives.append(write_archive(self._store.archive, stem, records))

    def _summary(self) -> str:
        session = self._session
        if session.summary:
            return one_line(session.summary, SUMMARY_WIDTH)
        summary = f"{counted(session.done, 'step')} done"
        if left := len(self._table.not_done(session.id)):
            summary += f", {left:,} not"
        last = last_done(self._ledger, session)
        return one_line(f"{summary}; the last was {last.name}" if last else summary)

    def _now(self) -> Session:
        session = self._table.session_by_id(self._session.id)
        assert session  # only a managed session is ever deleted
        return session


def _readable(name: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9.]+", "-", name)[:60].strip("-")
    return plain if plain == name else f"{plain}-{short_hash(name, 6)}"


def _identity(session: Session) -> str:
    return short_hash(repr(float(session.created)), 8)
