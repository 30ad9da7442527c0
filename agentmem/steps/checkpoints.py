"""Recording a step by hand."""

from __future__ import annotations

import json

from agentmem.exceptions import BadInput
from agentmem.steps.inputs import as_list
from agentmem.steps.model import DONE, FAILED, RUNNING, STARTED, UNKNOWN, WAITING
from agentmem.steps.scope import conversation, is_number, refuse_number
from agentmem.values.checks import check_size
from agentmem.values.text import encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.results import WholeStep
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
    input_file: Paths,
) -> WholeStep:
    name = ledger.scope.full_name(name)
    fields["status"] = status.lower()
    if fields["status"] not in (DONE, STARTED, FAILED):
        raise BadInput(f"--status is done, started or failed, not {status!r}")
    files = _hashed(ledger, input_file) if input_file else {}
    # Refused here, a first command does not even create the folder.
    if parent is not None:
        ledger.parent_number(ledger.session(), parent)
    if is_number(name) and not ledger.place(name).newest:
        refuse_number(name)

    with ledger.write(name, refuses_first=True):
        place = ledger.place(name)
        newest = place.newest
        if newest and newest.status == RUNNING:
            from agentmem.steps.refusals import still_running

            raise still_running(newest)
        unsettled = newest if newest and newest.status in (*UNKNOWN, WAITING) else None
        if files:
            fields["call"] = json.dumps((unsettled.called if unsettled else {}) | {"files": files})
        if unsettled:
            step = _update(ledger, place.session, unsettled, fields, parent)
        else:
            step = ledger.add(place, fields | {"conversation": conversation(ledger)}, parent)
        # What was just given need not be read back from its deltas.
        given: Record = {field: fields[field] for field in ("input", "data") if field in fields}
        vars(step).update(given)
        return ledger.whole(step)


def output_field(stdout: str | bytes | None) -> Record:
    if stdout is None:
        return {}
    output = stdout if isinstance(stdout, bytes) else encode(stdout)
    check_size(len(output), "--stdout")
    return {"output": output}


def _hashed(ledger: Ledger, paths: Paths) -> dict[str, str]:
    from agentmem.steps.contents import hash_given

    return hash_given(ledger.store.folder.path, as_list(paths))


def _update(
    ledger: Ledger, session: Session, step: Step, fields: Record, parent: str | int | None
) -> Step:
    if fields["status"] == DONE:
        if step.called.get("kind") == "command" and "output" not in fields and step.output is None:
            raise BadInput(
                f"step {step.name!r} ran a command: give the output to replay with --stdout TEXT, "
                "or --stdout '' for none"
            )
        if step.key:
            from agentmem.steps.lineage import done_late

            fields = fields | done_late(step)
        fields = fields | {"error": None, "exit_code": None}
    elif fields["status"] == STARTED and step.lease:  # nothing is settled: its runner may live
        fields = fields | {"lease": step.lease}
    if parent is not None:
        fields = fields | {"parent": ledger.parent_number(session, parent)}
        if fields["parent"] >= step.number:
            raise BadInput(f"the parent of step {step.number} must be an earlier step")
    ledger.end(step, fields)()
    return step
