"""Runs a command's attempts and its check, says what came of them, and replays it when skipped."""

from __future__ import annotations

import os
from contextlib import suppress

from agentmem.exceptions import BadInput, NeedsDecision, StoreError
from agentmem.process import signals
from agentmem.process.child import NOT_FOUND, Child
from agentmem.process.spawning import NOWHERE
from agentmem.process.stdin import NoStdin, our_stdin
from agentmem.process.streams import write_all
from agentmem.redaction import redact_command
from agentmem.steps import scope
from agentmem.steps.command.output import Output, is_captured
from agentmem.steps.job_files import deliver
from agentmem.steps.model import DONE, FAILED, INTERRUPTED, RESULT_CUT
from agentmem.steps.runner import Runner, drive
from agentmem.steps.work import Outcome, Work
from agentmem.values.json import dump_json
from agentmem.values.text import one_line
from agentmem.values.times import parse_duration

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Container, Mapping, Sequence

    from agentmem.results import RunResult
    from agentmem.steps.claim import Claim
    from agentmem.steps.ledger import Ledger
    from agentmem.steps.model import Step
    from agentmem.steps.needs import Observer
    from agentmem.steps.options import RunOptions
    from agentmem.steps.runner import Ending
    from agentmem.steps.work import Attempt
    from agentmem.values import Json, Notify, Record


