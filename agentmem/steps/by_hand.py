"""`begin`: the run-once rules for work that the caller does itself, and then records."""

from __future__ import annotations

from agentmem.steps import rules
from agentmem.steps.claim import Claim
from agentmem.steps.model import STARTED
from agentmem.steps.work import Work

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.results import BeginResult
    from agentmem.steps.ledger import Ledger
    from agentmem.steps.options import StepOptions


class _OwnWork(Work):
    kind, shown, arguments = "own", "", b""


def begin(ledger: Ledger, name: str, options: StepOptions) -> BeginResult:
    claim = Claim(ledger, name, _OwnWork(), options)
    claim.prepare()
    with ledger.write(claim.name):
        action, reason = claim.decide()
        if action == rules.COMPARE:
            action, reason = claim.compare()
        if action == rules.RUN:
            claim.refuse_missing_inputs()
            step, number = claim.begin({"status": STARTED})
            number()
            return {**ledger.whole(step), "skipped": False}
        if action == rules.SKIP and claim.place.newest:
            return {**ledger.whole(claim.place.newest), "skipped": True}
        if reason in (rules.CHANGED, rules.STALE):
            claim.note_refusal()
    raise claim.refusal(reason)
