"""What has become of a list's items: their output in the list's order, and their failures."""

from __future__ import annotations

from contextlib import suppress

from agentmem.exceptions import AgentmemError, NeedsDecision
from agentmem.process.streams import write_all
from agentmem.steps.model import DONE, FAILED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.results import EachResult, FailureGroup
    from agentmem.steps.payloads import Payloads
    from agentmem.steps.runner import Ending

_NAMED = 5
_GROUPS = 100  # further errors are only counted
_GATHERED = 2**16


class Display:
    """Where a fan-out's output and progress go."""

    def output(self, content: bytes) -> None:
        write_all(1, content)

    def error_output(self, lines: bytes) -> None:
        """Any worker may call this."""
        with suppress(OSError):  # nobody listens, which is no reason to stop work
            write_all(2, lines)

    def progress(self, tally: Tally) -> None:
        pass


class Tally:
    def __init__(self, payloads: Payloads, display: Display) -> None:
        self.ran = self.skipped = self.failed = self.undecided = 0
        self.done_elsewhere = 0  # of the undecided: those that `settle` has nothing to say about
        self.listed = 0  # how many items have been taken from the list
        self.total: int | None = None
        self.first_refusal: AgentmemError | None = None
        self._payloads, self._display = payloads, display
        self._outputs: dict[int, bytes | None] = {}  # packed, by position in the list
        self._shown = 0
        self._groups: dict[tuple[str, str], FailureGroup] = {}

    @property
    def waiting(self) -> int:
        """How many items have been taken whose output is not out yet."""
        return self.listed - self._shown

    def take(self) -> int:
        """The next item's position."""
        self.listed += 1
        return self.listed - 1

    def skip(self, output: bytes | None, position: int | None = None) -> None:
        self.skipped += 1
        self._outputs[self.take() if position is None else position] = output

    def attempted(self, position: int, ending: Ending) -> None:
        step = ending.step
        self._outputs[position] = step.output if step.status == DONE else None
        if step.status == DONE:
            self.ran += 1
            return
        if step.status == FAILED and step.exit_code != NeedsDecision.exit_code:
            self.failed += 1
        else:
            self.undecided += 1
        error = step.error or f"exit status {step.exit_code}"
        self._group(step.name, step.status, error, step.fingerprint)

    def refused(self, position: int, name: str, refusal: AgentmemError, cause: str) -> None:
        self._outputs[position] = None
        if isinstance(refusal, NeedsDecision):
            self.undecided += 1
            self.first_refusal = self.first_refusal or refusal
            self._group(name, "refused", cause, None)
        else:
            self.failed += 1
            self._group(name, FAILED, refusal.message.replace(name.rpartition("/")[2], "{}"), None)

    def show(self, *, to_the_end: bool = False) -> None:
        """Pass on the output that no earlier item holds up."""
        gathered = bytearray()
        while self._shown in self._outputs or (to_the_end and self._outputs):
            for piece in self._payloads.pieces(self._outputs.pop(self._shown, None)):
                gathered += piece
                if len(gathered) > _GATHERED:
                    self._display.output(bytes(gathered))
                    gathered.clear()
            self._shown += 1
        if gathered:
            self._display.output(bytes(gathered))
        self._display.progress(self)

    def result(self, *, stopped: bool) -> EachResult:
        exit_code = 1 if self.failed or stopped else 0
        return {
            "ran": self.ran,
            "skipped": self.skipped,
            "failed": self.failed,
            "undecided": self.undecided,
            "stopped": stopped,
            "failures": sorted(self._groups.values(), key=lambda group: -group["count"]),
            "exit_code": NeedsDecision.exit_code if self.undecided else exit_code,
        }

    def _group(self, name: str, status: str, error: str, fingerprint: str | None) -> None:
        key = (status, fingerprint or error)
        if key not in self._groups and len(self._groups) >= _GROUPS:
            key, error, fingerprint = (status, ""), "other errors", None
        group = self._groups.setdefault(
            key,
            {"status": status, "error": error, "fingerprint": fingerprint, "count": 0, "names": []},
        )
        group["count"] += 1
        if len(group["names"]) < _NAMED:
            group["names"].append(name)
