"""`compact`: moves old history into the archive, and gives the space back."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from agentmem.exceptions import BadInput
from agentmem.steps.model import Session
from agentmem.steps.table import ALL, Table
from agentmem.upkeep.archived_memories import compact_memories
from agentmem.upkeep.archiving import SessionCompaction
from agentmem.upkeep.compact_errors import compact_errors
from agentmem.upkeep.compact_logs import sweep_logs
from agentmem.upkeep.counts import count_all
from agentmem.upkeep.lines import write_archive
from agentmem.upkeep.progress import RowProgress
from agentmem.upkeep.sweeping import sweep_leases, sweep_payloads
from agentmem.values.times import parse_duration

if TYPE_CHECKING:
    from collections.abc import Iterable

    from agentmem.layers.files import Files
    from agentmem.results import CompactResult, Removed, StoreSize
    from agentmem.store.base import Store
    from agentmem.values import Progress, Record


def compact(
    store: Store,
    files: Files,
    older_than: str | float,
    keep: int,
    dry_run: bool,
    purge: bool,
    progress: Progress | None,
) -> CompactResult:
    cutoff = time.time() - parse_duration(older_than, "--older-than")
    if keep < 0:
        raise BadInput("--keep cannot be negative")
    files.read(*files.synced)
    before = _measure(store, files)
    passes = 1 if purge else 2  # Each step is written to an archive, and then deleted.
    rows_done = RowProgress(progress, before["steps"] * passes)
    job = _Compaction(store, files, cutoff, rows_done, dry_run=dry_run, purge=purge)
    job.sessions(keep)
    job.memories()
    job.errors()
    if dry_run:
        after = _without(before, job.removed)
    else:
        sweep_payloads(store)
        sweep_leases(store)
        sweep_logs(store, cutoff)
        store.archive.tidy()
        store.maintenance.reclaim()
        after = _measure(store, files)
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
        self,
        store: Store,
        files: Files,
        cutoff: float,
        rows_done: RowProgress,
        *,
        dry_run: bool,
        purge: bool,
    ) -> None:
        self.removed: Removed = {"sessions": 0, "steps": 0, "memories": 0, "errors": 0}
        self.archives: list[str] = []
        self._store, self._files, self._cutoff, self._rows_done = store, files, cutoff, rows_done
        self._dry_run, self._purge = dry_run, purge
        self._table = Table(store)
        self._archived: set[int] = set()

    def sessions(self, keep: int) -> None:
        kept = {session.id for session in self._table.sessions_finished_last(min(keep, ALL))}
        for session in self._table.all_sessions():
            if not session.managed and session.id not in kept:
                self._session(session)

    def _session(self, session: Session) -> None:
        job = SessionCompaction(self._store, session, self._rows_done, purge=self._purge)
        steps: int | None
        if session.archived:
            steps = self._table.count_steps(session.id) if self._dry_run else job.clear()
        elif session.finished and session.updated <= self._cutoff and not job.is_busy():
            steps = self._table.count_steps(session.id) if self._dry_run else job.archive_whole()
            if steps is not None:
                self.removed["sessions"] += 1
                self._archived.add(session.id)
        elif self._dry_run:
            steps = sum(1 for _ in job.outdated(self._cutoff))
        else:
            steps = job.trim(self._cutoff)
        self.removed["steps"] += steps or 0
        self.archives += job.archives

    def memories(self) -> None:
        self.removed["memories"], archives = compact_memories(
            self._store, self._cutoff, dry_run=self._dry_run, purge=self._purge
        )
        self.archives += archives

    def errors(self) -> None:
        stuck = {e for e, session in self._table.errors_stuck_on() if session not in self._archived}
        save = None if self._dry_run else self._save
        self.removed["errors"] = compact_errors(self._store, self._files, self._cutoff, stuck, save)

    def _save(self, stem: str, records: Iterable[Record]) -> None:
        if not self._purge:
            self.archives.append(write_archive(self._store.archive, stem, records))


def _measure(store: Store, files: Files) -> StoreSize:
    return {**count_all(store, files), "bytes": store.maintenance.size()}


def _without(size: StoreSize, removed: Removed) -> StoreSize:
    return {
        **size,
        "sessions": size["sessions"] - removed["sessions"],
        "steps": size["steps"] - removed["steps"],
        "memories": size["memories"] - removed["memories"],
        "errors": size["errors"] - removed["errors"],
        "bytes": None,
    }
