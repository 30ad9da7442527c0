"""What each group of `Memory`'s methods works on."""

from agentmem.project import Project


class Part:
    _project: Project
