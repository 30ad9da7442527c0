"""The moments at which a person has to decide, each with the ways on."""

from __future__ import annotations

import time

from agentmem.exceptions import NeedsDecision, Waiting
from agentmem.steps import rules
from agentmem.steps.model import DONE, INTERRUPTED, RESULT_CUT, RUNNING, UNKNOWN, WAITING
from agentmem.values.times import timestamp
from agentmem.ways import Way

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from agentmem.steps.ledger import Ledger
    from agentmem.steps.model import Step
    from agentmem.steps.rules import Change, Facts

_LISTED = 10


def refusal(
    ledger: Ledger, name: str, step: Step | None, reason: str, facts: Facts
) -> NeedsDecision:
    """For what `rules.decide` refuses."""
    if reason == rules.LOST or not step:
        return possibly_lost(ledger, name)
    if reason == RUNNING:
        return still_running(step, *_processes(ledger, step), Way("wait for it", wait=True))
    if reason == rules.LINGERING:
        return lingering(ledger, step, Way("wait for them", wait=True))
    if reason == WAITING:
        return waiting(ledger, step)
    if reason == rules.CHANGED:
        return _changed(ledger, step, rules.counting(facts.changes, {}), facts.causes)
    if reason == rules.STALE:
        return _stale(ledger, step, facts.causes)
    if reason == rules.NOT_KEPT:
        return _not_kept(ledger, step)
    if reason == rules.LEFT_OPEN and facts.left_open:
        return nested_step_open(ledger, step, facts.left_open)
    if reason == rules.OLD:
        return _of_an_earlier_run(step) if ledger.named else _old(step)
    if reason == rules.FOREIGN:
        return foreign(step, Way("this is new work", again=True))
    return _unknown(ledger, step, silent=reason == rules.SILENT)


def still_running(step: Step, *hints: str | Way) -> NeedsDecision:
    where = f" on {step.host}" if step.host else ""
    since = timestamp(step.started)
    return NeedsDecision(f"{_label(step)} is still running{where}, since {since}", *hints)


def lingering(ledger: Ledger, step: Step, *hints: str | Way) -> NeedsDecision:
    where = f" on {step.host}" if step.host else ""
    return NeedsDecision(
        f"{_label(step)} has ended, but processes that it started are still running{where}",
        *_processes(ledger, step),
        "end them first; no new attempt starts beside them",
        *hints,
    )


def waiting(ledger: Ledger, step: Step) -> Waiting:
    question = f": {step.why}" if step.why else ""
    return Waiting(
        f"{_label(step)} is waiting for an answer{question}", *ways_to_settle(ledger, step)
    )


def settle_first(ledger: Ledger, step: Step, *or_else: Way) -> NeedsDecision:
    state = "is waiting for an answer" if step.status == WAITING else "may have taken effect"
    ways = ways_to_settle(ledger, step)
    return NeedsDecision(
        f"{_label(step)} {state}; settle it first", *_last_lines(ledger, step), *ways, *or_else
    )


def ways_to_settle(ledger: Ledger, step: Step) -> list[Way]:
    """For a step that is unknown or waiting."""
    if step.status == WAITING:
        return [
            settling(ledger, step.name, "agree", done=True),
            settling(ledger, step.name, "decline", failed=True),
        ]
    if ledger.table.nested(step, 1):
        return _ways_into(ledger, step)
    ways = [settling(ledger, step.name, "it happened", done=True)]
    kind = step.called.get("kind")
    if kind == "command":
        ways.append(settling(ledger, step.name, "and its output is used", done=True, stdout="TEXT"))
    elif kind == "function":
        ways.append(settling(ledger, step.name, "and its result is used", done=True, data="JSON"))
    return [*ways, settling(ledger, step.name, "it did not", failed=True)]


def _ways_into(ledger: Ledger, step: Step) -> list[Way]:
    """A step that was cut off has mostly more to do, even if its last nested step has happened."""
    ways = []
    nested = ledger.table.nested(step, telling=True)
    for inner in [each for each in nested if each.status in UNKNOWN][-1:]:
        ways += [
            settling(ledger, inner.name, f"{inner.name} happened", done=True),
            settling(ledger, inner.name, f"{inner.name} did not", failed=True),
        ]
    return [
        *ways,
        settling(ledger, step.name, "go on, skipping its done steps", failed=True),
        settling(ledger, step.name, "it ran to its very end", done=True),
    ]


def settling(ledger: Ledger, name: str, purpose: str, **options: object) -> Way:
    name = f"/{name}" if ledger.scope.enclosing() or name[0] == "-" else name
    return Way(purpose, "settle", name, **options, session=ledger.name if ledger.named else None)


def possibly_lost(ledger: Ledger, name: str) -> NeedsDecision:
    return NeedsDecision(
        f"steps of this session may be missing from the record, so whether {name!r} ran is unknown",
        settling(ledger, name, "it happened", done=True),
        settling(ledger, name, "it did not", failed=True),
        Way("safe to repeat", idempotent=True),
        Way("ask the world", check="COMMAND"),
        Way("let every such step run", "doctor", accept_loss=True),
    )


