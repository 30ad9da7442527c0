"""Picks out the items of a list that are plainly done, a page at a time.

It is only a short cut: an item passes if its record is exactly what would be recorded now, and
nothing has happened that could make it stale. Every other item goes through the rules.
"""

from __future__ import annotations

import json
import os
import time
from functools import lru_cache

from agentmem.steps import rules
from agentmem.steps.staleness import changed_fans

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from agentmem.steps.claim import Claim
    from agentmem.steps.lists.items import Template
    from agentmem.values import Record


class FinishedItems:
    def __init__(self, template: Template, sample: Claim) -> None:
        """`sample` is the prepared claim of any one item."""
        self._template, self._sample, self._ledger = template, sample, sample.ledger
        options = sample.options
        self._applies = not (
            template.has_own_files
            or sample.after is not None
            or sample.fields.get("input")
            or options.get("again")
            or self._ledger.job_began
            or self._ledger.scope.enclosing()
        )
        self._replays = not options.get("no_replay")
        self._expected = lru_cache(64)(self._call_without_arguments)

    def outputs(self, items: Sequence[str], names: Sequence[str]) -> list[bytes | None]:
        """For each item, its packed output if it is plainly done, and else None."""
        if not self._applies or not (session := self._ledger.session()).id:
            return [None] * len(items)
        rows = {
            row[0]: row
            for row in self._ledger.table.plainly_done(
                session.id, names, self._other_fans(session.id)
            )
        }
        now, named, request = time.time(), self._ledger.named, self._sample.request
        outputs: list[bytes | None] = [None] * len(items)
        for at, name in enumerate(names):
            if name not in rows:
                continue
            _, call, output, ended, conversation = rows[name]
            if not named and (conversation or rules.is_old(ended, now)):
                continue
            called = json.loads(call)
            recorded_hash, _ = called.pop("hash", None), called.pop("command", None)
            if recorded_hash and called == self._expected(salt := called["salt"]):
                arguments = os.fsencode("\0".join(self._template.command(items[at])))
                if recorded_hash == request.hash_arguments(arguments, salt):
                    outputs[at] = (self._replays and output) or b""
        return outputs

    def _other_fans(self, session: int) -> list[tuple[str, int, int]]:
        return [
            (prefix, min(s.first_done or 0 for s in steps), max(s.changed or 0 for s in steps))
            for prefix, steps in changed_fans(self._ledger.table, session, None).items()
            if steps and not self._sample.name.startswith(prefix)
        ]

    def _call_without_arguments(self, salt: str) -> Record:
        call = self._sample.request.described(salt)
        return {part: value for part, value in call.items() if part not in ("hash", "command")}
