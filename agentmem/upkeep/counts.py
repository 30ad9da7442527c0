"""How much the store holds."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agentmem.errors.table import ErrorTable
from agentmem.recall.memories import Memories
from agentmem.steps.table import Table

if TYPE_CHECKING:
    from agentmem.layers.files import Files
    from agentmem.results import Counts
    from agentmem.store.base import Store


def count_all(store: Store, files: Files) -> Counts:
    table = Table(store)
    return {
        "sessions": table.count_sessions(),
        "steps": table.count_steps(),
        "keys": files.state.count(),
        "notes": files.notes.count(),
        "errors": ErrorTable(store).count(),
        "memories": Memories(store).count(),
    }
