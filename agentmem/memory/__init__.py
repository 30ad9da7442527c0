"""`Memory`, the public API. Its methods lie in a module for each topic, and load features late."""

from __future__ import annotations

from agentmem.memory.errors import ErrorMethods
from agentmem.memory.functions import FunctionMethods
from agentmem.memory.layers import LayerMethods
from agentmem.memory.logs import LogMethods
from agentmem.memory.recall import RecallMethods
from agentmem.memory.scripts import ScriptMethods
from agentmem.memory.upkeep import UpkeepMethods
from agentmem.project import Project, to_stderr

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from os import PathLike
    from typing import Self

    from agentmem.results.batch import Answer
    from agentmem.values import Json, Notify


class Memory(
    FunctionMethods,
    ScriptMethods,
    LogMethods,
    ErrorMethods,
    RecallMethods,
    LayerMethods,
    UpkeepMethods,
):
    """A project's memory. Each method is the command of the same name, and returns its `--json`.

    One instance may be used from many threads. `notify` gets the messages meant for a person.

        with Memory(session="report") as memory:
            memory.checkpoint("fetch", data={"pages": 12})
    """

    def __init__(
        self,
        dir: str | PathLike[str] | None = None,
        session: str | None = None,
        *,
        notify: Notify = to_stderr,
    ) -> None:
        self._project = Project(dir, session, notify)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Bring the Markdown files up to date, and disconnect. A later call connects again.

        Example:
            memory.close()
        """
        self._project.close()

    @property
    def dir(self) -> str:
        """The absolute path of the memory's folder.

        Example:
            assert memory.dir.endswith(".agentmem")
        """
        return self._project.dir

    @property
    def session(self) -> str:
        """The session's name, which is `default` for the unnamed one.

        Example:
            assert memory.in_session("nightly").session == "nightly"
        """
        return self._project.session

    def in_session(self, session: str) -> Memory:
        """The same memory, over the same connection, in another session.

        Example:
            memory.in_session("release-1.4").checkpoint("build")
        """
        return memory_of(self._project.in_session(session))

    def batch(self, requests: Sequence[Json]) -> list[Answer]:
        """Answer several requests under one commit.

        Example:
            (answer,) = memory.batch([{"command": "set", "key": "phase", "value": "test"}])
            assert answer["ok"]
        """
        from agentmem.batch import answer_all

        return answer_all(self, requests, self._project.ledger, self._project.files)


def memory_of(project: Project) -> Memory:
    """The API over a project that a front end has opened."""
    memory = object.__new__(Memory)
    memory._project = project
    return memory
