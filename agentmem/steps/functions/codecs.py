"""How the values of each kind of type are stored as JSON and built again. Nothing is pickled."""

from __future__ import annotations

import dataclasses
import json
from collections import abc, defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import partial
from pathlib import PurePath
from types import NoneType
from typing import (
    Any,
    NamedTuple,
)
from uuid import UUID

from agentmem.steps.functions.plain import (
    Unstorable,
    dump_model,
    from_json,
    is_unchecked_model,
    key_text,
    to_json,
)

MEMBER = "agentmem:type"  # says which member of a union its "value" is
_ATTRIBUTES = "agentmem:attributes"  # those of a dataclass that are no fields
_COLLECTIONS = (list, set, frozenset, deque)
_ABSTRACT_LISTS = (abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable)


class Codec(NamedTuple):
    kind: type  # of the values that it is for
    load: Callable[[Any], Any]  # raises if the JSON does not fit
    dump: Callable[[Any], Any] = to_json


ANY = Codec(object, from_json)


def dataclass_codec(kind: Any, codecs: dict[str, Codec]) -> Codec:
    def load(stored: Any) -> Any:
        # Not through __init__, since __post_init__ has had its effect on the values already.
        built, given = object.__new__(kind), _expect(stored, dict)
        for field in dataclasses.fields(kind):
            if field.name in given:
                value = codecs[field.name].load(given[field.name])
            elif field.default is not dataclasses.MISSING:
                value = field.default
            elif field.default_factory is not dataclasses.MISSING:
                value = field.default_factory()
            else:
                raise ValueError(f"it lacks the field {field.name!r} of {kind.__name__}")
            object.__setattr__(built, field.name, value)
        for name, value in from_json(given.get(_ATTRIBUTES, {})).items():
            object.__setattr__(built, name, value)
        return built

    def dump(value: Any) -> Any:
        stored = {name: codec.dump(getattr(value, name)) for name, codec in codecs.items()}
        for name in getattr(value, "__dict__", {}).keys() - codecs.keys() - {"__orig_class__"}:
            with suppress(Unstorable):  # what __post_init__ added beside the fields
                stored.setdefault(_ATTRIBUTES, {})[name] = to_json(getattr(value, name))
        return stored

    return Codec(kind, load, dump)


def typed_dict_codec(codecs: dict[str, Codec]) -> Codec:
    return Codec(
        dict,
        lambda stored: {k: codecs.get(k, ANY).load(v) for k, v in _expect(stored, dict).items()},
        lambda value: {k: codecs.get(k, ANY).dump(v) for k, v in value.items()},
    )


def fixed_tuple_codec(codecs: list[Codec]) -> Codec:
    return Codec(
        tuple,
        lambda stored: tuple(c.load(j) for c, j in zip(codecs, _expect(stored, list), strict=True)),
        lambda value: [codec.dump(item) for codec, item in zip(codecs, value, strict=True)],
    )


def container_codec(kind: type, inner: list[Codec]) -> Codec | None:
    first, second = [*inner, ANY, ANY][:2]
    if issubclass(kind, abc.Mapping) and kind.__module__.startswith(("builtins", "collections")):
        return _mapping(kind, first, second)
    if kind in (abc.Set, abc.MutableSet):
        kind = set
    if kind not in (*_COLLECTIONS, *_ABSTRACT_LISTS, tuple):
        return None
    build: Any = list if kind in _ABSTRACT_LISTS else kind
    if build is list and first.load is from_json:
        return Codec(kind, from_json)

    def dump(value: Any) -> list[Any]:
        items = [first.dump(item) for item in value]
        # A set's order differs between processes, and the same result must look the same.
        return sorted(items, key=json.dumps) if isinstance(value, abc.Set) else items

    return Codec(kind, lambda stored: build(map(first.load, _expect(stored, list))), dump)


def _mapping(kind: type, keys: Codec, values: Codec) -> Codec:
    if keys.kind in (str, object) and values.load is from_json and kind in (dict, abc.Mapping):
        return Codec(kind, from_json)
    build: Any = dict if kind.__module__ == "collections.abc" else kind
    if kind is defaultdict:
        build = partial(defaultdict, None)

    def load_key(text: str) -> Any:
        if keys.kind in (int, float, bool):
            return json.loads(text)
        try:
            return keys.load(text)
        except (TypeError, ValueError):  # it was no text before it became a key
            return keys.load(json.loads(text))

    return Codec(
        kind,
        lambda j: build({load_key(k): values.load(v) for k, v in _expect(j, dict).items()}),
        lambda value: {key_text(keys.dump(k)): values.dump(v) for k, v in value.items()},
    )


def scalar_codec(kind: Any) -> Codec | None:
    if issubclass(kind, Enum):
        return Codec(kind, partial(_enum_member, kind))
    if issubclass(kind, datetime):
        return Codec(kind, _load_moment, _dump_moment)
    if issubclass(kind, date | time):
        return Codec(kind, kind.fromisoformat)
    if issubclass(kind, timedelta):
        return Codec(kind, lambda seconds: timedelta(seconds=seconds))
    if issubclass(kind, bytes | bytearray):
        return Codec(kind, lambda stored: kind(_expect(from_json(stored), bytes)))
    if issubclass(kind, PurePath | UUID | Decimal):
        return Codec(kind, lambda stored: kind(str(_expect(stored, str | int | float))))
    if issubclass(kind, str | int | float):
        return Codec(kind, lambda stored: kind(from_json(stored)))
    if issubclass(kind, dict | list):
        return Codec(kind, from_json)
    return None


