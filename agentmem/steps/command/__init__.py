"""A command line as the work of a step."""

from agentmem.steps.command.work import Command

__all__ = ["Command"]
