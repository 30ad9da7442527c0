"""Format 2, with a module for each group of tables."""

from __future__ import annotations

from agentmem.store.migrations.format2 import errors, layers, logs, memories, steps

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.store.migrations.database import Database


def upgrade(database: Database) -> None:
    for tables in (steps, logs, layers, errors, memories):
        tables.upgrade(database)
