"""Finds the codec for an annotation."""

from __future__ import annotations

import dataclasses
from collections import abc
from collections.abc import Callable
from functools import partial
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    ForwardRef,
    Literal,
    Never,
    NoReturn,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

from agentmem.steps.functions.codecs import (
    ANY,
    Codec,
    container_codec,
    dataclass_codec,
    fixed_tuple_codec,
    literal_codec,
    model_codec,
    pydantic_codec,
    scalar_codec,
    typed_dict_codec,
    union_codec,
)
from agentmem.steps.functions.plain import (
    from_json,
    is_model,
)


class Codecs:
    """Builds codecs, and raises `Unstorable` for a type that has none.

    `names` resolves annotations that name local classes.
    """

    def __init__(self, names: abc.Mapping[str, Any]) -> None:
        self._names = names
        self._built: dict[Any, Codec] = {}

    def of(self, hint: Any, variables: abc.Mapping[Any, Codec] = {}) -> Codec:
        """`variables` holds what the type variables of an enclosing generic class stand for."""
        kind, arguments = get_origin(hint) or hint, get_args(hint)
        if kind is Annotated:
            return self.of(arguments[0], variables)
        if isinstance(hint, TypeVar):
            return variables.get(hint, ANY)
        if hint in (Any, object, Never, NoReturn) or isinstance(hint, str | ForwardRef):
            return ANY
        if hasattr(hint, "__supertype__"):  # a NewType
            return self.of(hint.__supertype__)
        if type(kind).__name__ == "TypeAliasType":
            return self._recursive(hint, object, lambda: self.of(kind.__value__))
        if kind is Literal:
            return literal_codec(arguments)
        if kind in (Union, UnionType):
            return union_codec(
                [self.of(each, variables) for each in arguments if not _is_stream(each)]
            )
        if hint is None or kind in (str, int, float, bool, NoneType):
            return Codec(kind or NoneType, from_json)  # the value says what it is
        if not isinstance(kind, type):
            return pydantic_codec(hint, object)
        if is_model(kind):
            return model_codec(kind)
        inner = [self.of(each, variables) for each in arguments if each not in (..., ())]
        if dataclasses.is_dataclass(kind) or _is_record(kind):
            given = dict(zip(getattr(kind, "__parameters__", ()), inner, strict=False))
            return self._recursive(hint, kind, partial(self._record, kind, given))
        if kind is tuple and arguments and ... not in arguments:
            return fixed_tuple_codec(inner)
        return container_codec(kind, inner) or scalar_codec(kind) or pydantic_codec(hint, kind)

    def _recursive(self, hint: Any, kind: type, build: Callable[[], Codec]) -> Codec:
        """A type may hold itself, so it has a stand-in while it is being built."""
        key = (id(get_origin(hint) or hint), repr(hint))
        if key not in self._built:
            built = self._built
            built[key] = Codec(kind, lambda j: built[key].load(j), lambda v: built[key].dump(v))
            built[key] = build()
        return self._built[key]

    def _record(self, kind: Any, variables: abc.Mapping[Any, Codec]) -> Codec:
        """A dataclass, a NamedTuple or a TypedDict."""
        try:
            hints = get_type_hints(kind)
        except NameError:
            hints = get_type_hints(kind, localns={**self._names, kind.__name__: kind})
        if issubclass(kind, dict):
            return typed_dict_codec(
                {name: self.of(hint, variables) for name, hint in hints.items()}
            )
        if issubclass(kind, tuple):
            items = fixed_tuple_codec(
                [self.of(hints.get(name, Any), variables) for name in kind._fields]
            )
            return Codec(kind, lambda stored: kind(*items.load(stored)), items.dump)
        fields = dataclasses.fields(kind)
        return dataclass_codec(
            kind, {each.name: self.of(hints[each.name], variables) for each in fields}
        )


def _is_record(kind: type) -> bool:
    return hasattr(kind, "__required_keys__") or (
        issubclass(kind, tuple) and hasattr(kind, "_fields")
    )


def _is_stream(hint: Any) -> bool:
    """An SDK annotates `create` with its answer or a stream, which only `stream=True` gives."""
    return getattr(get_origin(hint) or hint, "__name__", "").endswith("Stream")
