"""Recording a step by hand, and taking steps back."""

from __future__ import annotations

import json

from agentmem.exceptions import BadInput, NeedsDecision, NotFound
from agentmem.steps.inputs import hash_files
from agentmem.steps.model import ABANDONED, DONE, FAILED, RUNNING, STARTED, UNKNOWN
from agentmem.steps.refusals import settle_first, still_running
from agentmem.values.checks import check_size
from agentmem.values.text import encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.steps.inputs import Paths
    from agentmem.steps.ledger import Ledger
    from agentmem.steps.model import Session, Step
    from agentmem.values import Record


def checkpoint(
    ledger: Ledger,
    name: str,
    status: str,
    fields: Record,
    *,
    parent: str | int | None,
    stdout: str | bytes | None,
    input_file: Paths,
) -> Record:
    name = ledger.scope.full_name(name)
    fields["status"] = status.lower()
    if fields["status"] not in (DONE, STARTED, FAILED):
        raise BadInput(f"--status is done, started or failed, not {status!r}")
    if stdout is not None:
        output = stdout if isinstance(stdout, bytes) else encode(stdout)
        check_size(len(output), "--stdout")
        fields["output"] = output
    files = hash_files(input_file) if input_file else None
    if parent is not None:  # refused here, a first command does not even create the folder
        ledger.parent_number(ledger.session(), parent)

    with ledger.write(refuses_first=True):
        session = ledger.own_session()
        newest = ledger.newest(session, name, whole=True)
        if newest and newest.status == RUNNING:
            raise still_running(newest)
        unsettled = newest if newest and newest.status in UNKNOWN else None
        if files:
            fields["call"] = json.dumps((unsettled.called if unsettled else {}) | {"files": files})
        if unsettled:
            step = _settle(ledger, session, unsettled, fields, parent)
        else:
            step = ledger.add(session, name, newest, fields, parent)
        # What was just given need not be read back from its deltas.
        given: Record = {field: fields[field] for field in ("input", "data") if field in fields}
        vars(step).update(given)
        return ledger.record(step)


def _settle(
    ledger: Ledger, session: Session, step: Step, fields: Record, parent: str | int | None
) -> Step:
    if fields["status"] == DONE:
        if step.called.get("kind") == "command" and "output" not in fields and step.output is None:
            raise BadInput(
                f"step {step.name!r} ran a command: give the output to replay with --stdout TEXT, "
                "or --stdout '' for none"
            )
        fields = fields | {"error": None, "exit_code": None}
    elif fields["status"] == STARTED and step.lease:  # nothing is settled: its runner may live
        fields = fields | {"lease": step.lease}
    if parent is not None:
        fields = fields | {"parent": ledger.parent_number(session, parent)}
        if fields["parent"] >= step.number:
            raise BadInput(f"the parent of step {step.number} must be an earlier step")
    ledger.change(step, fields)
    return step


def rewind(ledger: Ledger, reference: str | int, *, force: bool) -> Record:
    session = ledger.session()
    if not session.id and _target(ledger, session, reference) == 0:
        return {"session": ledger.name, "step": 0, "abandoned": 0}
    with ledger.write():
        session = ledger.own_session()
        target = _target(ledger, session, reference)
        if target < session.floor:
            raise NeedsDecision(
                f"history before step {session.floor} was compacted, so it cannot be rewound",
                "bring it back with agentmem import, or repeat single steps with run --again",
            )
        doomed = _after(ledger, session, target)
        for step in ledger.not_done(session):
            if step.number in doomed and step.status == RUNNING:
                raise still_running(step, "a running step cannot be rewound")
            if step.number in doomed and step.status in UNKNOWN and not force:
                raise settle_first(ledger, step, "or rewind over it with --force")
        ledger.store.execute_many(
            "UPDATE steps SET standing = 'abandoned', fan = NULL WHERE session = ? AND number = ?",
            ((session.id, number) for number in doomed),
        )
        ledger.recount(session, target or None)
    return {"session": ledger.name, "step": target, "abandoned": len(doomed)}


def _target(ledger: Ledger, session: Session, reference: str | int) -> int:
    step = ledger.find(session, reference)
    spelt = str(reference).strip()
    digits = spelt.removeprefix("#")
    if not step and digits.isdecimal() and int(digits) < max(session.floor, 1):
        return int(digits)  # the start, or compacted history, which the caller refuses
    if not step:
        raise NotFound(f"there is no step {reference!r} in session {ledger.name!r}")
    if spelt.isdecimal() and step.number != int(spelt) <= session.last_number:
        raise BadInput(f"{spelt} is both a name and a number: write /{spelt} or '#{spelt}'")
    if step.standing == ABANDONED:
        raise BadInput(f"step {step.number} is abandoned; rewind to a step that is not")
    return step.number


def _after(ledger: Ledger, session: Session, target: int) -> set[int]:
    """The steps that follow `target`, apart from those nested in it."""
    doomed: set[int] = set()
    kept, undone = {target}, set()
    for number, enclosing in ledger.store.all(
        """SELECT number, enclosing FROM steps
        WHERE session = ? AND number > ? AND standing <> 'abandoned' ORDER BY number""",
        (session.id, target),
    ):
        (kept if enclosing in kept else doomed).add(number)
        if enclosing and enclosing < target:
            undone.add(enclosing)
    # A step that loses some of its nested steps is not done either: it would skip them.
    while undone:
        outer = ledger.numbered(session, undone.pop())
        if outer and outer.standing != ABANDONED:
            doomed.add(outer.number)
            undone |= {outer.enclosing or 0}
    return doomed
