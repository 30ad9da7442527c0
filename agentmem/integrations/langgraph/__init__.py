"""A LangGraph checkpoint saver that keeps each thread as a session."""

from agentmem.integrations.langgraph.saver import AgentmemSaver

__all__ = ["AgentmemSaver"]
