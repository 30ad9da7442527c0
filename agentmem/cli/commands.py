"""The table of commands, and what their functions declare.

A command is a function in one of this package's modules. Its first parameter is the `Call`, the
other positional ones are its arguments, and the keyword-only ones its options. Each is annotated
as `Annotated[type, "help"]` or `Annotated[type, "help", "METAVAR"]`. Its docstring is its help,
and it returns its exit status, or None for 0. With `**options` it takes those of steps/options.py.
"""

from __future__ import annotations

import sys

from agentmem.cli.call import Call
from agentmem.exceptions import AgentmemError, NotFound

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from agentmem.values import Record

# Which of the options that `Call` declares a command takes.
PLACE = ("dir", "session")
LIST = (*PLACE, "json")
OBJECT = (*LIST, "field", "default")

# Each command's module and shared options, under its heading in --help.
GROUPS: dict[str, dict[str, tuple[str, tuple[str, ...]]]] = {
    "Make a script resumable": {
        "job": ("scripts", ("dir",)),
        "run": ("steps", PLACE),
        "each": ("scripts", PLACE),
        "settle": ("steps", LIST),
        "tree": ("tree", LIST),
    },
    "See what happened": {
        "sessions": ("reports", LIST),
        "logs": ("logs", LIST),
        "resume": ("reports", OBJECT),
        "show": ("reports", OBJECT),
    },
    "Steer steps by hand": {
        "checkpoint": ("steps", OBJECT),
        "done": ("steps", LIST),
        "pending": ("steps", LIST),
        "wait": ("steps", OBJECT),
        "rewind": ("steps", OBJECT),
        "finish": ("steps", OBJECT),
    },
    "Learn from errors": {
        "log-error": ("errors", OBJECT),
        "errors": ("errors", LIST),
        "fix": ("errors", OBJECT),
    },
    "Keep state and notes": {
        "set": ("layers", OBJECT),
        "get": ("layers", OBJECT),
        "unset": ("layers", OBJECT),
        "note": ("layers", OBJECT),
        "notes": ("layers", LIST),
    },
    "Give an agent a memory": {
        "setup": ("agents", OBJECT),
        "context": ("recall", OBJECT),
        "remember": ("recall", OBJECT),
        "recall": ("recall", LIST),
        "forget": ("recall", LIST),
    },
    "Look after the store": {
        "init": ("steps", OBJECT),
        "doctor": ("upkeep", OBJECT),
        "compact": ("upkeep", OBJECT),
        "export": ("upkeep", OBJECT),
        "import": ("upkeep", OBJECT),
        "sql": ("upkeep", LIST),
    },
    "Plumbing for other programs": {
        "shell": ("shell", ()),
        "step": ("shell", PLACE),
        "batch": ("batch", LIST),
        "ci": ("ci", LIST),
        "hook": ("agents", LIST),
        "mcp": ("agents", LIST),
    },
}
COMMANDS = {name: entry for group in GROUPS.values() for name, entry in group.items()}

REQUIRED: Any = ...


_MANY = ("Sequence[str]", "Paths", "Names")
_FUNCTIONS = {"import": "import_", "set": "set_", "log-error": "log_error"}


class Parameter:
    """`kind` is bool, int, str, or list for one that may be repeated."""

    def __init__(self, name: str, annotation: str, default: object, *, is_option: bool) -> None:
        self.name, self.annotation, self.default = name, annotation, default
        self.flag = "--" + name.replace("_", "-") if is_option else None
        spelt = annotation.removeprefix("Annotated[").partition(",")[0].removesuffix(" | None")
        self.is_json = spelt == "Json"
        self.kind = list if spelt in _MANY else {"bool": bool, "int": int}.get(spelt, str)

    def described(self) -> tuple[str, str | None]:
        """Its help, and the word that stands for its value."""
        from ast import literal_eval

        texts = literal_eval(f"[{self.annotation.partition(',')[2]}")
        return texts[0], texts[1] if texts[1:] else None


def function_of(command: str) -> Callable[..., int | None]:
    __import__(module := f"agentmem.cli.{COMMANDS[command][0]}")
    function: Callable[..., int | None] = getattr(
        sys.modules[module], _FUNCTIONS.get(command, command)
    )
    return function


def parameters_of(command: str) -> list[Parameter]:
    shared = [each for each in _declared(Call.__init__) if each.name in COMMANDS[command][1]]
    function = function_of(command)
    return _declared(function) + _run_options(function) + shared


def invoke(command: str, arguments: Record) -> int:
    call = Call(**{name: arguments.pop(name) for name in COMMANDS[command][1]})
    try:
        function = function_of(command)
        for option in _run_options(function):
            if (given := arguments.pop(option.name)) not in (option.default, []):
                arguments[option.name] = _from_json(given, option) if option.is_json else given
        return function(call, **arguments) or 0
    except NotFound as error:
        if call.default is None:
            return call.refuse(error)
        call.print_value(call.default)
        return 0
    except AgentmemError as error:
        return call.refuse(error)
    finally:
        call.close()


def _run_options(function: Callable[..., object]) -> list[Parameter]:
    """The options of a command that takes `**options`, as `run` does."""
    if "options" not in function.__annotations__:
        return []
    from agentmem.steps.options import RUN_OPTIONS

    options = [Parameter(*declared, None, is_option=True) for declared in RUN_OPTIONS.items()]
    for option in options:
        option.default = {bool: False, int: 0, list: ()}.get(option.kind)
    return options


def _from_json(given: str, option: Parameter) -> object:
    from agentmem.cli.reading import json_option

    return json_option(given, option.flag or option.name)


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
