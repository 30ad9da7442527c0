"""`run --dry-run`: what the rules would decide, with nothing changed."""

from __future__ import annotations

from agentmem.steps import rules
from agentmem.steps.model import DONE, FAILED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.results import Forecast
    from agentmem.steps.claim import Claim

_REASONS = {
    rules.NEW: "it has not run yet",
    rules.ASKED: "it is to run again in any case",
    rules.UNSETTLED: "whether its last attempt took effect is unknown",
    rules.CHANGED: "it is done, but not as it is asked for now",
    rules.STALE: "it is done, but stale",
    rules.FOREIGN: "it was done in another conversation",
    rules.NOT_KEPT: "it is done, but its result was not kept whole",
    FAILED: "its last attempt failed",
    DONE: "it is done",
}


def forecast(claim: Claim) -> Forecast:
    claim.request.read()
    action, reason = claim.decide()
    if action == rules.COMPARE:
        action, reason = claim.compare()
    step = claim.place.newest
    reasons = [_REASONS.get(reason) or claim.refusal(reason).message]
    if step and step.status == DONE:
        reasons += [line for change in claim.facts.changes for line in change.lines]
        reasons += claim.facts.causes
    if action != rules.SKIP:  # an earlier step, which a dry run leaves undone, may make it
        files = claim.request.files
        reasons += [f"{name} is missing" for name in files if files[name] == rules.MISSING]
    return {"name": claim.name, "action": action, "reasons": reasons}
