"""Which memories and notes a recall may return."""

from __future__ import annotations

from agentmem.exceptions import BadInput
from agentmem.recall.labels import Labels

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from agentmem.recall.dates import When

NOTE = "note"  # the kind that a note is recalled as


class Filter:
    def __init__(
        self,
        kind: str | None = None,
        tag: str | Iterable[str] | None = None,
        source: str | None = None,
        since: When | None = None,
        until: When | None = None,
    ) -> None:
        labels = Labels(kind=kind, source=source, tag=tag)
        self.kind, self.source, self.tags = labels.kind, labels.source, labels.tags
        self.since: float | None = None
        self.until: float | None = None
        if since is not None or until is not None:
            from agentmem.recall.dates import period

            self.since = None if since is None else period(since, "--since")[0]
            self.until = None if until is None else period(until, "--until")[1]
        if self.since is not None and self.until is not None and self.since > self.until:
            raise BadInput(f"--since {since} is later than --until {until}")

    def allows_note(self, written: float) -> bool:
        return (
            self.kind in (None, NOTE)
            and self.source is None
            and not self.tags
            and (self.since is None or written >= self.since)
            and (self.until is None or written <= self.until)
        )
