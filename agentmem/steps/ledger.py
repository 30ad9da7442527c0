"""One session's rows: reading steps, adding them to the tree, and changing them."""

from __future__ import annotations

import time
from functools import partial

from agentmem.exceptions import Archived, BadInput
from agentmem.steps.model import (
    ABANDONED,
    CURRENT,
    DEFAULT_SESSION,
    DONE,
    FAILED,
    INTERRUPTED,
    LIGHT_COLUMNS,
    PACKED,
    RUNNING,
    SESSION_COLUMNS,
    STEP_COLUMNS,
    SUPERSEDED,
    UNKNOWN,
    Session,
    Step,
)
from agentmem.steps.payloads import Payloads
from agentmem.steps.scope import Scope, legs_would_share, session_name
from agentmem.store.leases import ALIVE
from agentmem.values.json import mask_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from agentmem.store.base import Store, Transaction
    from agentmem.values import Record

# Spelt so that the index steps_not_done applies.
NOT_DONE = "status <> 'done' AND status IN ('running', 'started', 'interrupted', 'failed')"
_SELECT_SESSIONS = f"SELECT {','.join(SESSION_COLUMNS)} FROM sessions "
_SELECT_STEPS = {
    columns: f"SELECT {','.join(columns)} FROM steps WHERE "
    for columns in (LIGHT_COLUMNS, STEP_COLUMNS)
}


def select_sessions(store: Store, clause: str, values: Sequence[object] = ()) -> list[Session]:
    rows = store.all(_SELECT_SESSIONS + clause, values)
    return [Session(**dict(zip(SESSION_COLUMNS, row, strict=True))) for row in rows]


def select_steps(
    store: Store, where: str, values: Sequence[object], *, whole: bool = False
) -> list[Step]:
    """Steps with their status as of now; their payloads come only if `whole`."""
    columns = STEP_COLUMNS if whole else LIGHT_COLUMNS

    def read(where: str, values: Sequence[object]) -> list[Step]:
        rows = store.all(_SELECT_STEPS[columns] + where, values)
        return [Step(**dict(zip(columns, row, strict=True))) for row in rows]

    steps = read(where, values)
    if leased := [step for step in steps if step.lease]:
        states = store.leases.states([step.lease for step in leased if step.lease])
        for step in leased:
            if states[step.lease or ""] == ALIVE:
                step.status = RUNNING
                continue
            # The runner may have recorded its result, and let go, since we read the row.
            for again in read("session = ? AND number = ?", (step.session, step.number)):
                vars(step).update(vars(again))
            if step.lease:
                step.status = INTERRUPTED
    return steps


def session_scope(name: str) -> str:
    return f"session {name}"


