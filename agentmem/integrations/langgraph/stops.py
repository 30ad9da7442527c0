"""Where a thread has stopped: a node that waits for a person, or one that raised.

A stop is a step of its own under the checkpoint from which the node ran. It is only there to be
shown, and LangGraph never reads it.
"""

from __future__ import annotations

from collections.abc import Sequence
from traceback import format_exception
from typing import TYPE_CHECKING, Any, NamedTuple

from langgraph.checkpoint.serde.types import ERROR, INTERRUPT

from agentmem.exceptions import NeedsDecision, Waiting
from agentmem.layers.failures import Failures
from agentmem.steps.functions.plain import to_json
from agentmem.steps.model import FAILED, WAITING
from agentmem.values.json import dump_json, mask_json
from agentmem.values.text import one_line, prose

if TYPE_CHECKING:
    from agentmem.layers.files import Files
    from agentmem.values import Record


class Stop(NamedTuple):
    node: str | None  # None for a task that was sent, whose path does not name its node
    cause: Any  # the exception, or the values of the interrupts

    def fields(self, files: Files, session: str, name: str, *, is_private: bool) -> Record:
        """The step's columns. A failure enters the error log. A private thread shows no text."""
        cause = self.cause
        if not isinstance(cause, Exception):
            return {"status": WAITING, "why": None if is_private else _question(cause)}
        if isinstance(cause, Waiting):
            return {"status": WAITING, "why": one_line(cause.message)}
        if isinstance(cause, NeedsDecision):
            return {"status": FAILED, "error": one_line(cause.message)}
        text = type(cause).__name__ if is_private else "".join(format_exception(cause))
        error = Failures(files).captured([text], session, name, {})
        return {"status": FAILED, "error": error["title"], "fingerprint": error["fingerprint"]}


def stop_in(writes: Sequence[tuple[str, Any]], task_path: str) -> Stop | None:
    kind, _, rest = task_path.partition(", ")
    node = rest if kind.endswith("pull") else None
    for channel, value in writes:
        if channel == INTERRUPT:
            interrupts = value if isinstance(value, list | tuple) else [value]
            return Stop(node, [getattr(each, "value", each) for each in interrupts])
        if channel == ERROR and isinstance(value, Exception):  # a cancelled task is none
            return Stop(node, value)
    return None


def _question(values: list[Any]) -> str | None:
    try:
        texts = [
            each if isinstance(each, str) else mask_json(dump_json(to_json(each, str), "it"))
            for each in values
        ]
    except (TypeError, ValueError, RecursionError):  # the checkpoint matters more than its label
        return None
    return one_line(prose("; ".join(texts)), 1000)
