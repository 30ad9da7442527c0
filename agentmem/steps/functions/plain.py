"""Python values as JSON. What JSON has no form for is an object with one marked key."""

from __future__ import annotations

import os
from base64 import b64decode, b64encode
from collections import deque
from collections.abc import Callable, Mapping, Set
from dataclasses import fields, is_dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from json import dumps
from math import isfinite
from typing import Any
from uuid import UUID

BYTES = "agentmem:bytes"  # in base64
FLOAT = "agentmem:float"  # nan, inf or -inf
_WRITTEN_AS_TEXT = ("ipaddress", "fractions", "pydantic.networks")


class Unstorable(TypeError):
    """A value or a type has no form in JSON."""


def refuse(value: object) -> Any:
    raise Unstorable(f"a {type(value).__qualname__} cannot be stored")


def to_json(value: Any, otherwise: Callable[[Any], Any] = refuse, *, named: bool = False) -> Any:
    """The value as JSON, which is the same for equal values. `otherwise` gets what has no form.

    With `named`, a dataclass or model lies under its class's name, so that two are told apart.
    """

    def convert(value: Any) -> Any:
        if isinstance(value, Enum):
            return convert(value.value)
        if value is None or isinstance(value, str | int):
            return value
        if isinstance(value, float):
            return value if isfinite(value) else {FLOAT: str(value)}
        if isinstance(value, list | tuple | deque):
            return [convert(item) for item in value]
        if isinstance(value, Mapping):
            return {key_text(convert(key)): convert(item) for key, item in value.items()}
        if isinstance(value, Set):  # its order differs from one process to the next
            return sorted(map(convert, value), key=dumps)
        if (members := _members(value)) is not None:
            return {type(value).__name__: convert(members)} if named else convert(members)
        if hasattr(type(value), "get_secret_value"):  # as text it is only asterisks
            return convert(value.get_secret_value())
        return _scalar(value, otherwise)

    return convert(value)


def from_json(stored: Any) -> Any:
    """The same, with each marked object turned back into what it stands for."""
    if isinstance(stored, list):
        return [from_json(item) for item in stored]
    if not isinstance(stored, dict):
        return stored
    if BYTES in stored:
        return b64decode(stored[BYTES])
    if FLOAT in stored:
        return float(stored[FLOAT])
    return {key: from_json(item) for key, item in stored.items()}


def key_text(key: Any) -> str:
    return key if isinstance(key, str) else dumps(key)


def is_model(kind: object) -> bool:
    """Whether it is a class of pydantic's making, which need not be installed to tell."""
    return isinstance(kind, type) and hasattr(kind, "__pydantic_root_model__")


def is_unchecked_model(kind: Any) -> bool:
    """The SDKs of model providers build their answers without validating them."""
    return is_model(kind) and not kind.model_construct.__module__.startswith("pydantic.")


def dump_model(model: Any, *, by_alias: bool = True) -> Any:
    # An SDK sends back only the fields that are set, so those that were not must stay unset.
    return model.model_dump(
        by_alias=by_alias,
        round_trip=True,
        exclude_unset=is_unchecked_model(type(model)),
        warnings=False,
    )


def _members(value: Any) -> Any:
    if is_dataclass(type(value)):
        return {each.name: getattr(value, each.name) for each in fields(value)}
    return dump_model(value) if is_model(type(value)) else None


def _scalar(value: Any, otherwise: Callable[[Any], Any]) -> Any:
    if isinstance(value, bytes | bytearray | memoryview):
        return {BYTES: b64encode(value).decode()}
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Decimal | UUID) or type(value).__module__ in _WRITTEN_AS_TEXT:
        return str(value)
    return otherwise(value)
