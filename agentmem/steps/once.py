"""The run-once rules: claim a step, commit the intent, do the work, record what came of it."""

from __future__ import annotations

import json
import os
import time
from types import SimpleNamespace

from agentmem.exceptions import BadInput, Busy, NeedsDecision, StoreError, Unreachable
from agentmem.steps import refusals
from agentmem.steps.inputs import (
    canonical,
    changed_files,
    hash_arguments,
    hash_files,
    path_list,
)
from agentmem.steps.ledger import select_steps
from agentmem.steps.model import DONE, FAILED, INTERRUPTED, RUNNING, UNKNOWN
from agentmem.store.leases import ALIVE, DEAD
from agentmem.values.json import mask_json
from agentmem.values.text import one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    from agentmem.steps.inputs import Paths
    from agentmem.steps.ledger import Ledger
    from agentmem.steps.model import Session, Step
    from agentmem.store.leases import Lease
    from agentmem.values import Record

    T = TypeVar("T")

_PATIENCE = 24 * 3600  # how long a result waits for a store that is busy or away


class Outcome:
    """What came of one attempt."""

    def __init__(self, status: str, **fields: object) -> None:
        self.status = status
        self.fields = fields
        self.failure: list[str] = []  # texts for the error log, the most likely to tell first
        self.final = False  # someone asked to stop, so no retry


class Work:
    """A command or a function, as the rules see it."""

    kind: str
    shown: str  # without secrets
    arguments: bytes
    has_check: bool

    def check(self) -> Outcome | None:
        """Ask the world: what to record if the work has happened, None if it has not."""
        raise NotImplementedError

    def perform(self, step: Step, lease: Lease) -> Outcome:
        raise NotImplementedError


class Rules(SimpleNamespace):
    """The options that `run` and `step` share."""

    parent: str | int | None
    input_file: Paths
    output_file: Paths
    idempotent: bool
    again: bool
    wait: bool
    retries: int