def _not_kept(ledger: Ledger, step: Step) -> NeedsDecision:
    if step.called.get("kind") == "command":
        ways = [settling(ledger, step.name, "give its output", done=True, stdout="TEXT")]
        if step.cut == RESULT_CUT:
            ways.append(Way("skip it without output", no_replay=True))
    else:
        ways = [settling(ledger, step.name, "give its result", done=True, data="JSON")]
    return NeedsDecision(
        f"{_label(step)} is done, but its result was not kept whole and cannot be replayed",
        *ways,
        settling(ledger, step.name, "run it again", failed=True),
    )


def nested_step_open(ledger: Ledger, step: Step, nested: Step) -> NeedsDecision:
    ways = (
        _ways_past(ledger, nested)[:2] if nested.status == DONE else ways_to_settle(ledger, nested)
    )
    return NeedsDecision(
        f"{step.name!r} ended well, but {_label(nested)} in it needs a decision", *ways
    )


def output_not_made(ledger: Ledger, step: Step, changes: Sequence[Change]) -> NeedsDecision:
    return NeedsDecision(
        f"{_label(step)} ended well, but did not make its output",
        *_lines(changes),
        settling(ledger, step.name, "run it again", failed=True),
        settling(ledger, step.name, "it needs no such file", done=True),
    )


def _unknown(ledger: Ledger, step: Step, *, silent: bool) -> NeedsDecision:
    if silent:
        cause = f"went silent on {step.host}, where it may still be at work"
    else:
        cause = "was interrupted" if step.status == INTERRUPTED else "began"
        cause += f": {step.error}" if step.error else ""
    check = "FUNCTION" if step.called.get("kind") == "function" else "COMMAND"
    return NeedsDecision(
        f"{_label(step)} {cause}; whether it took effect is unknown",
        *_last_lines(ledger, step),
        *ways_to_settle(ledger, step),
        Way("safe to repeat", idempotent=True),
        *([] if silent else [Way("ask the world", check=check)]),
    )


def _changed(
    ledger: Ledger, step: Step, changes: Sequence[Change], causes: Sequence[str]
) -> NeedsDecision:
    cures: list[str | Way] = []
    if moved := [c.part.partition(" ")[2] for c in changes if c.part.startswith("variable ")]:
        cures = [
            Way("it makes no difference", ignore_env=moved[:_LISTED]),
            "a value that moves by itself can be a step: STAMP=$(agentmem run stamp -- date +%s)",
        ]
    return NeedsDecision(
        f"{_label(step)} is done, but not as it is asked for now",
        *_lines(changes),
        *causes,
        *_ways_past(ledger, step),
        *cures,
        "if it is other work, give it another name",
    )


def _stale(ledger: Ledger, step: Step, causes: Sequence[str]) -> NeedsDecision:
    return NeedsDecision(
        f"{_label(step)} is done, but stale: what it was built on has been done anew",
        *causes,
        *_ways_past(ledger, step),
        *([] if step.enclosing else [Way("it follows only some steps", after=["STEP"])]),
    )


def _ways_past(ledger: Ledger, step: Step) -> list[Way]:
    return [
        settling(ledger, step.name, "run it again", failed=True),
        settling(ledger, step.name, "what it did still holds", done=True),
        Way("always safe to repeat", idempotent=True),
    ]


def _old(step: Step) -> NeedsDecision:
    """Tonight's job must not skip last night's steps unasked."""
    hours = (time.time() - (step.ended or 0)) / 3600
    when = f"{hours:.0f} hours ago" if hours > 0 else "by a clock that was set ahead"
    return NeedsDecision(
        f"step {step.name!r} was done {when}, in the unnamed session",
        Way("continue that work", session="default"),
        Way("start afresh", "finish"),
        "agentmem job gives each run of a script a session of its own",
    )


def _of_an_earlier_run(step: Step) -> NeedsDecision:
    return NeedsDecision(
        f"step {step.name!r} was done before this run of the job began",
        "the script sets AGENTMEM_SESSION, so all runs of the job would share their steps",
        "remove that line, or give --session to the steps that are meant to be shared",
    )


def foreign(step: Step, *ways: Way) -> NeedsDecision:
    return NeedsDecision(
        f"step {step.name!r} was done in another conversation, at {timestamp(step.ended)}",
        *ways,
        Way("continue that work", session="default"),
        Way("start afresh", "finish"),
    )


def _processes(ledger: Ledger, step: Step) -> list[str]:
    found = ledger.store.leases.processes(step.lease)[:_LISTED] if step.lease else []
    return [f"its processes: {', '.join(found)}"] if found else []


def _last_lines(ledger: Ledger, step: Step) -> list[str | Way]:
    """They are what one decides by."""
    from agentmem.steps.logs.reading import last_lines

    if not (lines := last_lines(ledger.store, step)):
        return []
    session = ledger.name if ledger.named else None
    all_of_it = Way("see all of it", "logs", f"#{step.number}", session=session)
    return ["its output ends:", *(f"  | {line}" for line in lines), all_of_it]


def _lines(changes: Sequence[Change]) -> list[str]:
    lines = [line for change in changes[:_LISTED] for line in change.lines]
    return [*lines, f"and {len(changes) - _LISTED:,} more"] if changes[_LISTED:] else lines


def _label(step: Step) -> str:
    return f"step {step.number} {step.name!r}"
