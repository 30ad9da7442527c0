"""`wait`: a step that a person completes, by settling it."""

from __future__ import annotations

import time

from agentmem.exceptions import Declined, Waiting
from agentmem.steps import rules
from agentmem.steps.claim import Claim
from agentmem.steps.model import DONE, FAILED, WAITING
from agentmem.steps.refusals import waiting
from agentmem.steps.scope import tell_job
from agentmem.steps.work import Work
from agentmem.values.times import parse_duration
from agentmem.ways import Way

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from agentmem.steps.ledger import Ledger
    from agentmem.steps.model import Step
    from agentmem.steps.options import StepOptions
    from agentmem.values import Json


class _Question(Work):
    """An answer holds only for the question that was asked."""

    kind = "question"

    def __init__(self, text: str | None) -> None:
        self.arguments = (text or "").encode(errors="replace")
        self.shown = ""


def wait(
    ledger: Ledger,
    name: str,
    options: StepOptions,
    timeout: str | float | None,
    on_change: Callable[[], None],
) -> Json:
    """The answer's data."""
    seconds = 0 if timeout is None else parse_duration(timeout, "--timeout")
    deadline, pause = time.monotonic() + seconds, 0.02
    claim = Claim(ledger, name, _Question(options.get("why")), options)
    claim.prepare()
    step = _ask(claim)
    on_change()
    if step.status == WAITING and seconds:
        ledger.store.folder.notify(waiting(ledger, step).worded(Way.as_command))
    while step.status == WAITING and (left := deadline - time.monotonic()) > 0:
        time.sleep(min(left, pause := min(pause * 2, 0.5)))
        step = ledger.table.numbered(step.session, step.number, whole=True) or step
    if step.status == DONE:
        return ledger.payloads.value(step.data)
    if step.status == FAILED:
        raise Declined(f"{step.name!r} was declined", Way("ask again", again=True))
    refusal = Waiting(f"{step.name!r} got no answer in time") if seconds else waiting(ledger, step)
    tell_job(refusal)
    raise refusal


def _ask(claim: Claim) -> Step:
    """The question's step. It is asked anew if it, or what it is about, has changed."""
    with claim.ledger.write(claim.name):
        action, reason = claim.decide()
        if action == rules.COMPARE:
            action, reason = claim.compare()
        step, facts = claim.place.newest, claim.facts
        is_other = facts.changes or facts.causes or facts.foreign or reason == rules.ASKED
        if step and not is_other:
            if reason == rules.OLD or step.status not in (DONE, FAILED, WAITING):
                raise claim.refusal(reason)
            return step
        if step and reason == "running":
            raise claim.refusal(reason)
        claim.refuse_missing_inputs()
        step, number = claim.begin({"status": WAITING})
        number()
        return step
