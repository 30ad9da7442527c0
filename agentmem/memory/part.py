"""What each group of `Memory`'s methods works on."""

import sys

from agentmem.project import Project


class Part:
    _project: Project

    def _project_of(self, name: object) -> Project:
        """In a LangGraph node a step belongs to that thread, unless its name begins with `/`."""
        if "langgraph" in sys.modules and not str(name).startswith("/"):
            from agentmem.steps.functions.graph_threads import session_in_node

            if session := session_in_node(self._project.ledger):
                return self._project.in_session(session)
        return self._project