def _enum_member(kind: type[Enum], stored: Any) -> Enum:
    return next((each for each in kind if to_json(each) == stored), None) or kind(stored)


def _dump_moment(moment: datetime) -> str:
    """With the name of its zone, as RFC 9557 adds it, since an offset knows no summer time."""
    zone = getattr(moment.tzinfo, "key", None)
    return f"{moment.isoformat()}[{zone}]" if zone else moment.isoformat()


def _load_moment(stored: Any) -> datetime:
    text, _, zone = _expect(stored, str).removesuffix("]").partition("[")
    if not zone:
        return datetime.fromisoformat(text)
    from zoneinfo import ZoneInfo

    return datetime.fromisoformat(text).astimezone(ZoneInfo(zone))


def literal_codec(choices: tuple[Any, ...]) -> Codec:
    if not any(isinstance(each, Enum) for each in choices):
        kinds = {type(each) for each in choices}
        return Codec(kinds.pop() if len(kinds) == 1 else object, from_json)
    return Codec(object, lambda j: next((each for each in choices if to_json(each) == j), j))


def union_codec(members: list[Codec]) -> Codec:
    if not members:
        raise Unstorable("a stream cannot be stored")
    if all(each.load is from_json for each in members):
        return ANY
    members = [each for each in members if each.kind is not NoneType]
    named: dict[str, Codec] = {}
    for member in members:  # `list[A] | list[B]` has two of one name
        name = member.kind.__name__
        named[f"{name} {len(named)}" if name in named else name] = member

    def read(stored: Any) -> tuple[Codec, Any]:
        """The first member that the JSON fits."""
        for member in members:
            if member.load is not from_json or isinstance(stored, member.kind):
                with suppress(Exception):
                    return member, member.load(stored)
        if any(each.load is from_json for each in members):
            return ANY, from_json(stored)
        return members[0], members[0].load(stored)  # its error says what is wrong

    def load(stored: Any) -> Any:
        if isinstance(stored, dict) and MEMBER in stored:
            return named[stored[MEMBER]].load(stored["value"])
        return None if stored is None else read(stored)[1]

    def dump(value: Any) -> Any:
        fitting = [name for name, each in named.items() if type(value) is each.kind]
        fitting = fitting or [name for name, each in named.items() if isinstance(value, each.kind)]
        if len(fitting) > 1:
            fitting = [name for name in fitting if _comes_back(named[name], value)] or fitting
        if value is None or not fitting:
            return to_json(value)
        stored = named[fitting[0]].dump(value)
        if len(members) == 1 or read(stored)[0] is named[fitting[0]]:
            return stored
        return {MEMBER: fitting[0], "value": stored}

    return Codec(object, load, dump)


def _comes_back(codec: Codec, value: Any) -> bool:
    try:
        return bool(codec.load(codec.dump(value)) == value)
    except Exception:
        return False


def model_codec(kind: Any) -> Codec:
    def load(stored: Any) -> Any:
        values = from_json(stored)
        if is_unchecked_model(kind):
            return kind.model_construct(**_expect(values, dict))
        return kind.model_validate(values, strict=False, by_name=True, by_alias=False)

    def dump(value: Any) -> Any:
        if not isinstance(value, kind):
            return to_json(value)
        return to_json(dump_model(value, by_alias=is_unchecked_model(kind)))

    if not is_unchecked_model(kind):
        _refuse_arbitrary_classes(kind.__pydantic_core_schema__)
    return Codec(kind, load, dump)


def pydantic_codec(hint: Any, kind: type) -> Codec:
    """URLs, addresses and the other types that pydantic knows."""
    refusal = Unstorable(f"a {getattr(hint, '__qualname__', hint)} cannot be stored")
    if kind is object or kind.__module__ in ("collections.abc", "builtins"):
        raise refusal
    try:
        from pydantic import TypeAdapter

        adapter: Any = TypeAdapter(hint)
    except Exception:
        raise refusal from None
    return Codec(
        kind,
        lambda stored: adapter.validate_python(from_json(stored), strict=False),
        lambda value: to_json(value, partial(adapter.dump_python, mode="json")),
    )


def _refuse_arbitrary_classes(schema: Any) -> None:
    """A model with `arbitrary_types_allowed` may hold what pydantic can check but not store."""
    if isinstance(schema, dict) and not schema.get("serialization_exclude"):
        if schema.get("type") == "is-instance":
            raise Unstorable(f"a {schema['cls'].__qualname__} cannot be stored")
        if "serialization" not in schema:
            schema = [schema[key] for key in schema.keys() - {"python_schema", "metadata"}]
    for inner in schema if isinstance(schema, list) else ():
        _refuse_arbitrary_classes(inner)


def _expect(stored: Any, kind: Any) -> Any:
    if not isinstance(stored, kind):
        raise TypeError(f"{json.dumps(to_json(stored))[:60]} is of another type")
    return stored
