"""What a runner's plan can ask of its driver, and what it tells the rest of the program."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator, Sequence
    from typing import Any, TypeAlias, TypeVar

    from agentmem.steps.model import Step
    from agentmem.steps.work import Work
    from agentmem.values import Record

    T = TypeVar("T")
    Plan: TypeAlias = Generator[tuple[str, Any], Any, T]

# A plan yields one of these, and with it a function to call unless it says otherwise.
WRITE = "write"  # in a write of the step's name; the answer is due once that is durable
BLOCK = "block"  # it may block, on files or the store
CALL = "call"  # the user's work or check, which may give an awaitable
PAUSE = "pause"  # with the seconds
CHANGED = "changed"  # with None: the observer is to hear that steps have changed


class Observer:
    def notify(self, message: str) -> None:
        raise NotImplementedError

    def changed(self) -> None:
        raise NotImplementedError

    def failed(self, step: Step, work: Work, texts: Sequence[str | bytes]) -> Record:
        """Log the failure. Returns the step's `error` and `fingerprint`."""
        raise NotImplementedError

    def passed(self, step: Step, work: Work, fingerprint: str, is_retry: bool) -> None:
        """A step that had failed with this error is now done."""
        raise NotImplementedError