class Command(Work):
    """With `on_stderr` it is *captured*, as one of many in worker threads.

    It then has no stdin, its stdout is only recorded, its stderr goes to `on_stderr` in whole
    lines, and it gets signals through `pass_on`. `exported` spares each a copy of os.environ.
    """

    kind = "command"

    def __init__(
        self,
        ledger: Ledger,
        argv: Sequence[str],
        options: RunOptions,
        notify: Notify,
        *,
        on_stderr: Callable[[bytes], None] | None = None,
        exported: Mapping[str, str] | None = None,
    ) -> None:
        if isinstance(argv, str):
            raise BadInput("the command is a list of words, such as ['make', 'test']")
        self.words = words = [os.fsdecode(word) for word in argv]
        if not words or not words[0] or any("\0" in word for word in words):
            raise BadInput("give the command after --, as in: agentmem run build -- make")
        check, timeout = options.get("check"), options.get("timeout")
        if check is not None and not check.strip():  # `sh -c ''` would say that all is done
            raise BadInput("--check is empty")
        self.has_check = check is not None
        self.arguments = os.fsencode("\0".join(words))
        self.shown = one_line(redact_command(words), 1000)
        self._ledger, self._notify, self._check = ledger, notify, check
        self._on_stderr, self._exported = on_stderr, exported
        self._is_safe = self.has_check or bool(options.get("idempotent"))  # to repeat if unknown
        self._replays = not options.get("no_replay")
        self._timeout = None if timeout is None else parse_duration(timeout, "--timeout")
        self._unknown_on: Container[int] = ()
        if (codes := options.get("unknown_on")) is not None:
            from agentmem.steps.command.unknown import parse_statuses

            self._unknown_on = parse_statuses(codes)
        local, whole = ledger.store.folder / "local", bool(options.get("stdin"))
        self._stdin = NoStdin() if on_stderr else our_stdin(local, whole=whole)
        self._stdin.prepare()  # now, while no lock is held
        self._child: Child | None = None
        self._output: Output | None = None  # of the last attempt
        self._signal: int | None = None

    def stdin_differs(self, recorded: Json) -> bool:
        return self._stdin.differs(recorded)

    def stdin_at_start(self, salt: str) -> Json:
        return self._stdin.at_start(salt)

    def check(self, key: str) -> Outcome | None:
        assert self._check
        output = Output(self._ledger, None, self._on_stderr)
        child = Child(
            self._check_line(self._check),
            self._environment(key, output),
            stdin=NOWHERE,  # the command's input is not the check's to use up
            stdout=output.stdout,
            stderr=output.stderr,
            timeout=self._timeout,
        )
        status = self._run(child, output)
        effects = self._effects(output)  # delivered with the replay, if the step counts as done
        if child.received or status not in (0, 1):
            raise NeedsDecision(
                f"--check ended with {status}, so it could not tell, and nothing was run",
                "it must exit 0 if the step has happened and 1 if it has not",
            )
        return None if status else Outcome(DONE, **_replay(output), **_stored(effects))

    def perform(self, attempt: Attempt) -> Outcome:
        step = attempt.step
        if not self._stdin.can_be_given:
            return self._not_started(step)
        held = attempt.may_retry and not self._on_stderr and is_captured()
        shown = not (held or self._on_stderr)
        self._output = output = Output(self._ledger, step, self._on_stderr, shown=shown, held=held)
        environment = self._environment(step.key or "", output)
        environment[scope.VARIABLE] = self._ledger.scope.within(step).as_variable()
        child = Child(
            self._command_line(),
            environment,
            stdin=self._stdin.begin(may_retry=attempt.may_retry),
            stdout=output.stdout,
            stderr=output.stderr,
            timeout=self._timeout,
            lease=attempt.lease,
            on_lull=output.save_log,
            on_beat=output.share_log,
        )
        status = self._run(child, output)
        reading = self._stdin.end(lambda: step.called["salt"])
        deliver(effects := self._effects(output), replay=False)

        outcome = self._outcome(child, status, output)
        if outcome.status != FAILED:  # one that is unknown may yet be settled as done
            outcome.fields |= _stored(effects)
        outcome.stdin, outcome.lingers = reading, attempt.lease.lingers
        outcome.final |= bool(child.received or output.trouble or not child.started)
        if attempt.may_retry and status and not (outcome.final or self._stdin.can_be_given):
            outcome.final = True
            self._notify(
                f"{step.name} is not retried, since its stdin cannot be given again; "
                "add --stdin to keep it, or < /dev/null if the command needs none"
            )
        may_repeat = outcome.status == FAILED or (outcome.status == INTERRUPTED and self._is_safe)
        if may_repeat and not outcome.final:
            with suppress(OSError):  # what was held is no part of the result, but worth seeing
                output.release(2)
        return outcome

    def pass_on(self, number: int) -> None:
        """Hand a signal to the command or the check that is running, or is about to."""
        self._signal = number
        if child := self._child:
            child.pass_on(number)

    def record(self, step: Step) -> None:
        if self._output and self._output.log:
            self._output.log.record()

    def close(self) -> None:
        if self._output:
            self._output.release(1)

    def replay_effects(self, step: Step) -> None:
        deliver(self._ledger.payloads.value(step.effects) or {})

    def run(self, claim: Claim, observer: Observer) -> RunResult:
        """Take the step in this thread, from the decision to the replay."""
        try:
            ending = drive(Runner(claim, observer))
        finally:
            self.close()
        return self.result(ending)

    def result(self, ending: Ending) -> RunResult:
        """Replay the step if it did not run, and say how it went."""
        step, outcome = ending.step, ending.outcome
        if not outcome:
            remarks = "".join(f"; {remark}" for remark in ending.remarks)
            self._notify(f"skipped {step.name}: it is done (step {step.number}){remarks}")
            if reading := step.called.get("stdin"):
                self._stdin.skip(reading)
            self.replay_effects(step)
            for piece in self._ledger.payloads.pieces(step.output) if self._replays else ():
                write_all(1, piece)
            return {**step.result(), "exit_code": 0, "skipped": True}
        if outcome.status == INTERRUPTED:
            self._notify(f"{step.name} was interrupted: {outcome.fields['error']}")
        if self._child and self._child.from_keyboard:
            raise KeyboardInterrupt  # a shell stops its script only if we die of it too
        if stdout := self._output and self._output.stdout:
            if stdout.left_open:
                self._notify(f"{step.name} left a background process; its later output is not kept")
            if stdout.trouble and not isinstance(stdout.trouble, BrokenPipeError):
                cause = stdout.trouble.strerror
                raise StoreError(f"cannot write the output of {step.name}: {cause}")
        return {**step.result(), "exit_code": outcome.fields["exit_code"], "skipped": False}

    def _command_line(self) -> Sequence[str]:
        return self.words

    def _check_line(self, check: str) -> Sequence[str]:
        return ["/bin/sh", "-c", check]

    def _effects(self, output: Output) -> Record:
        """What the run that has just ended hands on besides its stdout."""
        return output.job_files.collect()

    def _environment(self, key: str, output: Output) -> dict[str, str]:
        environment = {
            **(os.environ if self._exported is None else self._exported),
            **self._ledger.store.folder.environment(),
            **output.job_files.environment,
            "AGENTMEM_KEY": key,
        }
        if self._ledger.named:
            environment["AGENTMEM_SESSION"] = self._ledger.name
        return environment

    def _run(self, child: Child, output: Output) -> int:
        self._child = child
        if self._signal:
            child.pass_on(self._signal)
        try:
            return child.run_in_worker() if self._on_stderr else child.run()
        finally:
            output.close()

    def _not_started(self, step: Step) -> Outcome:
        cause = "its stdin was used up in comparing it, and was too large to keep"
        self._notify(f"{step.name} did not start: {cause}; start it again")
        outcome = Outcome(FAILED, exit_code=NeedsDecision.exit_code, error=cause)
        outcome.final, self._output = True, None
        return outcome

    def _outcome(self, child: Child, status: int, output: Output) -> Outcome:
        if interruption := self._interruption(child, status, output):
            status = status or 128 + (child.received or 0)
            return Outcome(INTERRUPTED, exit_code=status, error=interruption)
        if not status:
            return Outcome(DONE, exit_code=0, **_replay(output))
        err, out = output.tail(2), output.tail(1)
        outcome = Outcome(FAILED, exit_code=status)
        if _is_nested_refusal(status, err):
            outcome.fields["error"] = "a step nested in it needs a decision"
            outcome.final = True
        else:
            vague = (
                err.strip() or out.strip() or self.shown.encode()
            ) + b"\nexit status %d" % status
            outcome.failure = [err, out, vague]  # test runners report on stdout
            outcome.final = status == NOT_FOUND
        return outcome

    def _interruption(self, child: Child, status: int, output: Output) -> str | None:
        """Why nobody can know whether the command took effect, if that is so."""
        if child.timed_out:
            return f"timed out after {self._timeout:g} s"
        if child.received:
            return f"stopped by {signals.name_of(child.received)}"
        if not status or not child.started:
            return None
        if trouble := output.trouble:
            return f"its output could not be written ({trouble.strerror}); exit status {status}"
        if status in self._unknown_on:
            return f"exit status {status}, which --unknown-on names"
        if _is_nested_refusal(status, output.tail(2)):
            return None
        from agentmem.steps.command.unknown import lost_answer, why_unknown

        words = [*self.words, self.script or self.found_script]
        err, out = (output.tail(stream).decode(errors="replace") for stream in (2, 1))
        # stdout counts only if it has the last word, as when a script sends all its output there.
        ending = out if output.last_stream == 1 else ""
        return why_unknown(words, status, err or ending) or lost_answer(ending)


def _is_nested_refusal(status: int, stderr: bytes) -> bool:
    return status == NeedsDecision.exit_code and b"\nagentmem: " in b"\n" + stderr


def _replay(output: Output) -> Record:
    kept = output.kept()
    return {"cut": RESULT_CUT} if kept is None else {"output": kept, "cut": 0}


def _stored(effects: Record) -> Record:
    return {"effects": dump_json(effects, "what the step hands on")} if effects else {}
