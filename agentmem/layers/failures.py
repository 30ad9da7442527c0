"""Failures that `run`, `step` or a hook caught, and what is known about getting past them."""

from __future__ import annotations

from agentmem.errors.table import ErrorTable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import TypedDict

    from agentmem.layers.files import Files
    from agentmem.results.errors import Advice, ErrorResult

    class Context(TypedDict, total=False):
        """What only the caller knows about an attempt."""

        # The command's words, or a shell line as one word, or a function's name and arguments.
        command: Sequence[str]


class Failures:
    def __init__(self, files: Files) -> None:
        self._files = files

    def captured(
        self, texts: Sequence[str | bytes], session: str, step: str | None, context: Context
    ) -> ErrorResult:
        """Log the first of `texts` that names a failure, or else the last. Git never sees it."""
        from agentmem.errors.excerpt import most_telling
        from agentmem.values.text import decode

        decoded = [decode(t, "replace") if isinstance(t, bytes) else t for t in texts]
        change = self._files.errors.prepare(most_telling(decoded), session, step, None)
        return self._files.write(change, "errors")

    def passed(self, fingerprint: str, session: str, step: str | None, context: Context) -> None:
        """Learn from the success of a step whose last attempt failed with this error."""

    def known(self, texts: Sequence[str | bytes]) -> ErrorResult | None:
        """The logged error that `captured` would count, if it has a fix. It stores nothing."""
        from agentmem.errors.excerpt import most_telling
        from agentmem.values.text import decode

        message = most_telling([decode(t, "replace") if isinstance(t, bytes) else t for t in texts])
        self._files.read("errors")
        found = self._files.errors.search(match=message, fixed=True) if message.strip() else []
        return found[0] if found else None

    def advice(self, fingerprint: str | None, session: str, step: str) -> Advice:
        """For a step's error: its own, or else the last one that was logged under its name."""
        self._files.read("errors")
        fix = self._files.errors.known_fix(fingerprint, session, step)
        return {"fix": fix, "similar": None, "hint": None}

    def fixed_mentioning(self, words: Sequence[str], limit: int) -> list[tuple[ErrorResult, str]]:
        """Fixed errors whose title, fix or step holds one of these lower-case words.

        Each comes with the names of its steps. `limit` holds for each of the three places.
        """
        errors = self._files.errors
        table = ErrorTable(errors.store)
        return [
            (errors.get(fingerprint), " ".join(table.steps_of(fingerprint)))
            for fingerprint in table.fixed_mentioning(words, limit)
        ]
