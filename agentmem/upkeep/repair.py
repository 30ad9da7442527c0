"""Makes salvaged rows agree with each other, and marks the sessions that may have lost steps."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from agentmem.recall.memories import Memories
from agentmem.steps.model import PACKED, Session, Step
from agentmem.steps.payloads import Payloads, hashes_in
from agentmem.steps.table import Table
from agentmem.store.base import EVERYTHING
from agentmem.upkeep.row_checks import LINKS, faults

if TYPE_CHECKING:
    from agentmem.layers.files import Files
    from agentmem.store.base import Store


def repair_rows(store: Store, files: Files, lossy: set[str]) -> int:
    """`lossy` names the tables that may have lost rows. Returns how many payloads steps lost."""
    steps = Table(store)
    with store.write(EVERYTHING):
        found = list(faults(store))
        for table, key, field in found:
            if field in (*LINKS, "listing", "kept"):
                steps.update(Step(**key), {field: None})
            elif field:  # The step still happened, but is never replayed without its result.
                steps.update(Step(**key), {field: None, "cut": 1})
            else:
                where = " AND ".join(f"{column} = ?" for column in key)
                store.execute(f"DELETE FROM {table} WHERE {where}", tuple(key.values()))
                lossy.add(table)
        _register_payloads(store)
        if "sessions" in lossy:
            _recreate_sessions(store)
            steps.note_lost_sessions()
        if lossy & {"sessions", "steps"}:
            for session in steps.all_sessions():
                if not session.archived:
                    _recount_session(steps, session)
        files.recount()
        Memories(store).reindex()
    return len([fault for fault in found if fault.field in PACKED])


def _register_payloads(store: Store) -> None:
    payloads = Payloads(store)
    payloads.release_all()
    for step in Table(store).stored_steps():
        for field in PACKED:
            if hashes_in(packed := getattr(step, field)):
                payloads.register(step, field, packed)


def _recreate_sessions(store: Store) -> None:
    """Steps whose session is gone get a new one, for a person to look through."""
    table = Table(store)
    for id in table.ids_without_session():
        name = f"recovered-{id}-{int(time.time())}"
        table.add_session(Session(id=id, name=name, created=0, updated=0, lost=1))


def _recount_session(table: Table, session: Session) -> None:
    count, last, done, last_done, started, ended, ticks = table.totals(session.id)
    if count == last == session.last_number:
        return
    clock = max(session.clock, ticks)
    changes = {"last_number": max(last, session.last_number), "done": done}
    changes |= {"lost": clock + 1, "clock": clock, "changed": clock, "has_outputs": 1}
    if not table.numbered(session.id, session.head or 0):
        changes["head"] = last_done
    if count and not session.created:  # its own row was lost
        changes |= {"created": started, "updated": ended}
    table.update_session(session, changes)
