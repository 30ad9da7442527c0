"""What `once` knows of a function, and how it turns each call into a step's name and options."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence, Set
from functools import partial
from inspect import Parameter, isasyncgenfunction, isgeneratorfunction, signature
from string import Formatter
from types import MethodType
from typing import TYPE_CHECKING, Any

from agentmem.exceptions import BadInput
from agentmem.redaction import MASK, is_secret_name
from agentmem.steps.functions.call import Call, checked, error_classes
from agentmem.steps.functions.identity import name_of
from agentmem.steps.functions.returns import Returns
from agentmem.steps.inputs import as_list
from agentmem.steps.options import STEP_OPTIONS, refuse_unknown

if TYPE_CHECKING:
    from agentmem.steps.functions.call import Errors
    from agentmem.steps.inputs import Names

_LISTS_TO_FILL = ("input_file", "output_file", "after")
_BY_POSITION = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


class Declaration:
    def __init__(
        self,
        function: Callable[..., Any],
        template: str,
        options: Any,
        *,
        check: Callable[..., Any] | None,
        keep_errors: Errors,
        ignore: Names,
        local_names: Mapping[str, object],
    ) -> None:
        refuse_unknown(options, STEP_OPTIONS)
        if isgeneratorfunction(function) or isasyncgenfunction(function):
            raise BadInput(f"a step cannot yield: let {name_of(function)} return a list")
        self._function, self._template, self._local_names = function, template, local_names
        self._check, self._keep_errors = checked(check), error_classes(keep_errors)
        self._options = options | {
            name: as_list(options[name]) for name in _LISTS_TO_FILL if options.get(name)
        }
        self._signature = signature(function)
        parameters = self._signature.parameters
        is_simple = all(each.kind in _BY_POSITION for each in parameters.values())
        self._positional = len(parameters) if is_simple else None
        self._ignored = set(as_list(ignore))
        if not any(each.kind == Parameter.VAR_KEYWORD for each in parameters.values()):
            self._refuse_other_names(self._ignored | _fields(template))
        self._is_method = next(iter(parameters), "") == "self" and "self" not in self._ignored
        self._secrets = set(filter(is_secret_name, parameters))  # they may be rotated
        self._ignored |= {"self", "cls"} & set(list(parameters)[:1])

    def call(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[str, Call]:
        """The step's name and its call. Raises TypeError for arguments that do not fit."""
        if not kwargs and len(args) == self._positional:  # binding costs a twentieth of a step
            values = dict(zip(self._signature.parameters, args, strict=True))
            compared = self._compared(values)
        else:
            bound = self._signature.bind(*args, **kwargs)
            compared = self._compared(bound.arguments)
            bound.apply_defaults()
            values = bound.kwargs | bound.arguments
        options = self._options | {
            name: [self._filled(each, values) for each in self._options[name]]
            for name in _LISTS_TO_FILL
            if self._options.get(name)
        }
        if options.get("why"):
            options["why"] = self._filled(options["why"], values)
        check = self._check and _with_arguments(self._check, args, kwargs, values)
        # Not at the definition, since the annotation may name a class that comes later.
        returns = Returns(self._function, args, kwargs, self._local_names)
        call = Call(self._function, args, kwargs, returns, options, check, self._keep_errors)
        call.compared = compared
        if self._is_method and args:
            call.function = MethodType(self._function, args[0])
        name = self._filled(self._template, values)
        # A value such as a path must not make the name an absolute one.
        return name if self._template.startswith("/") else name.lstrip("/"), call

    def _compared(self, given: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """The same arguments in the same places, however the caller spelt them."""
        args: list[Any] = []
        kwargs: dict[str, Any] = {}
        is_in_place = True  # no parameter before this one was left out
        for name, parameter in self._signature.parameters.items():
            value = given.get(name, parameter.default)
            if name in self._ignored:
                continue
            if name in self._secrets and isinstance(value, str):
                value = MASK
            if name not in given or _is_default(value, parameter.default):
                is_in_place = False
            elif parameter.kind == Parameter.VAR_KEYWORD:
                counted = [
                    key for key in value if not (key in self._ignored or is_secret_name(key))
                ]
                kwargs |= {key: value[key] for key in counted}
            elif is_in_place and parameter.kind == Parameter.VAR_POSITIONAL:
                args += value
            elif is_in_place and parameter.kind in _BY_POSITION:
                args.append(value)
            else:
                kwargs[name] = value
        return args, kwargs

    def _filled(self, template: str, values: Mapping[str, Any]) -> str:
        if "{" not in template:
            return template
        try:
            if all(type(value) in (str, int) for value in values.values()):
                return template.format_map(values)
            return _Filler().vformat(template, (), values)
        except BadInput:
            raise
        except (LookupError, AttributeError, TypeError, ValueError) as error:
            raise BadInput(f"cannot fill {template!r} from the arguments: {error!r}") from None

    def _refuse_other_names(self, names: set[str]) -> None:
        if unknown := names - self._signature.parameters.keys():
            raise BadInput(f"{name_of(self._function)} has no parameter {min(unknown)!r}")


class _Filler(Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        text = format(value, format_spec)
        if not isinstance(value, str) and (isinstance(value, Set) or " at 0x" in text):
            raise BadInput(
                f"a {type(value).__name__} cannot be part of a step's name: its text differs "
                "from run to run, so the work would be repeated"
            )
        return text


def _fields(template: str) -> set[str]:
    try:
        parts = list(Formatter().parse(template))
    except ValueError as error:
        raise BadInput(f"the step name {template!r} is no format string: {error}") from None
    return {re.split(r"[.\[]", field)[0] for _, field, _, _ in parts if field is not None}


def _is_default(value: object, default: object) -> bool:
    is_simple = type(value) is type(default) and type(value) in (str, int, float, bytes)
    return value is default or (is_simple and value == default)


def _with_arguments(
    check: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    values: Mapping[str, Any],
) -> Callable[[], Any]:
    """A check gets the arguments that it names, or else all of them as the function does."""
    wanted = signature(check).parameters.values()
    if all(each.name in values and each.kind == each.POSITIONAL_OR_KEYWORD for each in wanted):
        return partial(check, **{each.name: values[each.name] for each in wanted})
    return partial(check, *args, **kwargs)
