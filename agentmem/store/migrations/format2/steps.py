"""Format 2 of sessions and steps."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.store.migrations.database import Database


def upgrade(database: Database) -> None:
    pass
