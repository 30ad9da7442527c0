"""An exception as a step's result: stored as JSON, and built again only from a class that the
caller names."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, get_type_hints

from agentmem.steps.functions.codecs import ANY, Codec
from agentmem.steps.functions.hints import Codecs
from agentmem.steps.functions.plain import from_json, to_json


def dump_error(error: BaseException) -> dict[str, Any]:
    attributes = {}
    for name, value in vars(error).items():
        with suppress(Exception):  # a response or a client is left out
            attributes[name] = _codec(type(error), name).dump(value)
    # An OSError holds its file name apart from its args.
    args = error.__reduce__()[1] if isinstance(error, OSError) else error.args
    return {"type": type(error).__qualname__, "args": to_json(args, str), "attributes": attributes}


def load_error(stored: dict[str, Any], kept: tuple[type[Exception], ...]) -> Exception | None:
    """None if its class is neither among `kept` nor derived from one of them."""
    kind = next((each for each in _derived(kept) if each.__qualname__ == stored["type"]), None)
    if not kind:
        return None
    # Its own __init__ may take other arguments than those that it passed on as args.
    base = next(each for each in kind.__mro__ if each.__module__ == "builtins")
    args = from_json(stored["args"])
    error: Exception = base.__new__(kind, *args)
    base.__init__(error, *args)  # type: ignore[misc]
    for name, value in stored["attributes"].items():
        vars(error)[name] = _codec(kind, name).load(value) if value is not None else None
    return error


def _derived(kinds: tuple[type[Exception], ...]) -> Iterator[type[Exception]]:
    yield from kinds
    for kind in kinds:
        yield from _derived(tuple(kind.__subclasses__()))


def _codec(kind: type, attribute: str) -> Codec:
    """By its annotation in the class, or by that of the argument of the same name."""
    for annotated in (kind, kind.__init__):  # type: ignore[misc]
        with suppress(Exception):
            return Codecs({}).of(get_type_hints(annotated)[attribute])
    return ANY
