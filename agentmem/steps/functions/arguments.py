"""A call's arguments, as they are compared and shown."""

from __future__ import annotations

import json

from agentmem.exceptions import BadInput
from agentmem.steps.functions.identity import innermost, name_of
from agentmem.values.json import MAX_MASKED, dump_json, mask_json
from agentmem.values.text import one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from agentmem.values import Json, Record

_sorted_json = json.JSONEncoder(sort_keys=True).encode  # the spelling that format 1 hashed
_WHAT = "an argument of the step"
# An object of such a class is a means to do the work, and does not say what the work is.
_MEANS = ("Client", "Session", "Connection", "Cursor", "Engine", "Pool", "Logger", "Memory")


def describe(function: object, args: Sequence[Json], kwargs: Record) -> tuple[bytes, str]:
    """The arguments in one spelling for all equal ones, and the call as people see it."""
    listed = [*args, kwargs] if kwargs else args
    try:
        given = dump_json(listed, _WHAT)
    except BadInput:
        given = dump_json(_typed(args, kwargs), _WHAT)
    compared = _sorted_json([bool(kwargs), json.loads(text := given.decode())]).encode()
    shown = mask_json(given) if '"' in text or len(text) > MAX_MASKED else text
    name = getattr(innermost(function), "__name__", "function")
    return compared, one_line(f"{name}({shown[1:-1]})")


def _typed(args: Sequence[Json], kwargs: Record) -> Json:
    from agentmem.steps.functions.plain import Unstorable, to_json

    def convert(value: Json) -> Json:
        # An agent framework's context is a dataclass, but full of counters and clients.
        if type(value).__name__ in ("RunContext", "RunContextWrapper", "ToolRuntime", "Runtime"):
            return "<context>"
        return to_json(value, _other_object, named=True)

    try:
        keywords = [{name: convert(value) for name, value in kwargs.items()}] if kwargs else []
        return [*map(convert, args), *keywords]
    except RecursionError:
        raise BadInput(f"{_WHAT} holds itself, or is nested too deeply") from None
    except Unstorable as error:
        raise BadInput(
            f"{_WHAT} is not JSON, and {error}",
            "if it does not say what the work is, name it in the ignore= of memory.once,",
            "or bind it with functools.partial",
        ) from None


def _other_object(value: object) -> Json:
    from agentmem.steps.functions.plain import Unstorable

    if callable(value) and hasattr(innermost(value), "__qualname__"):  # a function or a class
        return f"<{name_of(value)}>"
    if any(kind.__name__.endswith(_MEANS) for kind in type(value).__mro__):
        return "<client>"
    raise Unstorable(f"a {type(value).__qualname__} cannot be compared")
