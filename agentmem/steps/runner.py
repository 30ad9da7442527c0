"""Takes one step from its claim to its recorded end, with its retries.

`Runner.plan` never blocks by itself. It yields what it needs, and a driver sends back the result
or throws in the error. `drive` is the plain driver; others await, or serve many steps at once.
"""

from __future__ import annotations

import time
from functools import partial

from agentmem.exceptions import BadInput, Busy, NeedsDecision
from agentmem.steps import rules
from agentmem.steps.model import DONE, FAILED, RUNNING
from agentmem.steps.needs import BLOCK, CALL, CHANGED, PAUSE, WRITE
from agentmem.steps.recording import Recorder
from agentmem.steps.scope import tell_job
from agentmem.steps.work import Attempt
from agentmem.values.times import parse_duration

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from agentmem.steps.claim import Claim
    from agentmem.steps.ledger import Place
    from agentmem.steps.model import Step
    from agentmem.steps.needs import Observer, Plan
    from agentmem.steps.work import Outcome
    from agentmem.store.leases import Lease
    from agentmem.values import Json

_LONGEST_PAUSE = 60
_LINGER_WAIT = 60  # how long a retry waits for what the last attempt left running


class Ending:
    """A step that was skipped, which has no outcome, or that has had its last attempt."""

    def __init__(self, step: Step, outcome: Outcome | None, remarks: list[str]) -> None:
        self.step, self.outcome = step, outcome
        self.remarks = remarks  # for the line that says it was skipped


