"""What has happened in a session, and where to go on."""

from __future__ import annotations

import json

from agentmem.exceptions import BadInput
from agentmem.steps.model import CURRENT, DONE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from agentmem.results import ShownStep, StepResult, WholeStep
    from agentmem.steps.ledger import Ledger
    from agentmem.steps.model import Session, Step


def show(
    ledger: Ledger, reference: str | int | None, prefix: str | None, *, masked: bool
) -> ShownStep | Iterator[ShownStep]:
    if reference is None and prefix is not None:
        return show_prefix(ledger, prefix, masked=masked)
    if reference is None or prefix is not None:
        raise BadInput("show takes either a step or --prefix")
    return show_step(ledger, reference, masked=masked)


def show_step(ledger: Ledger, reference: str | int, *, masked: bool) -> ShownStep:
    session = ledger.session()
    step = ledger.find(session, reference, whole=True)
    if not step:
        raise ledger.no_such_step(reference)
    return _with_output(ledger, session, step, masked)


def show_prefix(ledger: Ledger, prefix: str, *, masked: bool) -> Iterator[ShownStep]:
    """The done steps whose names begin with `prefix`, by name."""
    session = ledger.session()
    for step in ledger.table.under_prefix(session.id, ledger.scope.full_prefix(prefix), whole=True):
        if step.status == DONE:
            yield _with_output(ledger, session, step, masked)


def stale_because(ledger: Ledger, session: Session, step: Step) -> list[str]:
    """Why a step is done but stale, if it is."""
    if step.status != DONE or step.standing != CURRENT or not step.call:
        return []
    if session.changed < step.tick and not step.enclosing and '"after"' not in step.call:
        return []
    from agentmem.steps.staleness import causes

    return causes(ledger.table, session.changed, step)


def whole(ledger: Ledger, step: Step, masked: bool) -> WholeStep:
    """Only data has a masked form, so a masked step comes without its input and output."""
    if masked:
        return {
            **step.result(),
            "input": None,
            "data": json.loads(ledger.masked_data(step) or "null"),
        }
    return ledger.whole(step)


def all_steps(ledger: Ledger) -> Iterator[StepResult]:
    """Every step by number, without its payloads."""
    return (step.result() for step in ledger.table.by_number(ledger.session().id))


def last_done(ledger: Ledger, session: Session) -> Step | None:
    """The step completed last, whole. After a rewind to a failure, the one before that."""
    step = ledger.numbered(session, session.head or 0, whole=True)
    while step and step.status != DONE:
        step = ledger.numbered(session, step.parent or 0, whole=True)
    return step


def _with_output(ledger: Ledger, session: Session, step: Step, masked: bool) -> ShownStep:
    stdout = None
    # A managed session's output is in another program's own format.
    if step.output is not None and not (masked or session.managed):
        stdout = b"".join(ledger.payloads.pieces(step.output)).decode(errors="surrogateescape")
    stale = stale_because(ledger, session, step)
    return {**whole(ledger, step, masked), "stdout": stdout, "stale": stale}
