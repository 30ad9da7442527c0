"""The run-once rules. They read and write nothing, so every caller gets the same answer."""

from __future__ import annotations

import json

from agentmem.steps.model import DONE, RUNNING, UNKNOWN, WAITING

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from agentmem.steps.model import Session, Step
    from agentmem.steps.options import StepOptions

# What to do.
RUN = "run"
SKIP = "skip"
WAIT = "wait"
REFUSE = "refuse"
COMPARE = "compare"  # the step with the request, then decide again
CHECK = "check"  # ask the world, then decide again
ACCEPT = "accept"  # record what the check found

# Why. The status of a step that is running, waiting, done or failed is a reason too.
NEW = "new"
ASKED = "asked"
CHANGED = "changed"
STALE = "stale"
OLD = "old"
FOREIGN = "foreign"  # another conversation did it
LINGERING = "lingering"  # processes of the last attempt live on
UNSETTLED = "unknown"
SILENT = "silent"  # nothing shows whether the last attempt's processes have ended
LOST = "lost"
LEFT_OPEN = "left open"  # it ended well, but a step nested in it needs a decision
NOT_KEPT = "not kept"  # its result cannot be replayed

SCRIPT = "script"  # the part of a request that counts only with --idempotent

MISSING = "missing"  # in place of the hash of a file that is not there

TOO_OLD = 12 * 3600
_CLOCK_SKEW = 300


class Change:
    """A part of a request that differs, and the lines that say how."""

    def __init__(self, part: str, *lines: str) -> None:
        self.part, self.lines = part, lines


class Facts:
    """What is known of a name besides its newest step. The defaults are those of a clean slate."""

    lost = False  # the session's record may have gaps
    lingering = False
    silent = False
    has_check = False
    happened: bool | None = None  # what the check found, once it has been asked
    compared = False  # whether the following have been worked out
    changes: Sequence[Change] = ()
    settled: Sequence[Change] = ()  # which no longer count
    causes: Sequence[str] = ()  # of its being stale
    old = False
    foreign = False
    inherited = False  # from a conversation that crashed
    not_kept = False
    left_open: Step | None = None


def decide(step: Step | None, options: StepOptions, facts: Facts) -> tuple[str, str]:
    """What to do about a name whose newest step is `step`, and why."""
    status = step.status if step else NEW
    if status == RUNNING:
        return WAIT if options.get("wait") else REFUSE, RUNNING
    if step and not facts.compared and (step.call or status == DONE):
        return COMPARE, status
    if options.get("again"):
        action, reason = RUN, ASKED
    elif status == WAITING:
        action, reason = REFUSE, WAITING
    elif status == DONE:
        action, reason = _when_done(options, facts)
    elif facts.lingering:  # before any check, since what lives on may yet do the work
        action, reason = RUN, status
    else:
        action, reason = _when_not_done(status, options, facts)
    if action == RUN and facts.lingering:
        return WAIT if options.get("wait") else REFUSE, LINGERING
    return action, reason


def counting(changes: Sequence[Change], options: StepOptions) -> list[Change]:
    """Mending a script must not stop what it has done."""
    return [change for change in changes if change.part != SCRIPT or options.get("idempotent")]


def still_compared(step: Step, changes: list[Change]) -> list[Change]:
    """Without the parts that a person has settled, or that a later step has removed."""
    ignored = json.loads(step.ignored) if step.ignored else ()
    return [change for change in changes if change.part not in ignored]


def needs_decision(step: Step) -> bool:
    return step.status in (WAITING, *UNKNOWN) or (step.status == DONE and bool(step.refused))


def may_be_lost(session: Session, step: Step | None) -> bool:
    """Whether the name may have run off the record. A step that began after the loss tells."""
    return bool(session.lost) and not (step and step.tick >= session.lost)


def is_old(moment: float, now: float) -> bool:
    """A moment that lies ahead was read off a wrong clock, so it may be of any age."""
    return not -_CLOCK_SKEW <= now - moment <= TOO_OLD


def changed_files(
    recorded: dict[str, str], now: dict[str, str], *, all_given: bool
) -> list[Change]:
    """A file that only moved counts as the same."""
    dropped = {name: digest for name, digest in recorded.items() if name not in now}
    changes = []
    for name, digest in now.items():
        if name in recorded:
            if recorded[name] != digest:
                changes.append(Change(f"file {name}", f"{name} has other content"))
        elif moved := next((old for old in dropped if dropped[old] == digest), None):
            del dropped[moved]
        else:
            changes.append(Change(f"file {name}", f"it was not made from {name} as that is now"))
    if all_given:
        changes += [Change(f"file {name}", f"it was made from {name}") for name in dropped]
    return changes


def _when_done(options: StepOptions, facts: Facts) -> tuple[str, str]:
    repeat = RUN if options.get("idempotent") else REFUSE
    if facts.changes and counting(facts.changes, options):
        return repeat, CHANGED
    if facts.causes:
        return repeat, STALE
    if facts.foreign:
        return repeat, FOREIGN
    if facts.old:
        return REFUSE, OLD
    if facts.left_open:
        return repeat, LEFT_OPEN
    if facts.not_kept:
        return repeat, NOT_KEPT
    return SKIP, DONE


def _when_not_done(status: str, options: StepOptions, facts: Facts) -> tuple[str, str]:
    reason = UNSETTLED if status in UNKNOWN else status
    if facts.has_check and facts.happened is None:
        return CHECK, reason
    if facts.happened:
        return ACCEPT, reason
    if options.get("idempotent"):
        return RUN, reason
    if status in UNKNOWN and not facts.has_check:
        return REFUSE, UNSETTLED
    if status in UNKNOWN and facts.silent:  # "not yet" is no answer while it may still be at work
        return REFUSE, SILENT
    if facts.lost and not facts.has_check:
        return REFUSE, LOST
    return RUN, reason
