"""Progress through long upkeep."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.values import Progress


class RowProgress:
    """Counts rows, and tells a `progress` callback once there are enough of them to wait for."""

    def __init__(self, progress: Progress | None, total: int) -> None:
        self._progress, self._total, self._done = progress, total, 0

    def advance(self, rows: int = 1) -> None:
        before, self._done = self._done, self._done + rows
        if self._progress and before // 1000 != self._done // 1000:
            self._progress(min(self._done, self._total), self._total)