class Once:
    """One request to have the step `name` done."""

    def __init__(
        self,
        ledger: Ledger,
        name: str,
        work: Work,
        fields: Record,
        rules: Rules,
        on_change: Callable[[], None],
        on_failure: Callable[[list[str], str], Record],
    ) -> None:
        if rules.retries < 0:
            raise BadInput("--retries cannot be negative")
        if rules.parent is not None:
            ledger.parent_number(ledger.session(), rules.parent)
        self._ledger, self._work, self._fields, self._rules = ledger, work, fields, rules
        self._name = ledger.scope.full_name(name)
        self._files, self._outputs = hash_files(rules.input_file), path_list(rules.output_file)
        self._notify = ledger.store.folder.notify
        self._on_change, self._on_failure = on_change, on_failure
        self._lease: Lease | None = None

    def run(self) -> tuple[Step, Outcome | None]:
        """The step and its last attempt, which is None if there was no need for one."""
        rules, attempt = self._rules, 0
        while True:
            try:
                step = self._claim()
                self._on_change()
                if not self._lease:
                    return step, None
                outcome = self._attempt(step, self._lease)
            except NeedsDecision as refusal:
                if not isinstance(refusal, Busy):
                    self._on_change()  # a step that was running may have turned out interrupted
                raise
            finally:
                self._let_go()
            repeatable = outcome.status == FAILED or rules.idempotent or self._work.has_check
            if step.status == DONE or attempt == rules.retries or outcome.final or not repeatable:
                return step, outcome
            pause = min(0.5 * 2 ** min(attempt, 10), 60)
            attempt += 1
            self._notify(f"{self._name} {outcome.status}; retry {attempt} in {pause:g} s")
            time.sleep(pause)
            rules.again = False
            rules.wait |= outcome.status == INTERRUPTED  # for what is left of it to end

    def _claim(self) -> Step:
        """A step that is done, or a new one that we hold the lease for.

        It is decided under the write lock. Waiting and checking happen outside; then it is
        decided anew, since the step may have changed meanwhile.
        """
        ledger, rules = self._ledger, self._rules
        checked: list[object] = []  # the step as it was when the check gave its verdict
        verdict: Outcome | None = None
        pause = 0.01
        while True:
            with ledger.write():
                session = ledger.own_session()
                newest = ledger.newest(session, self._name, whole=True)
                seen = newest and (newest.number, newest.status)
                if newest and newest.status == RUNNING:
                    if not rules.wait:
                        raise refusals.still_running(newest, "wait for it with --wait")
                elif rules.again:
                    return self._begin(session, newest)
                elif newest and newest.status == DONE:
                    return newest if self._still_holds(newest) else self._begin(session, newest)
                elif not self._work.has_check or checked == [seen]:
                    if verdict:
                        self._accept(session, newest, verdict)
                        continue  # as for any done step, an output file may still be missing
                    self._refuse_blind_repeat(session, newest)
                    return self._begin(session, newest)
            if newest and newest.status == RUNNING:
                time.sleep(pause := min(pause * 2, 0.25))
            else:
                checked, verdict = [seen], self._work.check()

    def _still_holds(self, step: Step) -> bool:
        changes = self._changes(step)
        if changes and not self._rules.idempotent:
            raise refusals.changed(step, changes)
        if not changes:
            refusals.refuse_if_stale(self._ledger, step.name, step.ended or step.started)
        return not changes

    def _changes(self, step: Step) -> list[str]:
        called, work = step.called, self._work
        changes = []
        if "salt" in called and hash_arguments(work.arguments, called["salt"]) != called["hash"]:
            hidden = " (a masked or hidden part differs)" * (called["command"] == work.shown)
            changes += [f"was:  {called['command']}", f"now:  {work.shown}{hidden}"]
        asked = self._fields.get("input")
        if asked or (step.input and "salt" in called):
            made_from = self._ledger.payloads.value(step.input)
            if canonical(made_from) != canonical(json.loads(asked or "null")):
                now = one_line(mask_json(asked)) if asked else "not given"
                changes.append(f"--input differs; it is now {now}")
        recorded = called.get("files", {})
        changes += [f"{path} has other content" for path in changed_files(recorded, self._files)]
        if len(recorded) > len(self._files) and "salt" in called:
            changes.append(f"it was made from the files {', '.join(recorded)}")
        return changes + [
            f"{path} is missing" for path in self._outputs if not os.path.exists(path)
        ]

    def _refuse_blind_repeat(self, session: Session, newest: Step | None) -> None:
        if self._rules.idempotent:
            return
        if newest and newest.status in UNKNOWN:
            if not self._work.has_check:
                raise refusals.unknown_outcome(self._ledger, newest)
            if newest.lease and self._ledger.store.leases.state(newest.lease) != DEAD:
                cause = f"went silent on {newest.host}, which may only have lost its connection"
                raise refusals.unknown_outcome(self._ledger, newest, cause)
        elif session.lost and not self._work.has_check:
            raise refusals.possibly_lost(self._name)

    def _described(self) -> Record:
        salt = os.urandom(8).hex()
        call = {
            "kind": self._work.kind,
            "command": self._work.shown,
            "salt": salt,
            "hash": hash_arguments(self._work.arguments, salt),
            "files": self._files,
        }
        return self._fields | {"call": json.dumps(call), "host": os.uname().nodename}

    def _begin(self, session: Session, newest: Step | None) -> Step:
        self._lease = self._ledger.store.leases.take()
        fields = self._described() | {"status": RUNNING, "lease": self._lease.token}
        return self._ledger.add(session, self._name, newest, fields, self._rules.parent)

    def _let_go(self) -> None:
        if lease := self._lease:
            self._lease = None
            self._ledger.store.leases.release(lease)

    def _accept(self, session: Session, newest: Step | None, verdict: Outcome) -> None:
        """The check says that it happened."""
        fields = self._described() | verdict.fields | {"status": DONE}
        if newest and newest.status in UNKNOWN:
            self._ledger.change(newest, fields | {"error": None, "exit_code": None})
        else:
            self._ledger.add(session, self._name, newest, fields, self._rules.parent)

    def _attempt(self, step: Step, lease: Lease) -> Outcome:
        outcome = self._work.perform(step, lease)
        fields = outcome.fields | {"status": outcome.status, "ended": time.time()}
        if outcome.failure:
            fields |= self._logged(outcome.failure)
        if outcome.status == INTERRUPTED:
            fields["lease"] = lease.token  # processes that live on keep the step running
        self._keep(step, fields)
        if step.status != outcome.status and not step.lease:
            self._notify(f"{step.name} {outcome.status} here, but was settled as {step.status}")
        self._let_go()
        if outcome.status == INTERRUPTED and self._ledger.store.leases.state(lease.token) != ALIVE:
            self._keep(step, {"status": INTERRUPTED})
        self._on_change()
        return outcome

    def _logged(self, failure: list[str]) -> Record:
        try:
            error = self._patiently(lambda: self._on_failure(failure, self._name))
        except (StoreError, NeedsDecision) as trouble:  # the step's own result matters more
            self._notify(f"the failure was not logged: {trouble.message}")
            return {}
        return {"error": error["title"], "fingerprint": error["fingerprint"]}

    def _keep(self, step: Step, fields: Record) -> None:
        try:
            self._patiently(lambda: self._record(step, fields))
        except StoreError as error:
            if not fields.get("output") or isinstance(error, Unreachable):
                unsaved = f"{step.name} ended ({fields['status']}), but will count as unknown"
                raise StoreError(error.message, *error.hints, unsaved) from None
            self._keep(step, fields | {"output": None, "cut": 1})  # there may be room without it

    def _patiently(self, write: Callable[[], T]) -> T:
        """The work has happened, so what came of it is worth waiting for."""
        deadline, told = time.monotonic() + _PATIENCE, False
        while True:
            try:
                return write()
            except (Busy, Unreachable) as error:
                if time.monotonic() > deadline:
                    raise
                if not told:
                    self._notify(f"{error.message}; waiting to record the end of {self._name}")
                    told = True
                time.sleep(0.5)

    def _record(self, step: Step, fields: Record) -> None:
        with self._ledger.write():
            where = "session = ? AND number = ?"
            for row in select_steps(self._ledger.store, where, (step.session, step.number)):
                # While we were cut off, someone may have settled the step. Only "done" stands.
                if row.status != DONE and (row.lease or fields["status"] == DONE):
                    self._ledger.change(row, fields)
                vars(step).update(vars(row))
