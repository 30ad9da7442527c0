"""What a function is asked for besides its arguments: its name, and what is bound to it.

Its code does not count, and nor do secrets, clients and other objects that it can reach.
"""

from __future__ import annotations

import json
import os
import re
from enum import Enum
from functools import lru_cache, partial
from types import CodeType, FunctionType

from agentmem.redaction import is_secret_name, redact, redact_value
from agentmem.values.text import encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from agentmem.values import Json

_DEEPEST = 5  # functions that capture functions
_MAIN = ("__main__", "__mp_main__")  # a script has another name when it is imported
_TEMPORARY_NAME = r"/tmp(\.\w{10}|[a-z0-9_]{8})(?![a-z0-9_])"  # as mktemp and tempfile make them
_LIBRARIES = ("site-packages", "dist-packages", os.path.dirname(os.__file__) + os.sep, "<frozen ")


class Identity:
    """`parts` has each part under the label by which a refusal names it."""

    def __init__(self, function: object) -> None:
        self._function = function
        self._values = dict(_parts(function, "", 0))
        self.parts = {label: _as_bytes(value) for label, value in self._values.items()}

    def forget_what_moved(self) -> None:
        """What changed while the function ran is a counter or the like, and was not asked for."""
        if all(type(value) is _Name for value in self._values.values()):
            return
        now = dict(_parts(self._function, "", 0))
        for label, part in list(self.parts.items()):
            value = now.get(label, ...)
            is_same = value is self._values[label] and type(value) in (str, int, _Name)
            if not is_same and (value is ... or _as_bytes(value) != part):
                del self.parts[label]


class _Name(str):
    """Of a function or a module. It holds no secret."""


def innermost(function: Json) -> Json:
    """The function behind any partials, bound methods and decorators."""
    for _ in range(100):  # a mock has every attribute, without end
        if isinstance(function, partial):
            function = function.func
        elif inner := getattr(function, "__func__", None) or getattr(function, "__wrapped__", None):
            function = inner
        else:
            break
    return function


def name_of(function: object) -> str:
    inner = innermost(function)
    return str(getattr(inner, "__qualname__", type(inner).__qualname__))


def is_namespace(value: object) -> bool:
    """A script's options, as argparse gives them."""
    return type(value).__name__ in ("Namespace", "SimpleNamespace") and hasattr(value, "__dict__")


@lru_cache(1024)
def is_library(filename: str) -> bool:
    return any(part in filename for part in _LIBRARIES)


def _parts(function: Json, owner: str, depth: int) -> Iterator[tuple[str, object]]:
    """`owner` is empty for the step's own function, and names one that it captures."""
    inner = innermost(function)
    yield f"the function{owner}", _Name(name_of(inner) + _shape(function))
    module = getattr(inner, "__module__", None)
    if isinstance(module, str) and module not in _MAIN:
        yield f"the module of the function{owner}", _Name(module)
    while isinstance(function, partial):
        for key, value in [*enumerate(function.args, 1), *function.keywords.items()]:
            label = f"argument {key} of the partial{owner}"
            if isinstance(value, FunctionType | partial) and depth < _DEEPEST:
                yield from _parts(value, f" in {label}", depth + 1)
            elif not is_secret_name(str(key)):
                yield label, vars(value) if is_namespace(value) else value
        function = function.func
    receiver = getattr(function, "__self__", None)
    if receiver is not None and (_is_text_or_number(receiver) or _is_frozen(receiver)):
        yield f"the object of the method{owner}", receiver
    if not isinstance(inner, FunctionType):
        return
    for name, value, is_global in _captured(inner):
        if is_secret_name(name):
            continue
        where = f" of the function{owner}" if owner else ""
        if _is_text_or_number(value):
            yield f"the captured variable {name}{where}", value
        elif is_namespace(value):
            for option, setting in _options_used(value, inner.__code__):
                yield f"the captured variable {name}.{option}{where}", setting
        elif isinstance(value, FunctionType | partial) and value is not function:
            # A function that is called by its own name in the module is part of the code.
            is_code = is_global and getattr(value, "__name__", None) == name
            if not is_code and depth < _DEEPEST and innermost(value) is not inner:
                yield from _parts(value, f"{owner} in {name}", depth + 1)
            elif is_code:
                yield f"the function{owner} in {name}", _Name(name_of(value))


