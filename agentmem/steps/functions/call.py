"""One call of a function as a step: what `step` and `once` make of their arguments."""

from __future__ import annotations

import sys
from functools import partial

from agentmem.exceptions import BadInput
from agentmem.steps.functions.arguments import describe
from agentmem.steps.functions.identity import innermost, name_of
from agentmem.steps.functions.returns import Returns
from agentmem.steps.options import STEP_OPTIONS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from typing import TypeAlias

    from agentmem.steps.options import StepOptions
    from agentmem.values import Json, Record

    Errors: TypeAlias = type[Exception] | Iterable[type[Exception]]

_OWN_KEYWORDS = {*STEP_OPTIONS, "check", "keep_errors"}
# A function with **kwargs may pass these on: to a model's API, to subprocess, to a list of pages.
_OFTEN_PASSED_ON = {"input", "env", "after"}
_IS_COROUTINE = 0x80  # inspect.CO_COROUTINE, without that module's 10 ms


class Call:
    def __init__(
        self,
        function: Callable[..., Json],
        args: Sequence[Json],
        kwargs: Record,
        returns: Returns,
        options: StepOptions,
        check: Callable[[], Json] | None,
        keep_errors: tuple[type[Exception], ...],
    ) -> None:
        self.function, self.returns, self.options = function, returns, options
        self.check, self.keep_errors = check, keep_errors
        self.start = partial(function, *args, **kwargs)
        self.compared = (args, kwargs)

    def described(self) -> tuple[bytes, str]:
        return describe(self.start, *self.compared)


def call_of_step(function: Callable[..., Json], args: Sequence[Json], keywords: Record) -> Call:
    """`keywords` holds both the step's own and the function's."""
    if not callable(function):
        if hasattr(function, "__await__") and hasattr(function, "close"):
            function.close()  # or Python warns that it was never awaited
        raise BadInput("a step takes the function itself, not the result of calling it")
    own: Json = {name: keywords.pop(name) for name in _OWN_KEYWORDS & keywords.keys()}
    if own:
        _refuse_shared_keywords(function, len(args), own)
    check, kept = own.pop("check", None), error_classes(own.pop("keep_errors", ()))
    returns = Returns(function, args, keywords)
    return Call(function, args, keywords, returns, own, checked(check), kept)


def checked(check: Json) -> Json:
    if check is not None and not callable(check):
        raise BadInput(
            "check takes a function that looks whether the work has happened",
            "to pass check= on to the step's function, bind it with functools.partial",
        )
    return check


def error_classes(given: Errors) -> tuple[type[Exception], ...]:
    classes = tuple(given) if isinstance(given, tuple | list | set | frozenset) else (given,)
    kept = tuple(each for each in classes if isinstance(each, type) and issubclass(each, Exception))
    if len(kept) < len(classes):
        raise BadInput("keep_errors takes classes of exceptions, such as (SoldOut,)")
    return kept


def is_async(function: Json) -> bool:
    """It must be known without a call, since a replay makes none."""
    if is_coroutine_function(function):
        return True
    if not is_coroutine_function(innermost(function)):
        return False
    # A plain decorator around a coroutine function hands the coroutine on, as the SDKs' do, or
    # runs it to its end. It can do the latter only where no loop is running.
    return "asyncio" in sys.modules and sys.modules["asyncio"]._get_running_loop() is not None


def is_coroutine_function(function: Json) -> bool:
    while isinstance(function, partial):
        function = function.func
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    flags = getattr(code, "co_flags", None)
    return isinstance(flags, int) and bool(flags & _IS_COROUTINE)


def _refuse_shared_keywords(function: Json, positional: int, own: Record) -> None:
    from inspect import Parameter, signature

    try:
        parameters = list(signature(function).parameters.values())
    except (TypeError, ValueError):  # some builtins do not tell
        return
    open_names: set[str] = set()
    for place, parameter in enumerate(parameters):
        if parameter.kind == Parameter.VAR_KEYWORD:
            open_names |= _OFTEN_PASSED_ON - {each.name for each in parameters}
        elif parameter.kind == Parameter.KEYWORD_ONLY or (
            parameter.kind == Parameter.POSITIONAL_OR_KEYWORD and place >= positional
        ):
            open_names.add(parameter.name)
    bound = function.keywords if isinstance(function, partial) else {}
    if shared := (own.keys() & open_names) - bound.keys():
        keyword = min(shared)
        raise BadInput(
            f"{keyword}= is both an option of step and an argument of {name_of(function)}",
            f"for the function:  memory.step(name, functools.partial(function, {keyword}=…))",
            f"for the step:      memory.once(name, {keyword}=…)(function)(…)",
        )
