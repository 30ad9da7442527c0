"""The table of commands, and what their functions declare.

A command is a function in one of this package's modules. Its first parameter is the `Call`, the
other positional ones are its arguments, and the keyword-only ones its options. Each is annotated
as `Annotated[type, "help"]` or `Annotated[type, "help", "METAVAR"]`. Its docstring is its help,
and it returns its exit status, or None for 0.
"""

from __future__ import annotations

import sys

from agentmem.cli.call import Call
from agentmem.exceptions import NotFound

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from agentmem.values import Record

# Which of the options that `Call` declares a command takes.
PLACE = ("dir", "session")
LIST = (*PLACE, "json")
OBJECT = (*LIST, "field", "default")

COMMANDS = {
    "init": ("steps", OBJECT),
    "checkpoint": ("steps", OBJECT),
    "run": ("steps", PLACE),
    "done": ("steps", LIST),
    "pending": ("steps", LIST),
    "resume": ("reports", OBJECT),
    "tree": ("tree", LIST),
    "show": ("reports", OBJECT),
    "rewind": ("steps", OBJECT),
    "finish": ("steps", OBJECT),
    "sessions": ("reports", LIST),
    "note": ("layers", OBJECT),
    "notes": ("layers", LIST),
    "set": ("layers", OBJECT),
    "get": ("layers", OBJECT),
    "unset": ("layers", OBJECT),
    "log-error": ("errors", OBJECT),
    "errors": ("errors", LIST),
    "fix": ("errors", OBJECT),
    "remember": ("recall", OBJECT),
    "recall": ("recall", LIST),
    "forget": ("recall", LIST),
    "context": ("recall", OBJECT),
    "compact": ("upkeep", OBJECT),
    "export": ("upkeep", OBJECT),
    "import": ("upkeep", OBJECT),
    "doctor": ("upkeep", OBJECT),
    "sql": ("upkeep", LIST),
    "batch": ("batch", LIST),
    "ci": ("ci", LIST),
    "setup": ("agents", OBJECT),
    "hook": ("agents", LIST),
    "mcp": ("agents", LIST),
}

REQUIRED: Any = ...


class Parameter:
    def __init__(self, name: str, annotation: str, default: object, *, is_option: bool) -> None:
        self.name, self.annotation, self.default = name, annotation, default
        self.flag = "--" + name.replace("_", "-") if is_option else None
        self.type = annotation.removeprefix("Annotated[").partition(",")[0].removesuffix(" | None")


def function_of(command: str) -> Callable[..., int | None]:
    __import__(module := f"agentmem.cli.{COMMANDS[command][0]}")
    name = command.replace("-", "_") + "_" * (command in ("import", "set"))
    function: Callable[..., int | None] = getattr(sys.modules[module], name)
    return function


def parameters_of(command: str) -> list[Parameter]:
    shared = [each for each in _declared(Call.__init__) if each.name in COMMANDS[command][1]]
    return _declared(function_of(command)) + shared


def invoke(command: str, arguments: Record) -> int:
    call = Call(**{name: arguments.pop(name) for name in COMMANDS[command][1]})
    try:
        return function_of(command)(call, **arguments) or 0
    except NotFound:
        if call.default is None:
            raise
        call.print_value(call.default)
        return 0
    finally:
        call.close()


def _declared(function: Callable[..., object]) -> list[Parameter]:
    code = function.__code__
    names = code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]
    positional = names[: code.co_argcount - 1]
    defaults = dict(zip(positional[::-1], (function.__defaults__ or ())[::-1], strict=False))
    defaults |= function.__kwdefaults__ or {}
    return [
        Parameter(
            name,
            function.__annotations__[name],
            defaults.get(name, REQUIRED),
            is_option=name not in positional,
        )
        for name in names
    ]
