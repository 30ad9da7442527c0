"""Makes salvaged rows agree with each other, and marks the sessions that may have lost steps."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from agentmem.layers.layer import size
from agentmem.recall.memories import Memories
from agentmem.steps.model import PACKED, SESSION_COLUMNS, Step
from agentmem.steps.payloads import Payloads, hashes_in
from agentmem.store.base import EVERYTHING
from agentmem.store.walk import walk
from agentmem.upkeep.census import mark_sessions_lost
from agentmem.upkeep.merge_layers import recount_notes
from agentmem.upkeep.soundness import faults

if TYPE_CHECKING:
    from agentmem.layers.files import Files
    from agentmem.store.base import Store
    from agentmem.values import Record


def mend(store: Store, files: Files, lossy: set[str]) -> int:
    """`lossy` names the tables that may have lost rows. Returns how many payloads steps lost."""
    with store.write(EVERYTHING):
        found = list(faults(store))
        for table, key, field in found:
            if field:  # the step still happened, but is never replayed without its result
                store.update(table, {field: None, "cut": 1}, **key)
            else:
                where = " AND ".join(f"{column} = ?" for column in key)
                store.execute(f"DELETE FROM {table} WHERE {where}", tuple(key.values()))
                lossy.add(table)
        _register_payloads(store)
        if "sessions" in lossy:
            _adopt_orphans(store)
            mark_sessions_lost(store)
        if lossy & {"sessions", "steps"}:
            for session in walk(store, "sessions", ["id"], SESSION_COLUMNS, "archived IS NULL"):
                _mend_session(store, session)
        files.state.touch(store.value("SELECT count(*) FROM state") - size(store, "state"))
        files.errors.touch()
        recount_notes(files)
        Memories(store, store.folder.notify).reindex()
    return sum(fault.field is not None for fault in found)


def _register_payloads(store: Store) -> None:
    payloads = Payloads(store)
    store.execute("DELETE FROM payload_uses")
    for row in walk(store, "steps", ["session", "number"], PACKED):
        for field in PACKED:
            if hashes_in(row[field]):
                payloads.register(Step(**row), field, row[field])


def _adopt_orphans(store: Store) -> None:
    """Steps whose session is gone get a new one, for a person to look through."""
    orphans = "SELECT DISTINCT session FROM steps WHERE session NOT IN (SELECT id FROM sessions)"
    for (id,) in store.all(orphans):
        name = f"recovered-{id}-{int(time.time())}"
        store.insert("sessions", {"id": id, "name": name, "created": 0, "updated": 0, "lost": 1})


def _mend_session(store: Store, session: Record) -> None:
    count, last, done, last_done, started, ended = store.all(
        """SELECT count(*), coalesce(max(number), 0),
            count(CASE WHEN standing = 'current' AND status = 'done' THEN 1 END),
            max(CASE WHEN standing = 'current' AND status = 'done' THEN number END),
            min(started), max(started)
        FROM steps WHERE session = ?""",
        (session["id"],),
    )[0]
    if count == last == session["last_number"]:
        return
    changes = {"lost": 1, "last_number": max(last, session["last_number"]), "done": done}
    head = "SELECT 1 FROM steps WHERE session = ? AND number = ?"
    if not store.one(head, (session["id"], session["head"] or 0)):
        changes["head"] = last_done
    if count and not session["created"]:  # its own row was lost
        changes |= {"created": started, "updated": ended}
    store.update("sessions", changes, id=session["id"])
