"""`job`: gives each run of a script its session, and resumes the run that is unfinished."""

from __future__ import annotations

import json
import os
import time
from hashlib import blake2b

from agentmem.exceptions import BadInput, NeedsDecision, StoreError
from agentmem.process.child import Child
from agentmem.redaction import redact_command
from agentmem.steps import rules
from agentmem.steps.checkout import checkout_of
from agentmem.steps.ledger import Ledger
from agentmem.steps.model import UNKNOWN, Session
from agentmem.steps.scope import JOB_VARIABLE, ci_session
from agentmem.steps.sessions import dated_name, refuse_if_unsettled
from agentmem.store.leases import ALIVE
from agentmem.values.checks import check_name
from agentmem.values.text import one_line
from agentmem.values.times import parse_duration, timestamp
from agentmem.ways import Way

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from agentmem.results.steps import JobResult
    from agentmem.store.leases import Lease
    from agentmem.values import Record

_LONGEST_NAME = 200


class Job:
    def __init__(
        self,
        ledger: Ledger,
        name: str,
        command: Sequence[str],
        *,
        resume: bool,
        fresh: bool,
        fresh_after: str | float | None,
    ) -> None:
        self._name = check_name(name, "job name")
        if len(self._name) > _LONGEST_NAME:
            raise BadInput(f"the job name is longer than {_LONGEST_NAME} characters")
        self._words = [] if isinstance(command, str) else list(map(os.fsdecode, command))
        if not self._words or not self._words[0] or any("\0" in word for word in self._words):
            raise BadInput("give the script after --, as in: agentmem job nightly -- ./nightly.sh")
        if [resume, fresh, fresh_after is not None].count(True) > 1:
            raise BadInput("give only one of --resume, --fresh and --fresh-after")
        self._resume, self._fresh = resume, fresh
        self._fresh_after = None
        if fresh_after is not None:
            self._fresh_after = parse_duration(fresh_after, "--fresh-after")
        self._caller, self._store, self._table = ledger, ledger.store, ledger.table
        self._notify = ledger.store.folder.notify

    def run(self, on_change: Callable[[str], None]) -> JobResult:
        """`on_change` gets the name of the run's session whenever that has changed."""
        with self._store.write(f"job {self._name}"):
            session, resumed = self._session()
            ledger = Ledger(self._store, session.name)
            with ledger.write():
                lease = self._start(ledger, session)
        refusals = self._store.folder / f"local/refusals-{session.id}"
        try:
            on_change(session.name)
            if resumed:
                self._notify(f"resuming {session.name}")
            child = self._child(session, lease, refusals)
            status = child.run()
            session, refusal = self._end(ledger, session, status, _heard(refusals))
        finally:
            self._store.leases.release(lease)
        on_change(session.name)
        if child.from_keyboard:
            raise KeyboardInterrupt  # a shell stops its script only if we die of it too
        if refusal and not child.received:
            raise refusal
        if status:
            self._notify(f"{session.name} ended with {status}; the next start goes on from there")
        return {**session.result(), "exit_code": status, "resumed": resumed}

    def _session(self) -> tuple[Session, bool]:
        """The session to work in, and whether it holds earlier work."""
        in_ci = ci_session() is not None
        last = (
            self._shared_in_ci()
            if in_ci
            else next(iter(self._table.runs_of_job(self._name, 1)), None)
        )
        if last and last.lease and self._store.leases.state(last.lease) == ALIVE:
            since = timestamp(last.created)
            raise NeedsDecision(
                f"job {self._name!r} is still running, as {last.name}, begun {since}"
            )
        if last and in_ci and not self._fresh:
            if last.job and not self._resume:
                self._refuse_other_arguments(last)
            return last, last.last_number > 0
        if last and not in_ci and self._is_unfinished(last):
            if not last.last_number:  # it has done nothing that could be skipped or repeated
                self._table.update_session(last, {"created": time.time()})
                return last, False
            if self._goes_on(last):
                return last, True
            self._give_up(last)
        return Session(name=dated_name(self._table, self._name)), False

    def _shared_in_ci(self) -> Session:
        """All attempts at a CI job share its session. A second job in it gets one beside that."""
        session = self._caller.own_session()
        if session.job in (None, self._name):
            return session
        beside = Ledger(self._store, f"{session.name}-{self._name}").own_session()
        if session.lost and beside.id:
            self._table.update_session(beside, {"lost": beside.clock + 1})
        elif session.lost:
            beside.lost = 1
        return beside

    def _is_unfinished(self, run: Session) -> bool:
        # A late step opens a session again, but must not make a run that passed skip the next one.
        return not run.finished and (run.exit_code != 0 or self._resume)

    def _goes_on(self, run: Session) -> bool:
        if self._resume or self._fresh:
            return self._resume
        now = time.time()
        if self._fresh_after is not None and now - run.created > self._fresh_after:
            return False
        self._refuse_other_arguments(run)
        if rules.is_old(run.created, now) and (self._fresh_after is None or run.created > now):
            raise self._refusal(run, f"since {timestamp(run.created)}")
        return True

    def _refuse_other_arguments(self, run: Session) -> None:
        then = json.loads(run.job_call or "{}")
        if then and self._call(then["salt"])["hash"] != then["hash"]:
            shown = (f"was:  {then['command']}", f"now:  {self._call('')['command']}")
            raise self._refusal(run, "with other arguments", *shown)

    def _refusal(self, run: Session, how: str, *details: str) -> NeedsDecision:
        return NeedsDecision(
            f"job {self._name!r} has an unfinished run {how}",
            *details,
            Way("see it", "tree", session=run.name),
            Way("go on with it", resume=True),
            Way("start a new run", fresh=True),
            Way("always, once it is old", fresh_after="12h"),
        )

    def _give_up(self, run: Session) -> None:
        """A run with a step that may have taken effect stays open, for `sessions` to show."""
        if self._table.count_with_status([*UNKNOWN, "running"], session=run.id):
            self._notify(f"{run.name} is left behind, with a step whose outcome is unknown")
        else:
            summary = run.summary or "given up for a fresh run"
            self._table.update_session(
                run, {"finished": time.time(), "summary": summary, "exit_code": run.exit_code or 1}
            )

    def _call(self, salt: str) -> dict[str, str]:
        """`./x.sh` from a shell and its full path from cron are the same script."""
        checkout = checkout_of(self._store.folder.path)
        words = [
            checkout.name(w) if os.path.isfile(w) else checkout.portable(w) for w in self._words
        ]
        digest = blake2b(os.fsencode("\0".join(words)), digest_size=16, salt=salt.encode())
        command = one_line(redact_command(self._words), 1000)
        return {"command": command, "salt": salt, "hash": digest.hexdigest()}

    def _start(self, ledger: Ledger, session: Session) -> Lease:
        ledger.create(session)
        lease = self._store.leases.take()
        started = {
            "job": self._name,
            "job_call": json.dumps(self._call(os.urandom(8).hex())),
            "lease": lease.token,
            "exit_code": None,
            "finished": None,
            "updated": time.time(),
        }
        self._table.update_session(session, started)
        self._store.leases.announce(lease)
        return lease

    def _child(self, session: Session, lease: Lease, refusals: str) -> Child:
        open(refusals, "w").close()
        ours = {"AGENTMEM_SESSION": session.name, JOB_VARIABLE: refusals}
        return Child(
            self._words, {**os.environ, **self._store.folder.environment(), **ours}, lease=lease
        )

    def _end(
        self, ledger: Ledger, started: Session, status: int, heard: list[str]
    ) -> tuple[Session, NeedsDecision | None]:
        with ledger.write():
            session, refusal = ledger.own_session(), None
            if session.created != started.created:
                raise StoreError(
                    f"{started.name} is gone from the store, which was replaced meanwhile"
                )
            try:
                refuse_if_unsettled(ledger, session)
            except NeedsDecision as unsettled:
                refusal = NeedsDecision(
                    f"{session.name} is unfinished: {unsettled.message}", *unsettled.hints
                )
            if heard and not refusal:
                refusal = NeedsDecision(
                    f"{session.name} is unfinished: {heard[0]}",
                    Way("see it", "tree", session=session.name),
                )
            exit_code = NeedsDecision.exit_code if refusal else status
            ended: Record = {"lease": None, "exit_code": exit_code, "updated": time.time()}
            if not exit_code:
                ended["finished"] = ended["updated"]
            self._table.update_session(session, ended)
        if started.lease:
            self._store.leases.discard(started.lease)
        return session, refusal


def _heard(path: str) -> list[str]:
    """The first refusal that a step of the script met."""
    try:
        with open(path) as file:
            first = file.readline()
        os.unlink(path)
    except FileNotFoundError:
        return []
    return [json.loads(first)] if first else []
