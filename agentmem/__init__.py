"""A memory for scripts, CI jobs and agents."""

from agentmem.exceptions import (
    AgentmemError,
    BadInput,
    Declined,
    NeedsDecision,
    NotFound,
    StoreError,
    Waiting,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.memory import Memory
else:

    def __getattr__(name):
        """`Memory` loads late, so that the command line can prepare for that."""
        if name != "Memory":
            raise AttributeError(f"module 'agentmem' has no attribute {name!r}")
        from agentmem.memory import Memory

        return Memory


__all__ = [
    "AgentmemError",
    "BadInput",
    "Declined",
    "Memory",
    "NeedsDecision",
    "NotFound",
    "StoreError",
    "Waiting",
]
__version__ = "0.2.0"