def _options_used(namespace: object, code: CodeType) -> Iterator[tuple[str, object]]:
    """Those that the code names. If it names none, it hands them all on."""
    options = vars(namespace)
    for name in options.keys() & _names_in(code) or options.keys():
        value = options[name]
        items = value if isinstance(value, list) else [value]  # as nargs gives
        if not is_secret_name(name) and all(map(_is_text_or_number, items)):
            yield name, value


def _names_in(code: CodeType) -> set[str]:
    inner = [_names_in(each) for each in code.co_consts if isinstance(each, CodeType)]
    return set(code.co_names).union(*inner)


def _shape(function: object) -> str:
    """Which arguments partials have bound, so that one more or less is noticed."""
    if not isinstance(function, partial):
        return ""
    names = sorted(name for name in function.keywords if not is_secret_name(name))
    return f"{_shape(function.func)}({len(function.args)}, {names})"


def _captured(function: FunctionType) -> Iterator[tuple[str, object, bool]]:
    """The variables from outside that it reads and does not assign, and whether each is global."""
    code, module = function.__code__, function.__globals__
    read, assigned = _outer_names(code)
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            if name not in assigned:
                yield name, cell.cell_contents, False
        except ValueError:
            pass  # it has no value yet
    if is_library(code.co_filename):
        return
    for name in read:
        if name in module and not name.startswith("__"):
            yield name, module[name], True
    if function.__defaults__ or function.__kwdefaults__:
        positional = code.co_varnames[: code.co_argcount]
        defaults = dict(zip(positional[::-1], (function.__defaults__ or ())[::-1], strict=False))
        # `lambda to=to: …` captures a value. The default of an ordinary function is its code.
        for name, value in (defaults | (function.__kwdefaults__ or {})).items():
            if "<" in code.co_qualname or module.get(name, ...) is value:
                yield name, value, False


@lru_cache(1024)
def _outer_names(code: CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The globals that the code only reads, and the outer variables that it assigns."""
    from dis import get_instructions

    read: set[str] = set()
    assigned: set[str] = set()
    for instruction in get_instructions(code):
        if instruction.opname == "LOAD_GLOBAL":
            read.add(instruction.argval)
        elif instruction.opname in ("STORE_GLOBAL", "STORE_DEREF"):
            assigned.add(instruction.argval)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            inner_read, inner_assigned = _outer_names(constant)
            read |= inner_read
            assigned |= inner_assigned
    return frozenset(read - assigned), frozenset(assigned)


def _is_text_or_number(value: object) -> bool:
    if value is None or isinstance(value, str | bytes | int | float | Enum | os.PathLike):
        return True
    if isinstance(value, tuple | frozenset):
        return all(map(_is_text_or_number, value))
    # A date says what the work is for. A datetime, which is one too, is mostly the time of day.
    return type(value).__name__ in ("Decimal", "date")


def _is_frozen(value: object) -> bool:
    """Such a dataclass or model is a value, where another object has a state that moves."""
    config = getattr(type(value), "model_config", None)
    if isinstance(config, dict):
        return bool(config.get("frozen"))
    return getattr(getattr(type(value), "__dataclass_params__", None), "frozen", False) is True


def _as_bytes(value: object) -> bytes:
    return encode(value if type(value) is _Name else _as_text(value))


def _as_text(value: object) -> str:
    if value is None or type(value) in (int, float, bool):
        return repr(value)
    if type(value) is str:
        text = f'"{redact(value)}"'
    else:
        from agentmem.steps.functions.plain import Unstorable, to_json

        try:
            text = json.dumps(redact_value(to_json(value, lambda other: None)), sort_keys=True)
        except (Unstorable, RecursionError):
            return "an object"
    return re.sub(_TEMPORARY_NAME, "/<temp>", text) if "/tmp" in text else text
