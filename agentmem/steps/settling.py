"""`settle`: a person's word on a step that is unknown, waiting, changed or stale."""

from __future__ import annotations

import json

from agentmem.exceptions import BadInput
from agentmem.steps import lineage
from agentmem.steps.ledger import Place
from agentmem.steps.model import CURRENT, DONE, FAILED, RUNNING, UNKNOWN, WAITING
from agentmem.steps.refusals import still_running
from agentmem.steps.scope import conversation, is_number
from agentmem.steps.staleness import causes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from agentmem.results import StepResult
    from agentmem.steps.ledger import Ledger
    from agentmem.steps.model import Session, Step
    from agentmem.values import Record

DECLINED = "declined"


def settle(
    ledger: Ledger, names: Sequence[str | int], prefix: str | None, status: str, result: Record
) -> list[StepResult]:
    """All of them, or none. `result` has the columns for --stdout and --data."""
    if bool(names) == (prefix is not None):
        raise BadInput("settle takes either the steps' names or --prefix")
    if result and status != DONE:
        raise BadInput("--stdout and --data go with --done")
    if not (session := ledger.session()).id and not session.lost:
        raise ledger.no_such_step(names[0] if names else f"{prefix}…")
    with ledger.write():
        session = ledger.own_session()
        if prefix is None:
            chosen = list(dict.fromkeys(_name_of(ledger, session, each) for each in names))
        else:
            chosen = list(_in_need(ledger, session, prefix))
        settled = [_settle(ledger, name, status, result) for name in chosen]
    if "output" not in result and any(s.output == b"" and s.exit_code is None for s in settled):
        ledger.store.folder.notify("a skip will print nothing; --stdout gives the output to replay")
    return [step.result() for step in settled]


def _name_of(ledger: Ledger, session: Session, reference: str | int) -> str:
    step = ledger.find(session, reference)
    if not step and session.lost and isinstance(reference, str) and not is_number(reference):
        return ledger.scope.full_name(reference)  # it may be one of those that are missing
    if not step:
        raise ledger.no_such_step(reference)
    if step.standing != CURRENT:
        raise BadInput(f"step {step.number} {step.name!r} is {step.standing}, and no longer counts")
    if step.status == RUNNING:
        raise still_running(step)
    return step.name


def _in_need(ledger: Ledger, session: Session, prefix: str) -> Iterator[str]:
    """A prefix must never make a whole list of done items run again."""
    step = None
    for step in ledger.table.under_prefix(session.id, ledger.scope.full_prefix(prefix)):
        if step.status in (*UNKNOWN, WAITING):
            yield step.name
        elif step.status == DONE:
            if step.refused or causes(ledger.table, session.changed, step):
                yield step.name
        elif step.status == RUNNING:
            ledger.store.folder.notify(f"{step.name} is still running, and is left as it is")
    if not step:
        raise ledger.no_such_step(f"{prefix}…")


def _settle(ledger: Ledger, name: str, status: str, result: Record) -> Step:
    place = ledger.place(name)
    step = place.newest
    if not step:
        return ledger.add(place, {"status": status, **result})
    if status == FAILED or step.status == WAITING:  # what was to follow an answer has yet to run
        _reopen_enclosing(ledger, step)
    if step.status == DONE:
        return _still_holds(ledger, step, result) if status == DONE else _undo(ledger, place, step)
    fields: Record = {"status": status, "conversation": conversation(ledger)}
    if status == DONE:
        fields |= {"error": None, "exit_code": None, **lineage.done_late(step)}
        if step.called.get("kind") == "command" and step.output is None:
            fields["output"] = b""
    elif step.status == WAITING:
        fields["error"] = DECLINED
    if step.status == FAILED:
        fields["lease"] = step.lease
    ledger.end(step, fields | result)()
    if status == FAILED and place.session.lost:  # this word is newer than the loss
        ledger.table.count_from_now(step)
    return step


def _still_holds(ledger: Ledger, step: Step, result: Record) -> Step:
    ignored = {*json.loads(step.ignored or "[]"), *json.loads(step.refused or "[]")}
    fields: Record = {"refused": None, "ignored": json.dumps(sorted(ignored)) if ignored else None}
    fields["conversation"] = conversation(ledger)
    if step.cut and not result and not step.refused:  # it is to be skipped, with no result
        fields["cut"] = 0
    if result:
        before = step.outcome or (lineage.outcome_of(step) if step.key else None)
        fields |= result | {"status": DONE, "cut": 0, "lease": step.lease, "outcome": before}
        ledger.end(step, fields)()
    else:
        ledger.update(step, fields)
    if step.tick:
        ledger.table.count_from_now(step)
    return step


def _undo(ledger: Ledger, place: Place, step: Step, **fields: object) -> Step:
    """The done step stays in the tree, and a failure takes over from it."""
    same_place = {
        "parent": step.parent,
        "enclosing": step.enclosing,
        "item": step.item,
        "item_of": step.item_of,
    }
    return ledger.add(place, {"status": FAILED, "error": "to be run again", **same_place, **fields})


def _reopen_enclosing(ledger: Ledger, step: Step) -> None:
    """A done step would skip what is nested in it. Its other nested steps stay done."""
    if within := step.called.get("within"):
        outer = ledger.table.newest(step.session, within, whole=True)
        if outer and outer.status == DONE:
            _reopen_enclosing(ledger, outer)
            place = Place(within, ledger.session(), outer, first_of_fan=outer)
            _undo(ledger, place, outer, renewed=outer.renewed)
            ledger.store.folder.notify(f"{within} will run again too, since {step.name} is in it")
