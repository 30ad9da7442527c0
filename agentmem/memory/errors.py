"""The methods of `Memory` that log errors and their fixes."""

from __future__ import annotations

from agentmem.memory.part import Part

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.results.errors import ErrorResult


class ErrorMethods(Part):
    def log_error(
        self,
        message: str | bytes | BaseException,
        *,
        step: str | None = None,
        fix: str | None = None,
    ) -> ErrorResult:
        scope = self._project.ledger.scope
        enclosing = scope.enclosing()
        step = scope.full_name(step) if step is not None else enclosing.name if enclosing else None
        change = self._project.files.errors.prepare(message, self._project.session, step, fix)
        return self._project.files.write(change, "errors")

    def errors(
        self,
        query: str | None = None,
        *,
        step: str | None = None,
        session: str | None = None,
        fixed: bool | None = None,
        match: str | None = None,
        limit: int = 0,
    ) -> list[ErrorResult]:
        """Logged errors, the most recent first. `match` looks a message up without logging it."""
        self._project.files.read("errors")
        step = step and self._project.ledger.scope.full_name(step)
        return self._project.files.errors.search(
            text=query, step=step, session=session, fixed=fixed, match=match, limit=limit
        )

    def fix(self, name: str, text: str) -> ErrorResult:
        """Record what fixed an error, named by its fingerprint, the start of that, or `last`."""
        self._project.files.read("errors")
        fingerprint = self._project.files.errors.get(name)["fingerprint"]
        return self._project.files.write(
            lambda: self._project.files.errors.fix(fingerprint, text), "errors"
        )
