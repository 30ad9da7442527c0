"""`compact`: moves old history into the archive, and gives the space back."""

from __future__ import annotations

import time
from itertools import islice
from typing import TYPE_CHECKING

from agentmem.exceptions import BadInput
from agentmem.recall.memories import Memories
from agentmem.recall.rows import SCOPE
from agentmem.steps.model import Session
from agentmem.steps.table import ALL, Table
from agentmem.store.maintenance import let_others_write
from agentmem.upkeep.archiving import SessionCompaction
from agentmem.upkeep.census import census
from agentmem.upkeep.compact_errors import compact_errors
from agentmem.upkeep.exporting import memory_record
from agentmem.upkeep.lines import write_archive
from agentmem.upkeep.meter import Meter
from agentmem.upkeep.sweeping import sweep_leases, sweep_payloads
from agentmem.values.times import parse_duration

if TYPE_CHECKING:
    from collections.abc import Iterable

    from agentmem.layers.files import Files
    from agentmem.store.base import Store
    from agentmem.values import Progress, Record

MEMORIES = "memories"  # how the names of their archives begin
_MEMORIES_A_FILE = 2000


def compact(
    store: Store,
    files: Files,
    older_than: str | float,
    keep: int,
    dry_run: bool,
    purge: bool,
    progress: Progress | None,
) -> Record:
    cutoff = time.time() - parse_duration(older_than, "--older-than")
    if keep < 0:
        raise BadInput("--keep cannot be negative")
    files.read(*files.synced)
    before = _measure(store)
    meter = Meter(progress, before["steps"] * (1 if purge else 2))  # written, then deleted
    job = _Compaction(store, files, cutoff, meter, dry_run=dry_run, purge=purge)
    job.sessions(keep)
    job.memories()
    job.errors()
    if dry_run:
        after = {name: before[name] - job.removed.get(name, 0) for name in before} | {"bytes": None}
    else:
        sweep_payloads(store)
        sweep_leases(store)
        store.archive.tidy()
        store.maintenance.reclaim()
        after = _measure(store)
        if job.removed["sessions"]:
            files.refresh(files.session)
    return {
        "dry_run": dry_run,
        "purge": purge,
        "removed": job.removed,
        "archives": job.archives,
        "before": before,
        "after": after,
    }


class _Compaction:
    def __init__(
        self, store: Store, files: Files, cutoff: float, meter: Meter, *, dry_run: bool, purge: bool
    ) -> None:
        self.removed = dict.fromkeys(("sessions", "steps", "memories", "errors"), 0)
        self.archives: list[str] = []
        self._store, self._files, self._cutoff, self._meter = store, files, cutoff, meter
        self._dry_run, self._purge = dry_run, purge
        self._table = Table(store)
        self._put_away: set[int] = set()

    def sessions(self, keep: int) -> None:
        kept = {session.id for session in self._table.sessions_finished_last(min(keep, ALL))}
        for session in self._table.all_sessions():
            if not session.managed and session.id not in kept:
                self._session(session)

    def _session(self, session: Session) -> None:
        job = SessionCompaction(self._store, session, self._meter, purge=self._purge)
        steps: int | None
        if session.archived:
            steps = self._table.count_steps(session.id) if self._dry_run else job.clear()
        elif session.finished and session.updated <= self._cutoff and not job.is_busy():
            steps = self._table.count_steps(session.id) if self._dry_run else job.put_away()
            if steps is not None:
                self.removed["sessions"] += 1
                self._put_away.add(session.id)
        elif self._dry_run:
            steps = sum(1 for _ in job.spent(self._cutoff))
        else:
            steps = job.trim(self._cutoff)
        self.removed["steps"] += steps or 0
        self.archives += job.archives

    def memories(self) -> None:
        memories = Memories(self._store, self._store.folder.notify)
        count = self.removed["memories"] = sum(1 for _ in memories.records(self._cutoff))
        for _ in () if self._dry_run else range(0, count, _MEMORIES_A_FILE):
            with self._store.write(SCOPE):  # or we could archive what is being forgotten
                if batch := list(islice(memories.records(self._cutoff), _MEMORIES_A_FILE)):
                    self._save(MEMORIES, map(memory_record, batch))
                    memories.drop(memory["id"] for memory in batch)
            let_others_write()

    def errors(self) -> None:
        stuck = {e for e, session in self._table.errors_stuck_on() if session not in self._put_away}
        save = None if self._dry_run else self._save
        self.removed["errors"] = compact_errors(self._store, self._files, self._cutoff, stuck, save)

    def _save(self, stem: str, records: Iterable[Record]) -> None:
        if not self._purge:
            self.archives.append(write_archive(self._store.archive, stem, records))


def _measure(store: Store) -> Record:
    return census(store) | {"bytes": store.maintenance.size()}