class Runner:
    def __init__(self, claim: Claim, observer: Observer) -> None:
        self.claim, self.observer = claim, observer
        self._retries = claim.options.get("retries", 0)
        if self._retries < 0:
            raise BadInput("--retries cannot be negative")
        delay = claim.options.get("retry_delay")
        self._delay = 0.5 if delay is None else parse_duration(delay, "--retry-delay")
        self._lease: Lease | None = None
        self._numbered: Callable[[], None] | None = None
        self._step: Step
        self.is_deciding = False  # the write that the plan has just asked for may claim the step
        self.reason = ""  # for the latest decision
        self._looked_up: Callable[[], Place] | None = None

    @property
    def holds_lease(self) -> bool:
        return self._lease is not None

    def plan(self) -> Plan[Ending]:
        try:
            if self.claim.reads_files:
                yield BLOCK, self.claim.prepare
            else:
                self.claim.prepare()
            return (yield from self._attempts())
        except NeedsDecision as refusal:
            tell_job(refusal)
            if not isinstance(refusal, Busy):
                yield CHANGED, None  # a step that was running may have turned out interrupted
            raise

    def look_ahead(self) -> None:
        """A driver that shares a write among runners calls this on each first, with the names
        locked, so that their look-ups take one round trip."""
        if self.is_deciding:
            self._looked_up = self.claim.look_up()

    def _attempts(self) -> Plan[Ending]:
        claim, retry = self.claim, 0
        while True:
            try:
                if skipped := (yield from self._claim()):
                    yield CHANGED, None
                    return skipped
                assert self._lease
                yield CHANGED, None
                self._say_why_again()
                if claim.place.session.has_outputs:
                    claim.watched = yield BLOCK, partial(claim.outputs.watch, self._step)
                attempt = Attempt(self._step, self._lease, may_retry=retry < self._retries)
                outcome: Outcome = yield CALL, partial(claim.work.perform, attempt)
                recorder = Recorder(claim, self.observer, self._step, outcome)
                yield from recorder.plan()
            finally:
                if lease := self._lease:
                    self._lease = None
                    claim.ledger.store.leases.release(lease)
            yield CHANGED, None
            if recorder.refusal:
                raise recorder.refusal
            is_safe = outcome.status == FAILED or claim.options.get("idempotent")
            may_retry = attempt.may_retry and not outcome.final
            if self._step.status == DONE or not (may_retry and (is_safe or claim.work.has_check)):
                return Ending(self._step, outcome, [])
            pause = self._pause(retry)
            retry += 1
            self.observer.notify(f"{claim.name} {outcome.status}; retry {retry} in {pause:.2g} s")
            yield PAUSE, pause
            claim.prepare_retry(self._step)

    def _claim(self) -> Plan[Ending | None]:
        """Decide under the name's lock. What is slow happens outside it, and is followed by a new
        decision, since the step may have changed meanwhile. None means that we hold the lease."""
        claim, pause = self.claim, 0.01
        patience = time.monotonic() + (_LINGER_WAIT if claim.is_retry else 0)
        verdict: Outcome | None = None
        while True:
            self.is_deciding = True
            action, reason = yield WRITE, partial(self._decide_and_begin, verdict)
            self.is_deciding = False
            if self._numbered:
                self._numbered()
                self._numbered, self.reason = None, reason
                return None
            if action == rules.COMPARE:
                action, reason = yield BLOCK, claim.compare
            self.reason = reason
            if action == rules.SKIP:
                return (yield from self._skip())
            lingers = reason in (RUNNING, rules.LINGERING)
            if action == rules.WAIT or (lingers and time.monotonic() < patience):
                yield PAUSE, (pause := min(pause * 2, 0.25))
            elif action == rules.CHECK:
                verdict = yield CALL, partial(claim.work.check, claim.key_to_check())
                claim.facts.happened = verdict is not None
                if verdict and claim.output_names:
                    verdict.fields |= yield BLOCK, claim.outputs_made
            elif action == rules.REFUSE:
                claim.refuse_missing_inputs()
                if reason in (rules.CHANGED, rules.STALE):
                    yield WRITE, claim.note_refusal
                raise (yield BLOCK, partial(claim.refusal, reason))

    def _decide_and_begin(self, verdict: Outcome | None) -> tuple[str, str]:
        claim = self.claim
        if self._lease:  # from a shared write that was undone
            claim.ledger.store.leases.release(self._lease)
            claim.ledger.store.leases.discard(self._lease.token)
            self._lease = self._numbered = None
        looked_up, self._looked_up = self._looked_up, None
        action, reason = claim.decide(looked_up() if looked_up else None)
        if action == rules.RUN:
            claim.refuse_missing_inputs()
            self._lease = claim.ledger.store.leases.take()
            intent = {"status": RUNNING, "lease": self._lease.token}
            self._step, self._numbered = claim.begin(intent)
        elif action == rules.ACCEPT:
            assert verdict
            claim.accept(verdict)
        return action, reason

    def _skip(self) -> Plan[Ending]:
        claim = self.claim
        step = claim.place.newest
        assert step
        remarks = [line for change in claim.facts.changes for line in change.lines]
        if parts := [c.part for c in claim.facts.settled if not c.part.startswith("output ")]:
            remarks.append(f"as it was settled, these may differ: {', '.join(parts)}")
        if claim.facts.inherited:
            remarks.append("a conversation that crashed did it, and this one carries on its work")
        if step.kept and (restored := (yield BLOCK, partial(claim.outputs.put_back, step))):
            remarks.append(f"put back {', '.join(restored)}")
        if step.refused:  # what was refused is no longer asked for
            yield WRITE, partial(claim.ledger.update, step, {"refused": None})
        return Ending(step, None, remarks)

    def _say_why_again(self) -> None:
        facts = self.claim.facts
        if self.reason in (rules.CHANGED, rules.STALE) and self.claim.item is None:
            first = facts.changes[0] if facts.changes else None
            why = facts.causes[0] if not first else first.lines[0]
            why = "its arguments differ" if first and first.part == "arguments" else why
            self.observer.notify(f"running {self.claim.name} again: {why}")

    def _pause(self, retry: int) -> float:
        from random import uniform

        longest = max(_LONGEST_PAUSE, self._delay)
        # The jitter keeps items that failed together from coming back together.
        return float(min(self._delay * 2 ** min(retry, 30), longest) * uniform(1, 1.25))


def drive(runner: Runner) -> Ending:
    """Meet each of a runner's needs here and now."""
    plan = runner.plan()
    claim = runner.claim
    try:
        need, given = next(plan)
        while True:
            result: Json = None
            try:
                if need == WRITE:
                    with claim.ledger.write(claim.name):
                        result = given()
                elif need == CHANGED:
                    runner.observer.changed()
                elif need == PAUSE:
                    time.sleep(given)
                else:
                    result = given()
            except BaseException as error:
                need, given = plan.throw(error)
            else:
                need, given = plan.send(result)
    except StopIteration as end:
        ending: Ending = end.value
        return ending
