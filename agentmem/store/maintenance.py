"""The upkeep that each database does its own way. No call comes inside a transaction."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Callable


class Maintenance:
    location: str  # for people, so without a password
    comfortable_size: int | None = None  # in bytes; beyond it, doctor suggests compacting

    def size(self) -> int:
        """The bytes that this project's tables take on the disk."""
        raise NotImplementedError

    def reclaim(self) -> None:
        """Give back the space of deleted rows, without keeping writers out for long."""
        raise NotImplementedError

    def copy_to(self, path: str) -> None:
        """Write the whole database as one new file. Only SQLite can."""
        raise NotImplementedError

    def problems(self) -> list[str]:
        """What the database's own integrity check finds. A server answers for itself."""
        return []

    def salvage(self, repair_rows: Callable[[set[str]], None]) -> str | None:
        """Replace a damaged database by what can be read of it, and say where it is kept.

        Before anyone else sees the new one, `repair_rows` is called with the tables that may have
        lost rows, and works on it through the store. A server's is repaired where it is.
        """
        repair_rows(set())
        return None


def let_others_write() -> None:
    """Between two batches. A lock that is taken again at once may never reach those who wait."""
    time.sleep(0.005)
