"""One session's steps: finding them, placing new ones in the tree, and ending them."""

from __future__ import annotations

import time
from functools import partial

from agentmem.exceptions import Archived, BadInput, NotFound
from agentmem.steps.model import (
    ABANDONED,
    DEFAULT_SESSION,
    DONE,
    FAILED,
    PACKED,
    SUPERSEDED,
    UNKNOWN,
    WAITING,
    Session,
    Step,
)
from agentmem.steps.payloads import Payloads
from agentmem.steps.scope import Scope, legs_would_share, running_job, session_name
from agentmem.steps.table import Table
from agentmem.store.base import ALIVE
from agentmem.values.json import mask_json
from agentmem.ways import Way

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from agentmem.results import WholeStep
    from agentmem.steps.scope import Enclosing
    from agentmem.store.base import Store, Transaction
    from agentmem.values import Record


def session_scope(name: str) -> str:
    return f"session {name}"


class Place:
    """Where a name stands in its session: all that deciding on it, and adding to it, need."""

    def __init__(
        self,
        name: str,
        session: Session,
        newest: Step | None,
        enclosing: Step | None = None,
        first_of_fan: Step | None = None,
    ) -> None:
        self.name, self.session, self.newest = name, session, newest
        self.enclosing, self.first_of_fan = enclosing, first_of_fan

    @property
    def within(self) -> str | None:
        """The name of the enclosing step, if this name is scoped by it."""
        outer = self.enclosing
        return outer.name if outer and self.name.startswith(f"{outer.name}/") else None


