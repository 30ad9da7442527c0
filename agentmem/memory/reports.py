"""The methods of `Memory` that say where work stands."""

from __future__ import annotations

from agentmem.memory.part import Part
from agentmem.steps import queries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from agentmem.results.steps import SessionResult, StepResult
    from agentmem.values import Record


class ReportMethods(Part):
    def resume(self, *, masked: bool = False) -> Record:
        """Where to go on. With `masked`, data and state come in the form that prompts may get."""
        self._project.files.read("state")
        where = queries.resume(self._project.ledger, masked=masked)
        if stopped := where["failed"] + where["unknown"]:
            self._project.files.read("errors")
            for step in stopped:
                known = self._project.files.errors.known_fix
                step["fix"] = known(step["fingerprint"], self._project.session, step["name"])
        if where["unknown"]:  # STATE.md may still call it running
            self._project.refresh()
        return where | self._project.files.state.summary(masked=masked)

    def show(
        self, name: str | int | None = None, *, prefix: str | None = None, masked: bool = False
    ) -> Any:
        """One step with its data and output, or an iterator over the done steps under `prefix`."""
        return queries.show(self._project.ledger, name, prefix, masked=masked)

    def tree(self) -> list[StepResult]:
        return list(queries.all_steps(self._project.ledger))

    def sessions(self, *, limit: int = 0) -> list[SessionResult]:
        from agentmem.steps.sessions import list_sessions

        return list_sessions(self._project.store, limit)
