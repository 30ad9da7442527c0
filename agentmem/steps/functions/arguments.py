"""A call's arguments, as they are compared and shown."""

from __future__ import annotations

import json
from functools import lru_cache, partial
from types import CodeType, FunctionType

from agentmem.exceptions import BadInput
from agentmem.redaction import MASK, is_secret_name
from agentmem.steps.functions.identity import innermost, is_namespace, name_of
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


def describe(call: partial[Json], args: Sequence[Json], kwargs: Record) -> tuple[bytes, str]:
    """The call's compared arguments in one spelling for all equal ones, and as people see them."""
    function = innermost(call)
    given = _as_json(args, kwargs)
    compared = _sorted_json([bool(kwargs), json.loads(given.decode())]).encode()
    if isinstance(function, FunctionType) and _takes_secrets(function.__code__):
        given = _as_json(_without_secrets(call, args), kwargs)
    shown = mask_json(given) if b'"' in given or len(given) > MAX_MASKED else given.decode()
    return compared, one_line(f"{getattr(function, '__name__', 'function')}({shown[1:-1]})")


def _as_json(args: Sequence[Json], kwargs: Record) -> bytes:
    try:
        return dump_json([*args, kwargs] if kwargs else args, _WHAT)
    except BadInput:
        return dump_json(_typed(args, kwargs), _WHAT)


@lru_cache(1024)
def _takes_secrets(code: CodeType) -> bool:
    return any(map(is_secret_name, code.co_varnames[: code.co_argcount]))


def _without_secrets(call: partial[Json], args: Sequence[Json]) -> list[Json]:
    """Only its parameter's name tells that a positional argument is a password."""
    from inspect import signature

    try:
        named = signature(call.func).bind_partial(*call.args, **call.keywords).arguments
    except (TypeError, ValueError):
        return [MASK for _ in args]
    secrets = [id(value) for name, value in named.items() if is_secret_name(name)]
    return [MASK if id(value) in secrets else value for value in args]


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
    from agentmem.steps.functions.plain import Unstorable, to_json

    if is_namespace(value):
        options = {name: each for name, each in vars(value).items() if not is_secret_name(name)}
        return to_json(options, _other_object, named=True)
    if callable(value) and hasattr(innermost(value), "__qualname__"):  # a function or a class
        return f"<{name_of(value)}>"
    if any(kind.__name__.endswith(_MEANS) for kind in type(value).__mro__):
        return "<client>"
    raise Unstorable(f"a {type(value).__qualname__} cannot be compared")
