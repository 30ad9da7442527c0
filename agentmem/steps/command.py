"""A command line as the work of a step."""

from __future__ import annotations

import os
import signal

from agentmem.exceptions import BadInput, NeedsDecision, StoreError
from agentmem.process.child import Child
from agentmem.process.streams import Recording, write_all
from agentmem.redaction import redact_command
from agentmem.steps import scope
from agentmem.steps.job_files import JobFiles, deliver
from agentmem.steps.model import DONE, FAILED, INTERRUPTED
from agentmem.steps.work import Outcome, Work
from agentmem.values.json import dump_json
from agentmem.values.text import one_line
from agentmem.values.times import parse_duration

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from agentmem.results.steps import RunResult
    from agentmem.steps.ledger import Ledger
    from agentmem.steps.options import RunOptions
    from agentmem.steps.runner import Ending
    from agentmem.steps.work import Attempt
    from agentmem.values import Notify, Record


class Command(Work):
    kind = "command"

    def __init__(
        self,
        ledger: Ledger,
        argv: Sequence[str],
        options: RunOptions,
        notify: Notify,
    ) -> None:
        check, timeout = options.get("check"), options.get("timeout")
        self._replays = not options.get("no_replay")
        if isinstance(argv, str):
            raise BadInput("the command is a list of words, such as ['make', 'test']")
        self._argv = [os.fsdecode(word) for word in argv]
        if not self._argv or not self._argv[0] or any("\0" in word for word in self._argv):
            raise BadInput("give the command after --, as in: agentmem run build -- make")
        if check is not None and not check.strip():  # `sh -c ''` would say that all is done
            raise BadInput("--check is empty")
        self._ledger, self._check, self._notify = ledger, check, notify
        self._timeout = None if timeout is None else parse_duration(timeout, "--timeout")
        self._child: Child | None = None
        self._stdin_start = _seek_stdin(0, os.SEEK_CUR)
        self.words = self._argv
        self.has_check = check is not None
        self.arguments = os.fsencode("\0".join(self._argv))
        self.shown = one_line(redact_command(self._argv), 1000)

    def check(self, key: str) -> Outcome | None:
        assert self._check
        recording = Recording(self._ledger.store.folder / "local")
        argv = ["/bin/sh", "-c", self._check]
        job_files = JobFiles()
        environment = self._environment() | job_files.environment
        child = Child(argv, environment, recording, timeout=self._timeout, is_check=True)
        status = child.run()
        effects = job_files.collect()  # delivered with the replay, if the step counts as done
        if child.received or status not in (0, 1):
            raise NeedsDecision(
                f"--check ended with {status}, so it could not tell, and nothing was run",
                "it must exit 0 if the step has happened and 1 if it has not",
            )
        return None if status else Outcome(DONE, **_kept(recording, effects))

    def perform(self, attempt: Attempt) -> Outcome:
        step, lease = attempt.step, attempt.lease
        if self._child and self._stdin_start is not None:  # a retry reads the same input
            _seek_stdin(self._stdin_start, os.SEEK_SET)
        job_files = JobFiles()
        environment = self._environment() | job_files.environment
        environment[scope.VARIABLE] = self._ledger.scope.within(step).as_variable()
        environment["AGENTMEM_KEY"] = step.key or ""
        recording = Recording(self._ledger.store.folder / "local")
        self._child = child = Child(
            self._argv, environment, recording, timeout=self._timeout, inherit=lease.bequeath()
        )
        status = child.run()
        deliver(effects := job_files.collect())

        if interruption := self._interruption(child, status):
            status = status or 128 + (child.received or 0)
            outcome = Outcome(INTERRUPTED, exit_code=status, error=interruption)
            outcome.lingers = True
            outcome.fields |= _for_the_job(effects)  # it may yet be settled as done
        elif status:
            outcome = Outcome(FAILED, exit_code=status)
            err, out = (pump.tail.decode(errors="replace") for pump in (child.stderr, child.stdout))
            vague = f"{err.strip() or out.strip() or self.shown}\nexit status {status}"
            outcome.failure = [err, out, vague]  # test runners report on stdout
        else:
            outcome = Outcome(DONE, exit_code=0, **_kept(recording, effects))
        outcome.final = bool(child.received or child.stdout.trouble)
        return outcome

    def result(self, ending: Ending) -> RunResult:
        """Replay the step if it did not run, and say how it went."""
        step, outcome, replay = ending.step, ending.outcome, self._replays
        if not outcome:
            remarks = "".join(f"; {remark}" for remark in ending.remarks)
            self._notify(f"skipped {step.name}: it is done (step {step.number}){remarks}")
            deliver(self._ledger.payloads.value(step.effects) or {})
            for piece in self._ledger.payloads.pieces(step.output) if replay else ():
                write_all(1, piece)
            return {**step.result(), "exit_code": 0, "skipped": True}
        assert self._child
        if outcome.status == INTERRUPTED:
            self._notify(f"{step.name} was interrupted: {outcome.fields['error']}")
        if self._child.stdout.left_open:
            self._notify(f"{step.name} left a background process, whose later output is not kept")
        if self._child.from_keyboard:
            raise KeyboardInterrupt  # a shell stops its script only if we die of it too
        trouble = self._child.stdout.trouble
        if trouble and not isinstance(trouble, BrokenPipeError):
            raise StoreError(f"cannot write the output of {step.name}: {trouble.strerror}")
        return {**step.result(), "exit_code": outcome.fields["exit_code"], "skipped": False}

    def _environment(self) -> dict[str, str]:
        environment = dict(os.environ) | self._ledger.store.folder.environment()
        if self._ledger.named:
            environment["AGENTMEM_SESSION"] = self._ledger.name
        return environment

    def _interruption(self, child: Child, status: int) -> str | None:
        if child.timed_out:
            return f"timed out after {self._timeout:g} s"
        if child.received:
            return f"stopped by {signal.Signals(child.received).name}"
        if status == 124:
            return "exit status 124, a timeout"
        if 129 <= status <= 159:
            return f"ended by {signal.Signals(status - 128).name} (exit status {status})"
        return None


def _kept(recording: Recording, effects: dict[str, str]) -> Record:
    """What a replay needs."""
    fields: Record = {"output": recording.content(), "cut": 0} if recording.whole else {"cut": 1}
    return fields | _for_the_job(effects)


def _for_the_job(effects: dict[str, str]) -> Record:
    return {"effects": dump_json(effects, "what the step wrote for its job")} if effects else {}


def _seek_stdin(offset: int, whence: int) -> int | None:
    try:
        return os.lseek(0, offset, whence)
    except OSError:  # a pipe or a terminal
        return None
