"""Failures that `run`, `step` or a hook caught, and what is known about getting past them."""

from __future__ import annotations

import os
import time

from agentmem.errors.table import PRIVATE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import TypedDict

    from agentmem.errors.table import ErrorTable
    from agentmem.layers.files import Files
    from agentmem.results import Advice, ErrorResult

    class Context(TypedDict, total=False):
        """What only the caller knows about an attempt."""

        # The command's words, or a shell line as one word, or a function's name and arguments.
        command: Sequence[str]
        # When it began, in Unix seconds. Files that changed later are its own work.
        started: float
        # Whether it was an automatic retry, before which nobody changed anything.
        is_retry: bool


_USUAL_DURATION = 2  # seconds, for an attempt whose start is not known
_STEPS_NAMED = 20


class Failures:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._errors = files.errors

    def captured(
        self, texts: Sequence[str | bytes], session: str, step: str | None, context: Context
    ) -> ErrorResult:
        """Log the first of `texts` that names a failure, or else the last. Git never sees it."""
        from agentmem.errors.digest import most_telling
        from agentmem.errors.hints import with_attempt

        errors, digest = self._errors, most_telling(texts)

        def count() -> ErrorResult:
            with errors.write():
                error = errors.count(digest, session, step, PRIVATE)
                command = context.get("command", ())
                attempts = with_attempt(error.attempts, _place(session, step), command)
                errors.table.update(error, attempts=attempts)
                return errors.lookup.result(error, digest)

        self._files.read("errors")
        return self._files.write(count)

    def passed(self, fingerprint: str, session: str, step: str | None, context: Context) -> None:
        """Learn from the success of a step whose last attempt failed with this error."""
        from agentmem.errors.hints import RETRIED, hint, take_attempt
        from agentmem.store.folder import checkout_root

        table, place = self._errors.table, _place(session, step)
        error = table.get(fingerprint)
        if not (failed := take_attempt(error.attempts, place)[0] if error else None):
            return
        here, memory = failed["folder"], table.store.folder.path
        above = os.path.dirname(memory)
        root = checkout_root(here) or (above if f"{here}/".startswith(f"{above}/") else here)
        started = context.get("started") or time.time() - _USUAL_DURATION
        command = context.get("command", ())
        learnt = (
            RETRIED if context.get("is_retry") else hint(failed, command, started, root, memory)
        )
        with self._errors.write():
            if error := table.get(fingerprint):
                table.update(error, hint=learnt, attempts=take_attempt(error.attempts, place)[1])

    def known(self, texts: Sequence[str | bytes]) -> ErrorResult | None:
        """The logged error that `captured` would count, if it has a fix. It logs nothing."""
        from agentmem.errors.digest import most_telling

        self._files.read("errors")
        digest = most_telling(texts)
        error = self._errors.lookup.same_as(digest)
        errors = [error] if error else self._errors.lookup.shared_copy(digest.fingerprint)
        results = [self._errors.lookup.result(each, with_similar=False) for each in errors]
        return next((result for result in results if result["fix"]), None)

    def advice(self, fingerprint: str | None, session: str, step: str) -> Advice:
        """For a step's error: its own, or else the last one that was logged under its name."""
        self._files.read("errors")
        table = self._errors.table
        fingerprint = fingerprint or table.last_in_step(session, step)
        if not (error := table.get(fingerprint) if fingerprint else None):
            return {"fix": None, "similar": None, "hint": None}
        result = self._errors.lookup.result(error)
        return {"fix": result["fix"], "similar": result["similar"], "hint": result["hint"]}

    def fixed_mentioning(self, words: Sequence[str], limit: int) -> list[tuple[ErrorResult, str]]:
        """Fixed errors whose title, fix or step holds one of these lower-case words.

        Each comes with the names of its steps. `limit` holds for each of the three places.
        """
        lookup = self._errors.lookup

        def search(table: ErrorTable) -> list[tuple[ErrorResult, str]]:
            found = []
            for error in table.several(table.fixed_mentioning(words, limit)):
                steps = [step for _, step, _ in table.places(error.fingerprint, _STEPS_NAMED)]
                found.append((lookup.result(error), " ".join(filter(None, steps))))
            return found

        both = lookup.shared(search) + search(lookup.table)
        return list({each[0]["fingerprint"]: each for each in both}.values())


def _place(session: str, step: str | None) -> str:
    return f"{session}\n{step or ''}"