class Ledger:
    def __init__(self, store: Store, name: str | None) -> None:
        self.store = store
        self._ambiguous = legs_would_share(name)
        job = running_job() if name is None else None
        name = session_name(name)
        self.name = name or DEFAULT_SESSION
        self.named = name is not None
        self.scope = Scope(store.folder.path, self.name)
        # A script that sets its own session would skip, under `job`, all that its last run did.
        overridden = job and name and job[0] != name and not self.scope.enclosing()
        self.job_began = job[1] if job and overridden else None
        self.table = Table(store)
        self.payloads = Payloads(store)

    def write(self, name: str | None = None, *, refuses_first: bool = False) -> Transaction:
        """A write to the session, or only to the steps of one name."""
        return self.store.write(session_scope(self.name), part=name, refuses_first=refuses_first)

    def session(self) -> Session:
        return self._usable(self.table.session(self.name))

    def own_session(self) -> Session:
        """The session, for a command that changes it."""
        return self._own(self.session())

    def check_usable(self, archived: float | None) -> None:
        if self._ambiguous:
            raise BadInput(
                "on GitHub Actions a shared store needs a named session: matrix legs look alike",
                "use the agentmem action, or set AGENTMEM_SESSION to the run, job and job-index",
            )
        if archived:
            raise Archived(
                f"session {self.name!r} is archived: its steps can be neither skipped nor repeated",
                Way("bring it back", "import", self.name),
                Way("work in another", session="NAME"),
            )

    def place(self, name: str) -> Place:
        """Where a full name stands, for a command that may change it."""
        return self.place_later(name, self.scope.enclosing())()

    def place_later(self, name: str, inside: Enclosing | None) -> Callable[[], Place]:
        """As `place`, but the database is not waited for until the result is called."""
        fan = name.partition("/")[0] if "/" in name else None
        found = self.table.look_up(self.name, name, inside.number if inside else None, fan)

        def place() -> Place:
            session, newest, outer, first = found()
            if outer and inside and outer.name != inside.name:  # its session is no more
                outer = None
            return Place(name, self._own(self._usable(session)), newest, outer, first)

        return place

    def numbered(self, session: Session, number: int, *, whole: bool = False) -> Step | None:
        if not 0 < number <= session.last_number:
            return None
        return self.table.numbered(session.id, number, whole=whole)

    def find(self, session: Session, reference: str | int, *, whole: bool = False) -> Step | None:
        """A step by name or else by number. An int can only be a number."""
        if isinstance(reference, int):
            return self.numbered(session, reference, whole=whole)
        found = self.table.newest(session.id, self.scope.full_name(reference), whole=whole)
        digits = reference.strip().removeprefix("#")
        if not found and digits.isdecimal() and len(digits) < 20:
            return self.numbered(session, int(digits), whole=whole)
        return found

    def no_such_step(self, reference: str | int) -> NotFound:
        """After a job, the session that is meant is mostly its last run."""
        if self.named:  # perhaps by the job's name
            last = next(iter(self.table.runs_of_job(self.name, 1)), None)
        else:
            last = self.table.last_used_session()
        ways = (
            [Way("the last one used", session=last.name)] if last and last.name != self.name else []
        )
        return NotFound(f"there is no step {reference!r} in session {self.name!r}", *ways)

    def parent_number(self, session: Session, reference: str | int) -> int:
        parent = self.find(session, reference)
        if not parent or parent.standing == ABANDONED:
            raise BadInput(f"there is no step {reference!r} in session {self.name!r} to be parent")
        return parent.number

    def create(self, session: Session) -> None:
        """Give the session its row, if it has none yet. Call in a write."""
        if not session.id:
            session.created = session.updated = time.time()
            self.table.add_session(session)

    def add(self, place: Place, fields: Record, parent: str | int | None = None) -> Step:
        """Append a step that takes over from the newest of its name."""
        step, number = self.add_unnumbered(place, fields, parent)
        number()
        return step

    def add_unnumbered(
        self, place: Place, fields: Record, parent: str | int | None = None
    ) -> tuple[Step, Callable[[], None]]:
        """As `add`, but the step gets its number from a later call, which spares a round trip."""
        session, previous = place.session, place.newest
        self.create(session)
        step = Step(session=session.id, name=place.name, started=time.time())
        self._hang(step, place, parent)
        if previous:
            self._supersede(session, previous, step)
        packed = self._packed(session.id, fields)
        vars(step).update(fields | packed)
        if step.status in (DONE, FAILED):
            step.ended = step.started
        number = self.table.add(step, replaces_done=bool(previous and previous.status == DONE))
        if any(map(self.payloads.is_apart, packed.values())):
            number()
            self._register(step, packed)
        return step, number

    def end(
        self, step: Step, fields: Record, *, only_if_running: bool = False
    ) -> Callable[[], bool]:
        """Give a whole step its next status. The result says whether the step was there for it."""
        packed = self._packed(step.session, fields)
        changes = {"lease": None, **fields, **packed}
        if changes["status"] in (DONE, FAILED) and step.status != DONE:
            changes.setdefault("ended", time.time())
        outcome = {}
        if changes["status"] == DONE and (step.outcome or changes.get("outcome")):
            from agentmem.steps.lineage import new_outcome

            outcome = new_outcome(Step(**vars(step) | changes))
        was_there = self.table.complete(
            step, changes | outcome, changed=bool(outcome), only_if_running=only_if_running
        )
        if any(map(self.payloads.is_apart, packed.values())) and was_there():
            self._register(step, packed)

        def take_over(lease: str | None = step.lease) -> None:
            if lease and not changes["lease"] and was_there():
                self.store.leases.discard(lease)  # the step is over, so it has no more to tell

        self.store.after_commit(take_over)

        def applied() -> bool:
            if was_there():
                vars(step).update(changes | outcome)
            return was_there()

        return applied

    def update(self, step: Step, fields: Record) -> None:
        """Change what does not bear on a step's status."""
        packed = self._packed(step.session, fields)
        self.table.update(step, fields | packed)
        self._register(step, {field: getattr(step, field) for field in PACKED if field in fields})

    def whole(self, step: Step) -> WholeStep:
        """A whole step as users see it, with its exact input and data."""
        value = self.payloads.value
        return {**step.result(), "input": value(step.input), "data": value(step.data)}

    def masked_data(self, step: Step) -> str | None:
        """A whole step's data as JSON that is fit for Markdown or a prompt."""
        if step.masked or not step.data:
            return step.masked
        return mask_json(b"".join(self.payloads.pieces(step.data)))

    def _usable(self, session: Session | None) -> Session:
        session = session or Session(name=self.name, lost=int(self.table.has_lost_sessions()))
        self.check_usable(session.archived)
        return session

    def _own(self, session: Session) -> Session:
        if session.managed:
            raise BadInput(f"session {self.name!r} is another program's, and only it may change it")
        return session

    def _hang(self, step: Step, place: Place, parent: str | int | None) -> None:
        """Give the step its parent: the first that applies of five, as docs/steps.md lists them."""
        previous, outer, first = place.newest, place.enclosing, place.first_of_fan
        if outer:
            step.enclosing = outer.number
        if "/" in step.name and not first:
            step.fan = step.name.partition("/")[0]
        if parent is not None:
            step.parent = self.parent_number(place.session, parent)
        elif previous and previous.status in (FAILED, WAITING, *UNKNOWN):
            step.parent = previous.parent
        elif outer:
            step.parent = outer.number
        else:
            step.parent = first.parent if first else place.session.head

    def _supersede(self, session: Session, previous: Step, step: Step) -> None:
        if previous.key or previous.call:
            from agentmem.steps.lineage import handed_on

            was_done = previous.status == DONE
            vars(step).update(handed_on(session, previous, anew=was_done, renews=was_done))
        changes: Record = {"standing": SUPERSEDED}
        if lease := previous.lease:
            changes |= {"status": previous.status, "lease": None}
            if self.store.leases.state(lease) == ALIVE:  # no attempt may start beside these
                step.lease = lease
            else:
                self.store.after_commit(partial(self.store.leases.discard, lease))
        self.table.update(previous, changes)

    def _packed(self, session: int, fields: Record) -> dict[str, bytes]:
        return {
            field: self.payloads.put(session, field, fields[field])
            for field in PACKED
            if fields.get(field) is not None
        }

    def _register(self, step: Step, packed: Mapping[str, bytes | None]) -> None:
        for field, content in packed.items():
            self.payloads.register(step, field, content)
