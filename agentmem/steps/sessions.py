"""Finishing a session, and marking one whose record may have gaps."""

from __future__ import annotations

import time

from agentmem.steps.model import DEFAULT_SESSION, RUNNING, UNKNOWN, WAITING
from agentmem.steps.table import Table
from agentmem.values.text import typed_prose
from agentmem.ways import Way

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.results import SessionResult
    from agentmem.steps.ledger import Ledger
    from agentmem.steps.model import Session


def finish(ledger: Ledger, summary: str | None, *, force: bool) -> SessionResult:
    with ledger.write():
        session = ledger.own_session()
        if not force:
            refuse_if_unsettled(ledger, session, Way("or finish anyway", force=True))
        session.finished = session.updated = time.time()
        if summary is not None:
            session.summary = typed_prose(summary, "the summary", ledger.store.folder.notify)
        if session.id:  # without steps there is nothing to put away
            if session.name == DEFAULT_SESSION:
                session.name = dated_name(ledger.table, DEFAULT_SESSION)
            columns = ("name", "finished", "updated", "summary")
            ledger.table.update_session(session, {each: getattr(session, each) for each in columns})
    return session.result()


def refuse_if_unsettled(ledger: Ledger, session: Session, *or_else: Way) -> None:
    for step in ledger.table.not_done(session.id):
        if step.status in (RUNNING, WAITING, *UNKNOWN):
            from agentmem.steps.refusals import settle_first, still_running

            if step.status == RUNNING:
                raise still_running(step, "wait for it", *or_else)
            raise settle_first(ledger, step, *or_else)


def mark_lost(ledger: Ledger) -> None:
    """Steps may have run that are not on record, so none that is not done may run blindly."""
    with ledger.write():
        session = ledger.own_session()
        ledger.create(session)
        ledger.table.update_session(session, {"lost": session.clock + 1})


def dated_name(table: Table, stem: str) -> str:
    name = dated = stem + time.strftime("-%Y-%m-%d-%H%M%S", time.gmtime())
    count = 1
    while table.session(name):
        count += 1
        name = f"{dated}-{count}"
    return name
