"""How much the store holds."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agentmem.store.base import Store

_COUNTED = {
    "sessions": "sessions WHERE archived IS NULL",
    "steps": "steps",
    "keys": "state",
    "notes": "notes",
    "errors": "errors",
    "memories": "memories WHERE id > 0",
}
# The row of `layers` which says that a repair lost whole sessions, whose names nobody knows.
LOST = "lost"


def census(store: Store) -> dict[str, int]:
    return {name: store.value(f"SELECT count(*) FROM {rows}") for name, rows in _COUNTED.items()}


def step_count(store: Store, session_id: int) -> int:
    return int(store.value("SELECT count(*) FROM steps WHERE session = ?", (session_id,)))


def mark_sessions_lost(store: Store) -> None:
    store.execute("INSERT INTO layers VALUES (?, '', 1) ON CONFLICT DO NOTHING", (LOST,))
