"""The moments at which a person has to decide, each with the ways on."""

from __future__ import annotations

import time

from agentmem.exceptions import NeedsDecision
from agentmem.values.times import timestamp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.steps.ledger import Ledger
    from agentmem.steps.model import Step

_STALE_AFTER = 12 * 3600


def still_running(step: Step, *hints: str) -> NeedsDecision:
    where = f" on {step.host}" if step.host else ""
    since = timestamp(step.started)
    return NeedsDecision(f"{_label(step)} is still running{where}, since {since}", *hints)


def unknown_outcome(ledger: Ledger, step: Step, cause: str = "") -> NeedsDecision:
    cause = cause or ("was interrupted" if step.status == "interrupted" else "began")
    return NeedsDecision(
        f"{_label(step)} {cause}; whether it took effect is unknown",
        *ways_to_settle(ledger, step),
        "safe to repeat:  add --idempotent, or --again for this once",
        "ask the world:   add --check COMMAND (exit 0: it happened, 1: it did not)",
    )


def settle_first(ledger: Ledger, step: Step, or_force: str) -> NeedsDecision:
    return NeedsDecision(
        f"{_label(step)} may have taken effect; settle it first",
        *ways_to_settle(ledger, step),
        or_force,
    )


def ways_to_settle(ledger: Ledger, step: Step) -> list[str]:
    from shlex import quote

    name = f"/{step.name}" if ledger.scope.enclosing() or step.name[0] == "-" else step.name
    session = f" --session {quote(ledger.name)}" if ledger.named else ""
    settle = f"agentmem checkpoint {quote(name)}{session}"
    result = " --stdout TEXT" if step.called.get("kind") == "command" else ""
    return [f"it happened:     {settle}{result}", f"it did not:      {settle} --status failed"]


def possibly_lost(name: str) -> NeedsDecision:
    return NeedsDecision(
        f"a repair may have lost steps of this session, so whether {name!r} ran is unknown",
        "record what happened with agentmem checkpoint, or add --idempotent, --again or --check",
        "or accept the loss: agentmem doctor --accept-loss",
    )


def changed(step: Step, changes: list[str]) -> NeedsDecision:
    return NeedsDecision(
        f"{_label(step)} is done, but not as it is asked for now",
        *changes,
        "run it anew with --again, or with --idempotent whenever it changes; or use another name",
    )


def not_kept(step: Step) -> NeedsDecision:
    return NeedsDecision(
        f"{_label(step)} is done, but its result was not kept whole and cannot be replayed",
        "skip it without output with --no-replay, or run it anew with --again",
    )


def refuse_if_stale(ledger: Ledger, name: str, ended: float) -> None:
    """Tonight's job must not skip last night's steps unasked."""
    if not ledger.named and (age := time.time() - ended) > _STALE_AFTER:
        raise NeedsDecision(
            f"step {name!r} was done {age / 3600:.0f} hours ago, in the unnamed session",
            "continue that work:  add --session default",
            "start afresh:        agentmem finish",
            "never be asked:      name each run, as in AGENTMEM_SESSION=nightly-$(date +%F)",
        )


def _label(step: Step) -> str:
    return f"step {step.number} {step.name!r}"
