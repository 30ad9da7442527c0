"""What each attempt at a name hands on to the next: its key, and the outcomes that it has had.

Nothing here reads or writes. staleness.py draws the conclusions.
"""

from __future__ import annotations

import json
import os
from _blake2 import blake2b

from agentmem.steps.model import DONE, EFFECTS_CUT, RESULT_CUT
from agentmem.steps.scope import ci_session

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.steps.model import Session, Step
    from agentmem.values import Record

NO_OUTCOME = "none"  # what the steps that went past an item saw of it
ALTERED = "altered"  # its output files were changed afterwards, so no new attempt is like it
_REMEMBERED = 8  # outcomes, so that going back to an earlier one leaves its followers fresh
_NOT_ASKED = (
    "command",
    "after",
    "within",
    "unset",
    "left_open",
)  # in a `call`, but no part of the request


def handed_on(session: Session, previous: Step, *, anew: bool, renews: bool) -> Record:
    """The columns that a name's next step takes over.

    With `anew` it is other work, and gets another key. With `renews`, its nested steps are stale.
    """
    fields = {
        "first_tick": previous.began,
        "first_done": previous.first_done,
        "outcome": previous.outcome,
        "changed": previous.changed,
        "earlier": previous.earlier,
        "renewed": session.clock + 1 if renews else previous.renewed,
        "key": _key(f"{previous.key} {session.rewinds}") if anew and previous.key else previous.key,
    }
    if previous.status == DONE and "salt" in previous.called:
        fields["first_done"] = previous.first_done or 0
        fields["outcome"] = previous.outcome or outcome_of(previous)
    return fields


def first_key(session: Session, name: str) -> str:
    """In CI it rests on the job alone, so that it survives a lost database."""
    if not (run := ci_session()):
        return _as_uuid(os.urandom(16))
    project = os.environ.get("GITHUB_REPOSITORY") or os.environ.get("CI_PROJECT_PATH")
    return _key(json.dumps([project, run, session.name, name, session.rewinds]))


def passed_over(step: Step, since: int) -> Record:
    """For an item that later steps went on without: once it is done, they are stale."""
    return {"first_done": since, "outcome": NO_OUTCOME} if step.first_done is None else {}


def done_late(step: Step) -> Record:
    """For a step that stopped, and may now get done. Later steps may have gone past an item."""
    within = step.called.get("within")
    is_item = step.key and "/" in (step.name[len(within) + 1 :] if within else step.name)
    return passed_over(step, step.began) if is_item else {}


def new_outcome(step: Step) -> Record:
    """For a step that has just been done: the columns to set if its outcome is another one."""
    if step.outcome is None or (outcome := outcome_of(step)) == step.outcome:
        return {}
    earlier = [*json.loads(step.earlier or "[]"), [step.changed or 0, step.outcome]]
    return {"outcome": outcome, "earlier": json.dumps(earlier[-_REMEMBERED:])}


def has_changed_since(step: Step, tick: int) -> bool:
    if not step.changed or step.changed < tick:
        return False
    then = [outcome for since, outcome in json.loads(step.earlier or "[]") if since < tick]
    return then[-1:] != [step.outcome]


def without_result(step: Step) -> Record:
    """The columns of a whole step that is to stay done, but never be replayed."""
    return dict.fromkeys(("output", "data", "masked", "effects")) | {
        "cut": EFFECTS_CUT if step.effects else RESULT_CUT,
        "outcome": step.outcome or (outcome_of(step) if step.status == DONE else None),
    }


def outcome_of(step: Step) -> str:
    """The content of its output files if it has any, and else its request and its result."""
    outputs = json.loads(step.outputs or "{}")
    if outputs and all(outputs.values()):
        facts = [outputs]
    else:
        request = {part: value for part, value in step.called.items() if part not in _NOT_ASKED}
        packed = (step.input, step.data, step.output, step.effects)
        payloads = [each.hex() if each else None for each in packed]
        facts = [request, payloads, step.number if step.cut else None]  # a lost result is like none
    return blake2b(json.dumps(facts, sort_keys=True).encode(), digest_size=8).hexdigest()


def _key(seed: str) -> str:
    return _as_uuid(blake2b(seed.encode(), digest_size=16).digest())


def _as_uuid(raw: bytes) -> str:
    """Version 4's form, which some APIs insist on."""
    digits = raw.hex()
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"
