"""Records what came of an attempt. The work has happened, so its result is worth waiting for."""

from __future__ import annotations

import json
import time
from functools import partial

from agentmem.exceptions import BadInput, Busy, NeedsDecision, StoreError, Unreachable
from agentmem.steps.model import DONE
from agentmem.steps.needs import BLOCK, PAUSE, WRITE
from agentmem.steps.rules import needs_decision

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from agentmem.steps.claim import Claim
    from agentmem.steps.model import Step
    from agentmem.steps.needs import Observer, Plan
    from agentmem.steps.work import Outcome
    from agentmem.values import Json, Record

_PATIENCE = 24 * 3600  # how long a result waits for a store that is busy or away


class Recorder:
    def __init__(self, claim: Claim, observer: Observer, step: Step, outcome: Outcome) -> None:
        self.refusal: NeedsDecision | None = None  # it is on record, but the script must stop
        self._claim, self._observer, self._step, self._outcome = claim, observer, step, outcome
        self._ledger = claim.ledger

    def plan(self) -> Plan[None]:
        claim, step, outcome = self._claim, self._step, self._outcome
        fields = outcome.fields | {"status": outcome.status, "ended": time.time()}
        if outcome.lingers:
            fields["lease"] = step.lease
        if claim.reads_files or claim.work.may_have_nested or claim.place.session.has_outputs:
            fields |= yield from self._patiently(BLOCK, self._left_behind)
        else:
            fields |= self._left_behind()
        if outcome.failure:
            fields |= yield from self._unless_in_trouble(
                self._observer.failed, step, claim.work, outcome.failure
            )
        yield from self._keep(fields)
        if step.status != outcome.status and not step.lease:
            self._observer.notify(
                f"{step.name} {outcome.status} here, but is on record as {step.status}"
            )
        previous = claim.place.newest
        if step.status == DONE and previous and previous.fingerprint:
            yield from self._unless_in_trouble(
                self._observer.passed, step, claim.work, previous.fingerprint, claim.is_retry
            )

    def _left_behind(self) -> Record:
        """The columns that describe the files and values as the attempt left them."""
        claim, step, outcome = self._claim, self._step, self._outcome
        nested = self._ledger.table.nested(step, telling=True) if claim.work.may_have_nested else []
        left = {} if outcome.stdin is None else {"stdin": outcome.stdin}
        fields: Record = {}
        if outcome.status == DONE and (left_open := next(filter(needs_decision, nested), None)):
            from agentmem.steps.refusals import nested_step_open

            left["left_open"] = True
            self.refusal = nested_step_open(self._ledger, step, left_open)
        try:
            fresh = [each for each in nested if each.tick > (step.renewed or 0)]
            left |= claim.request.left(claim.call["salt"], fresh)
            if claim.place.session.has_outputs:
                claim.outputs.note_changes(claim.watched)
                claim.outputs.refresh_kept(step.session, step.item)
            if outcome.status == DONE and claim.output_names:
                fields = claim.outputs_made()
                self._insist_on_outputs(fields)
        except (BadInput, OSError) as trouble:
            self._observer.notify(f"the files of {step.name} are not all on record: {trouble}")
        if left and claim.call | left != claim.call:
            fields["call"] = json.dumps(claim.call | left)
        return fields

    def _insist_on_outputs(self, fields: Record) -> None:
        claim = self._claim
        if lost := claim.outputs.lost(self._step, claim.output_names, counting_kept=False):
            from agentmem.steps.refusals import output_not_made

            fields["refused"] = json.dumps([change.part for change in lost])
            self.refusal = output_not_made(self._ledger, self._step, lost)

    def _keep(self, fields: Record) -> Plan[None]:
        step = self._step
        try:
            recorded = yield from self._patiently(WRITE, partial(self._write, fields))
            if not recorded():
                yield from self._patiently(WRITE, partial(self._write_late, fields))
        except StoreError as error:
            if isinstance(error, Unreachable) or not (fields.get("output") or fields.get("kept")):
                unsaved = f"{step.name} ended ({fields['status']}), but that is not on record"
                raise StoreError(error.message, *error.hints, unsaved) from None
            smaller = {"kept": None} if fields.get("kept") else {"output": None, "cut": 1}
            yield from self._keep(fields | smaller)  # there may be room without it

    def _write(self, fields: Record) -> Callable[[], bool]:
        recorded = self._ledger.end(self._step, fields, only_if_running=True)
        self._claim.work.record(self._step)
        return recorded

    def _write_late(self, fields: Record) -> None:
        """While we were cut off, someone has settled the step. Only "done" stands against that."""
        step = self._step
        row = self._ledger.table.numbered(step.session, step.number, whole=True)
        if not row or (row.name, row.started) != (step.name, step.started):
            raise StoreError(
                "the step is gone from the store, which was deleted or replaced while it ran",
                "git clean -x deletes it too, unless told -e .agentmem",
            )
        if row.status != DONE and (row.lease or fields["status"] == DONE):
            self._ledger.end(row, fields)()
        vars(step).update(vars(row))

    def _unless_in_trouble(self, tell: Callable[..., Json], *arguments: object) -> Plan[Record]:
        try:
            return (yield from self._patiently(BLOCK, partial(tell, *arguments))) or {}
        except (StoreError, NeedsDecision) as trouble:  # the step's own result matters more
            self._observer.notify(f"the error log is not up to date: {trouble.message}")
            return {}

    def _patiently(self, need: str, function: Callable[[], Json]) -> Plan[Json]:
        deadline, told = time.monotonic() + _PATIENCE, False
        while True:
            try:
                return (yield need, function)
            except (Busy, Unreachable) as error:
                if time.monotonic() > deadline:
                    raise
                if not told:
                    name = self._step.name
                    self._observer.notify(f"{error.message}; waiting to record the end of {name}")
                    told = True
            yield PAUSE, 0.5
