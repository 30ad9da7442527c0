"""`job`: gives each run of a script its session, and resumes the run that is unfinished."""

from __future__ import annotations

import json
import os
import time
from _blake2 import blake2b

from agentmem.exceptions import BadInput, NeedsDecision, StoreError
from agentmem.process.child import Child
from agentmem.redaction import redact_command
from agentmem.steps import rules
from agentmem.steps.checkout import checkout_of
from agentmem.steps.ledger import Ledger
from agentmem.steps.model import FAILED, UNKNOWN, Session
from agentmem.steps.scope import JOB_VARIABLE, ci_session, running_job
from agentmem.steps.sessions import dated_name, refuse_if_unsettled
from agentmem.store.base import ALIVE
from agentmem.values.checks import check_name
from agentmem.values.text import counted, one_line
from agentmem.values.times import parse_duration, timestamp
from agentmem.ways import Way

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from agentmem.results import JobResult
    from agentmem.store.leases import Lease
    from agentmem.values import Record

_LONGEST_NAME = 200
_MOST_CALLS = 1000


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
        if (
            (outer := running_job())
            and (run := self._table.session(outer[0]))
            and run.job == self._name
        ):
            # A script that is a job by its first line has been started by that same job.
            return {
                **run.result(),
                "exit_code": Child(self._words, os.environ).run(),
                "resumed": False,
            }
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
            # A script that traps a signal and exits 0 has not done its work.
            status = child.run() or (128 + child.received if child.received else 0)
            session, refusal = self._end(
                ledger, session, status, _heard(refusals), stopped=bool(child.received)
            )
        finally:
            self._store.leases.release(lease)
        on_change(session.name)
        if child.from_keyboard:
            raise KeyboardInterrupt  # a shell stops its script only if we die of it too
        if refusal and not child.received:
            raise refusal
        if status:
            self._notify(f"{session.name} ended with {status}; the next start goes on from there")
        elif failed := self._table.count_with_status([FAILED], session=session.id):
            self._notify(f"{session.name} is finished, although {counted(failed, 'step')} failed")
        return {**session.result(), "exit_code": status, "resumed": resumed}

    def _session(self) -> tuple[Session, bool]:
        """The session to work in, and whether it holds earlier work."""
        outer = running_job()
        in_ci = outer is None and ci_session() is not None
        if outer or in_ci:
            last: Session | None = self._inside(outer[0]) if outer else self._shared_in_ci()
        else:
            last = next(iter(self._table.runs_of_job(self._name, 1)), None)
        if last and last.lease and self._store.leases.state(last.lease) == ALIVE:
            since = timestamp(last.created)
            raise NeedsDecision(
                f"job {self._name!r} is still running, as {last.name}, begun {since}"
            )
        if last and (outer or in_ci) and not self._fresh:
            if last.job and not self._resume:
                self._refuse_other_arguments(last)
            return last, last.last_number > 0
        if last and not (outer or in_ci) and self._is_unfinished(last):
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

    def _inside(self, outer: str) -> Session:
        """A job that another one calls belongs to that run, which may resume after it passed."""
        stem = f"{self._name}-in-{outer}"
        called = self._table.session(outer)
        started = json.loads(called.job_call or "{}").get("started", 0) if called else 0
        for count in range(1, _MOST_CALLS):
            name = stem if count == 1 else f"{stem}-call-{count}"
            session = Ledger(self._store, name).own_session()
            # One that this start of the outer job has been through was another call.
            if (
                not session.id
                or session.updated < started
                or not self._has_other_arguments(session)
            ):
                return session
        raise BadInput(f"one run of a job can call another at most {_MOST_CALLS:,} times")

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

    def _has_other_arguments(self, run: Session) -> bool:
        then = json.loads(run.job_call or "{}")
        return bool(then) and self._call(then["salt"])["hash"] != then["hash"]

    def _refuse_other_arguments(self, run: Session) -> None:
        if self._has_other_arguments(run):
            was, now = json.loads(run.job_call or "{}")["command"], self._call("")["command"]
            raise self._refusal(run, "with other arguments", f"was:  {was}", f"now:  {now}")

    def _refusal(self, run: Session, how: str, *details: str) -> NeedsDecision:
        from shlex import split

        words = split(redact_command(self._words))
        return NeedsDecision(
            f"job {self._name!r} has an unfinished run {how}",
            *details,
            Way("see it", "tree", session=run.name),
            Way("go on with it", "job", self._name, resume=True, command=words),
            Way("start a new run", "job", self._name, fresh=True, command=words),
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
            "job_call": json.dumps({**self._call(os.urandom(8).hex()), "started": time.time()}),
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
        ours = {
            "AGENTMEM_SESSION": session.name,
            JOB_VARIABLE: json.dumps([session.name, float(session.created), refusals]),
        }
        return Child(
            self._words, {**os.environ, **self._store.folder.environment(), **ours}, lease=lease
        )

    def _end(
        self, ledger: Ledger, started: Session, status: int, heard: list[str], *, stopped: bool
    ) -> tuple[Session, NeedsDecision | None]:
        with ledger.write():
            session, refusal = ledger.own_session(), None
            if session.created != started.created:
                raise StoreError(
                    f"{started.name} is gone from the store, which was replaced meanwhile"
                )
            unfinished = f"{session.name} is unfinished"
            try:
                if heard:  # it has been printed, with its ways on
                    see_it = Way("see it", "tree", session=session.name)
                    refusal = NeedsDecision(f"{unfinished}: {heard[0]}", see_it)
                else:
                    refuse_if_unsettled(ledger, session)
            except NeedsDecision as unsettled:
                refusal = NeedsDecision(f"{unfinished}: {unsettled.message}", *unsettled.hints)
            exit_code = NeedsDecision.exit_code if refusal and not stopped else status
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
