"""Every error a user can meet, each with its exit code."""

from __future__ import annotations

from agentmem.ways import Way

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


class AgentmemError(Exception):
    """One line that names the cause, then any details as text and any ways on as `Way`s."""

    exit_code = 1

    def __init__(self, message: str, *hints: str | Way) -> None:
        super().__init__(message, *hints)
        self.message = message
        self.hints = hints

    @property
    def ways(self) -> list[Way]:
        return [hint for hint in self.hints if isinstance(hint, Way)]

    def worded(self, word: Callable[[Way], str | None]) -> str:
        """The whole text, with each way on as `word` puts it, or left out if that gives None."""
        width = max((len(way.purpose) for way in self.ways), default=0) + 3
        lines = [self.message]
        for hint in self.hints:
            if isinstance(hint, str):
                lines.append(hint)
            elif text := word(hint):
                lines.append(f"{hint.purpose}:".ljust(width) + text)
        return "\n  ".join(lines)

    def __str__(self) -> str:
        return self.worded(Way.as_call)


class NotFound(AgentmemError, LookupError):
    """There is no such key, step, note, memory or error."""


class BadInput(AgentmemError, ValueError):
    """The request was refused and nothing was written."""

    exit_code = 2


class StoreError(AgentmemError):
    """The store is damaged, full, read-only or from a newer release."""

    exit_code = 74


class Unreachable(StoreError):
    """The database server does not answer."""


class NeedsDecision(AgentmemError):
    """Going on could repeat or skip a side effect, so someone has to decide."""

    exit_code = 75


class Waiting(NeedsDecision):
    """A step is waiting for a person's answer."""


class Declined(AgentmemError):
    """The person whom a step waited for said no."""


class Archived(NeedsDecision):
    """The session's steps have been moved to the archive."""


class Busy(NeedsDecision):
    """Another writer held the store for too long."""
