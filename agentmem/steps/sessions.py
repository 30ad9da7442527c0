"""Listing sessions and finishing them."""

from __future__ import annotations

import time

from agentmem.steps.ledger import select_sessions
from agentmem.steps.model import DEFAULT_SESSION, RUNNING, UNKNOWN
from agentmem.steps.refusals import settle_first, still_running
from agentmem.values.checks import row_limit
from agentmem.values.text import prose

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.steps.ledger import Ledger
    from agentmem.store.base import Store
    from agentmem.values import Record


def list_sessions(store: Store, limit: int | None) -> list[Record]:
    """The sessions, the most recently used first."""
    sessions = select_sessions(store, "ORDER BY updated DESC LIMIT ?", (row_limit(limit),))
    return [session.record() for session in sessions]


def finish(ledger: Ledger, summary: str | None, *, force: bool) -> Record:
    with ledger.write():
        session = ledger.own_session()
        for step in () if force else ledger.not_done(session):
            if step.status == RUNNING:
                raise still_running(step, "wait for it, or finish with --force")
            if step.status in UNKNOWN:
                raise settle_first(ledger, step, "or finish with --force")
        session.finished = session.updated = time.time()
        if summary is not None:
            session.summary = prose(summary)
        if session.id:  # without steps there is nothing to put away
            if session.name == DEFAULT_SESSION:
                session.name = _dated_name(ledger.store)
            changes = {key: getattr(session, key) for key in ("name", "finished", "summary")}
            ledger.store.update("sessions", changes | {"updated": session.updated}, id=session.id)
    return session.record()


def _dated_name(store: Store) -> str:
    name = dated = time.strftime(f"{DEFAULT_SESSION}-%Y-%m-%d-%H%M%S", time.gmtime())
    count = 1
    while select_sessions(store, "WHERE name = ?", (name,)):
        count += 1
        name = f"{dated}-{count}"
    return name
