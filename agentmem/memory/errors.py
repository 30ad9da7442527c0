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
        """Log an error. A repeat is counted, and comes back with what is known about it.

        The error goes into ERROR_LOG.md, which git sees. `step` is where it came up.

        Example:
            memory.log_error("KeyError: 'region'", fix="export REGION first")
            assert memory.log_error(KeyError("region"))["fix"] == "export REGION first"
        """
        from agentmem.layers.errors import digest_of

        project = self._project
        if step is not None:
            step = project.ledger.scope.full_name(step)
        elif enclosing := project.ledger.scope.enclosing():
            step = enclosing.name
        errors, digest = project.files.errors, digest_of(message)
        text = None if fix is None else errors.checked_fix(fix)
        error = project.files.write(
            lambda: errors.log(digest, project.session, step, text), "errors"
        )
        if text:
            project.share()
        return error

    def errors(
        self,
        query: str | None = None,
        *,
        step: str | None = None,
        session: str | None = None,
        fixed: bool | None = None,
        match: str | bytes | BaseException | None = None,
        limit: int = 0,
    ) -> list[ErrorResult]:
        """Logged errors that hold all words of `query`, the most recent first.

        `match` looks a message up without logging it. If it is new but `similar` to an error that
        has a fix, it is returned with a `count` of 0. Only `match` and `step` fill in `similar`.

        Example:
            memory.log_error("fatal: the tag exists", fix="raise the version")
            (known,) = memory.errors(match="fatal: the tag exists")
            assert known["fix"] == "raise the version"
        """
        from agentmem.layers.errors import digest_of

        project = self._project
        digest = None if match is None else digest_of(match)
        project.files.read("errors")
        project.share()
        step = step and project.ledger.scope.full_name(step)
        return project.files.errors.search(
            text=query, step=step, session=session, fixed=fixed, match=digest, limit=limit
        )

    def fix(self, name: str, text: str) -> ErrorResult:
        """Record what fixed an error, named by its fingerprint, the start of that, or `last`.

        An error that `run` or `step` captured enters ERROR_LOG.md now, with the lines of its cause.

        Example:
            memory.log_error("ConnectionRefusedError: localhost:5432")
            assert memory.fix("last", "start the database")["fix"] == "start the database"
        """
        files = self._project.files
        files.read("errors")
        error, text = files.errors.lookup.named(name), files.errors.checked_fix(text)
        result = files.write(lambda: files.errors.fix(error, text), "errors")
        self._project.share()
        return result
