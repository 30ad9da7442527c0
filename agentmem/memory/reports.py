"""The methods of `Memory` that say where work stands."""

from __future__ import annotations

from agentmem.memory.part import Part
from agentmem.steps import queries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import overload

    from agentmem.results.reports import ResumeResult, SessionHealth
    from agentmem.results.steps import ShownStep, StepResult


class ReportMethods(Part):
    def resume(self, *, masked: bool = False) -> ResumeResult:
        """Where to go on: the step completed last, those that are not done, and the state.

        With `masked`, data and state come without secrets, in the form that a prompt may get.

        Example:
            memory.checkpoint("fetch", data={"page": 7})
            assert memory.resume()["last"]["data"] == {"page": 7}
        """
        from agentmem.tree.resuming import resume

        return resume(self._project, masked=masked)

    if TYPE_CHECKING:

        @overload
        def show(self, name: str | int, *, masked: bool = False) -> ShownStep: ...
        @overload
        def show(self, *, prefix: str, masked: bool = False) -> Iterator[ShownStep]: ...
        @overload
        def show(
            self, name: str | int | None = None, *, prefix: str | None = None, masked: bool = False
        ) -> ShownStep | Iterator[ShownStep]: ...

    def show(
        self, name: str | int | None = None, *, prefix: str | None = None, masked: bool = False
    ) -> ShownStep | Iterator[ShownStep]:
        """One step with its data and output, or an iterator over the done steps under `prefix`.

        Example:
            memory.checkpoint("score/a", data=0.9)
            assert memory.show("score/a")["data"] == 0.9
            assert [step["name"] for step in memory.show(prefix="score/")] == ["score/a"]
        """
        return queries.show(self._project.ledger, name, prefix, masked=masked)

    def tree(self) -> list[StepResult]:
        """Every attempt in the session, by number and without its data or output.

        Example:
            memory.checkpoint("fetch")
            memory.checkpoint("build")
            assert [step["parent"] for step in memory.tree()] == [None, 1]
        """
        return list(queries.all_steps(self._project.ledger))

    def sessions(self, *, limit: int = 0, problems: bool = False) -> list[SessionHealth]:
        """The sessions with their health, the most recently used first.

        With `problems`, only those that have a failed or unknown step, or whose job has stopped.

        Example:
            memory.in_session("nightly").checkpoint("load", status="failed")
            assert [each["name"] for each in memory.sessions(problems=True)] == ["nightly"]
        """
        from agentmem.tree.health import sessions

        return sessions(self._project.store, limit, problems=problems)
