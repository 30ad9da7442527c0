"""`rewind`: takes steps back, so that they run again."""

from __future__ import annotations

import json

from agentmem.exceptions import BadInput, NeedsDecision
from agentmem.steps.model import ABANDONED, CURRENT, DONE, RUNNING, UNKNOWN
from agentmem.steps.refusals import lingering, settle_first, still_running
from agentmem.store.base import ALIVE
from agentmem.ways import Way

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.results import RewindResult
    from agentmem.steps.ledger import Ledger
    from agentmem.steps.model import Session, Step


def rewind(ledger: Ledger, reference: str | int, *, force: bool, dry_run: bool) -> RewindResult:
    is_empty = not ledger.session().id
    with ledger.store.snapshot() if dry_run or is_empty else ledger.write():
        session = ledger.own_session()
        plan = _Rewind(ledger, session, _target(ledger, session, reference), force=force)
        if not (dry_run or is_empty):
            ledger.table.abandon(session, plan.doomed)
            ledger.table.recount(session, plan.target or None)
            changes = {"rewinds": session.rewinds + 1, "empty_lists": plan.empty_lists_left()}
            ledger.table.update_session(session, changes)
    return {
        "session": ledger.name,
        "step": plan.target,
        "abandoned": len(plan.doomed),
        "repeats": plan.repeats,
        "dry_run": dry_run,
    }


class _Rewind:
    """The steps that follow `target`, apart from those nested in it."""

    def __init__(self, ledger: Ledger, session: Session, target: int, *, force: bool) -> None:
        if target < session.floor:
            raise NeedsDecision(
                f"history before step {session.floor} was compacted, so it cannot be rewound",
                Way("bring it back", "import", session.name),
                "or repeat single steps, by settling them as failed",
            )
        self.target = target
        self.doomed: set[int] = set()
        self.repeats: list[str] = []
        self._ledger, self._session, self._force = ledger, session, force
        self._enclosing: set[int] = set()  # steps that lose some of their nested steps
        kept = {target}
        for step in ledger.table.by_number(session.id, after=target):
            if step.standing == ABANDONED:
                continue
            if step.enclosing in kept:
                kept.add(step.number)
            else:
                self._doom(step)
        self._doom_enclosing()

    def empty_lists_left(self) -> str | None:
        target = self._ledger.numbered(self._session, self.target)
        places = json.loads(self._session.empty_lists or "{}")
        left = {prefix: tick for prefix, tick in places.items() if target and tick < target.tick}
        return json.dumps(left) if left else None

    def _doom(self, step: Step) -> None:
        self._refuse_if_unsafe(step)
        self.doomed.add(step.number)
        if step.enclosing:
            self._enclosing.add(step.enclosing)
        if step.standing == CURRENT and step.status == DONE:
            self.repeats.append(step.name)

    def _doom_enclosing(self) -> None:
        """Any done attempt at such a step would skip the nested steps that are to repeat."""
        table, session = self._ledger.table, self._session.id
        names: set[str] = set()
        while self._enclosing:
            outer = table.numbered(session, self._enclosing.pop())
            if outer and outer.name not in names:
                names.add(outer.name)
                for step in filter(
                    None,
                    [*table.attempts_at(session, outer.name), table.newest(session, outer.name)],
                ):
                    if step.number not in self.doomed and (
                        step.status == DONE or step.number == outer.number
                    ):
                        self._doom(step)
        ran_twice = table.superseded_names(session) if self.repeats else set()
        self.repeats = [
            name for name in self.repeats if not (name in ran_twice and self._is_done_earlier(name))
        ]

    def _is_done_earlier(self, name: str) -> bool:
        attempts = self._ledger.table.attempts_at(self._session.id, name)
        left = [step for step in attempts if step.number not in self.doomed]
        return bool(left) and left[-1].status == DONE

    def _refuse_if_unsafe(self, step: Step) -> None:
        if step.standing != CURRENT:
            return
        if step.status == RUNNING:
            raise still_running(step, "a running step cannot be rewound")
        if step.lease and self._ledger.store.leases.state(step.lease) == ALIVE:
            raise lingering(self._ledger, step)
        if step.status in UNKNOWN and not self._force:
            raise settle_first(self._ledger, step, Way("or rewind over it", force=True))


def _target(ledger: Ledger, session: Session, reference: str | int) -> int:
    step = ledger.find(session, reference)
    spelt = str(reference).strip()
    digits = spelt.removeprefix("#")
    is_number = digits.isdecimal() and len(digits) < 20
    if not step and is_number and int(digits) < max(session.floor, 1):
        return int(digits)  # the start, or compacted history, which the caller refuses
    if not step:
        raise ledger.no_such_step(reference)
    if is_number and spelt == digits and step.number != int(spelt) <= session.last_number:
        raise BadInput(f"{spelt} is both a name and a number: write /{spelt} or '#{spelt}'")
    if step.standing == ABANDONED:
        raise BadInput(f"step {step.number} is abandoned; rewind to a step that is not")
    return step.number
