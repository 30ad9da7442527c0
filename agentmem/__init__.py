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
from agentmem.memory import Memory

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
__version__ = "0.1.0"
