"""How much the store holds."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agentmem.steps.table import Table

if TYPE_CHECKING:
    from agentmem.store.base import Store

_COUNTED = {
    "keys": "state",
    "notes": "notes",
    "errors": "errors",
    "memories": "memories WHERE id > 0",
}


def census(store: Store) -> dict[str, int]:
    table = Table(store)
    counts = {"sessions": table.count_sessions(), "steps": table.count_steps()}
    return counts | {
        name: store.value(f"SELECT count(*) FROM {rows}") for name, rows in _COUNTED.items()
    }