class Ledger:
    def __init__(self, store: Store, name: str | None) -> None:
        self.store = store
        self._ambiguous = legs_would_share(name)
        name = session_name(name)
        self.name = name or DEFAULT_SESSION
        self.named = name is not None
        self.scope = Scope(store.folder.path, self.name)
        self.payloads = Payloads(store)

    def write(self, *, refuses_first: bool = False) -> Transaction:
        return self.store.write(session_scope(self.name), refuses_first=refuses_first)

    def session(self) -> Session:
        found = select_sessions(self.store, "WHERE name = ?", (self.name,))
        session = found[0] if found else Session(name=self.name, lost=self.sessions_lost())
        self.check_usable(session.archived)
        return session

    def sessions_lost(self) -> int:
        """Whether a repair lost whole sessions, of which any that seems new may be one."""
        return self.store.value("SELECT size FROM layers WHERE name = 'lost'") or 0

    def own_session(self) -> Session:
        """The session, for a command that changes it."""
        session = self.session()
        if session.managed:
            raise BadInput(f"session {self.name!r} is another program's, and only it may change it")
        return session

    def check_usable(self, archived: float | None) -> None:
        if self._ambiguous:
            raise BadInput(
                "on GitHub Actions a shared store needs a named session: matrix legs look alike",
                "use the agentmem action, or set AGENTMEM_SESSION to the run, job and job-index",
            )
        if archived:
            raise Archived(
                f"session {self.name!r} is archived: its steps can be neither skipped nor repeated",
                f"name another with --session, or bring it back: agentmem import {self.name!r}",
            )

    def newest(self, session: Session, name: str, *, whole: bool = False) -> Step | None:
        where = "session = ? AND name = ? AND standing = 'current'"
        found = select_steps(self.store, where, (session.id, name), whole=whole)
        return found[0] if found else None

    def numbered(self, session: Session, number: int, *, whole: bool = False) -> Step | None:
        if not 0 < number <= session.last_number:
            return None
        where = "session = ? AND number = ?"
        found = select_steps(self.store, where, (session.id, number), whole=whole)
        return found[0] if found else None

    def find(self, session: Session, reference: str | int, *, whole: bool = False) -> Step | None:
        """A step by name or else by number. `#3` and an int can only be numbers."""
        if isinstance(reference, int):
            return self.numbered(session, reference, whole=whole)
        found = self.newest(session, self.scope.full_name(reference), whole=whole)
        digits = reference.strip().removeprefix("#")
        if not found and digits.isdecimal():
            return self.numbered(session, int(digits), whole=whole)
        return found

    def parent_number(self, session: Session, reference: str | int) -> int:
        parent = self.find(session, reference)
        if not parent or parent.standing == ABANDONED:
            raise BadInput(f"there is no step {reference!r} in session {self.name!r} to be parent")
        return parent.number

    def not_done(self, session: Session, *, whole: bool = False) -> list[Step]:
        """The newest step of each name that is running, unknown or failed."""
        steps = select_steps(
            self.store,
            f"{NOT_DONE} AND standing = 'current' AND session = ?",
            (session.id,),
            whole=whole,
        )
        return sorted((s for s in steps if s.status != DONE), key=lambda step: step.number)

    def add(
        self,
        session: Session,
        name: str,
        previous: Step | None,
        fields: Record,
        parent: str | int | None = None,
    ) -> Step:
        """Append a step that takes over from `previous`, the newest of its name."""
        now = time.time()
        if not session.id:
            row = {"name": session.name, "created": now, "updated": now, "lost": session.lost}
            session.id = self.store.insert("sessions", row, "RETURNING id")[0][0]
        step = Step(session=session.id, number=session.last_number + 1, name=name, started=now)
        self._place(step, session, previous, parent)
        vars(step).update(self._packed(step, fields))
        if step.status in (DONE, FAILED):
            step.ended = now
        if previous:
            self._update_row(previous, {"standing": SUPERSEDED})
        self.store.insert("steps", vars(step))

        session.last_number = step.number
        session.done += (step.status == DONE) - (previous is not None and previous.status == DONE)
        if step.status == DONE:
            session.head = step.number
        self.store.execute(
            """UPDATE sessions SET last_number = ?, done = ?, head = ?, updated = ?, finished = NULL
            WHERE id = ?""",
            (step.number, session.done, session.head, now, session.id),
        )
        return step

    def change(self, step: Step, fields: Record) -> None:
        """Update a step that is not done yet."""
        now = time.time()
        if fields["status"] in (DONE, FAILED):
            fields = {"ended": now, **fields}
        self._update_row(step, self._packed(step, fields))
        if step.status == DONE and step.standing == CURRENT:
            self.store.execute(
                "UPDATE sessions SET done = done + 1, head = ?, updated = ? WHERE id = ?",
                (step.number, now, step.session),
            )
        else:
            self.store.update("sessions", {"updated": now}, id=step.session)

    def recount(self, session: Session, head: int | None) -> None:
        """After steps were taken away: what they superseded counts again."""
        self.store.execute(
            """UPDATE steps SET standing = 'current' WHERE session = ? AND number IN (
                SELECT max(number) FROM steps old WHERE session = ? AND standing = 'superseded'
                AND NOT EXISTS (SELECT 1 FROM steps
                    WHERE session = old.session AND name = old.name AND standing = 'current')
                GROUP BY name)""",
            (session.id, session.id),
        )
        # Two counts, since each has an index to itself, where one would read every row.
        current = "SELECT count(*) FROM steps WHERE session = ? AND standing = 'current'"
        done = self.store.value(current, (session.id,)) - self.store.value(
            f"{current} AND {NOT_DONE}", (session.id,)
        )
        changes = {"head": head, "done": done, "updated": time.time(), "finished": None}
        self.store.update("sessions", changes, id=session.id)

    def record(self, step: Step) -> Record:
        """A whole step as users see it, with its exact input and data."""
        record = step.record()
        record["input"] = self.payloads.value(step.input)
        record["data"] = self.payloads.value(step.data)
        return record

    def masked_data(self, step: Step) -> str | None:
        """A whole step's data as JSON that is fit for Markdown or a prompt."""
        if step.masked or not step.data:
            return step.masked
        return mask_json(b"".join(self.payloads.pieces(step.data)))

    def _place(
        self, step: Step, session: Session, previous: Step | None, parent: str | int | None
    ) -> None:
        """Give the step its parent: the first that applies of five, as docs/steps.md lists them."""
        if enclosing := self.scope.enclosing():
            step.enclosing = enclosing[0]
        first_of_fan = None
        if "/" in step.name:
            prefix = step.name.partition("/")[0]
            first_of_fan = self.store.one(
                "SELECT parent FROM steps WHERE session = ? AND fan = ?", (session.id, prefix)
            )
            if not first_of_fan:
                step.fan = prefix
        if parent is not None:
            step.parent = self.parent_number(session, parent)
        elif previous and previous.status in (FAILED, *UNKNOWN):
            step.parent = previous.parent
        elif enclosing:
            step.parent = enclosing[0]
        else:
            step.parent = first_of_fan[0] if first_of_fan else session.head

    def _packed(self, step: Step, fields: Record) -> Record:
        return fields | {
            field: self.payloads.pack(step, field, fields[field])
            for field in PACKED
            if fields.get(field) is not None
        }

    def _update_row(self, step: Step, changes: Record) -> None:
        if step.lease and not changes.get("lease"):
            # The step is over for good, so its lease has nothing more to tell.
            changes = {"status": step.status, **changes, "lease": None}
            self.store.after_commit(partial(self.store.leases.discard, step.lease))
        self.store.update("steps", changes, session=step.session, number=step.number)
        vars(step).update(changes)
