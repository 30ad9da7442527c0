"""A function's result on its way into the store and back."""

from __future__ import annotations

import sys
from contextlib import suppress
from weakref import WeakKeyDictionary

from agentmem.exceptions import BadInput
from agentmem.steps.functions.identity import innermost, name_of
from agentmem.steps.inputs import given_fields

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from agentmem.steps.functions.codecs import Codec
    from agentmem.values import Json, Record

_MARK = b'"agentmem:'  # begins each key under which plain.py puts what JSON has no form for
_known: WeakKeyDictionary[object, Codec] = WeakKeyDictionary()


class Returns:
    """What a function is annotated to return. Without an annotation that is JSON."""

    def __init__(self, function: object, names: Mapping[str, object] | None = None) -> None:
        """`names` are the local ones where the function was defined, if they are known."""
        inner = innermost(function)
        self._codec: Codec | None = None
        if hasattr(inner, "__code__") and "return" in _annotations(inner):
            self._codec = _known.get(inner) or _known.setdefault(inner, _codec_of(inner, names))

    def fields(self, result: Json) -> Record:
        """The columns that hold a result. Raises BadInput for one that has no form in JSON."""
        if self._codec:
            with suppress(Exception):  # it is not what its annotation says, and is kept even so
                return given_fields(data=self._codec.dump(result))
        with suppress(BadInput):
            return given_fields(data=result)
        from agentmem.steps.functions.plain import to_json

        try:
            return given_fields(data=to_json(result))
        except BadInput as error:
            raise BadInput(error.message.replace("--data", "its result")) from None
        except Exception as error:
            raise BadInput(f"its result is not JSON, and {error}") from None

    def fits(self, stored: Json) -> bool:
        try:
            self.load(stored, b"")
        except Exception:
            return False
        return True

    def load(self, stored: Json, raw: bytes) -> Json:
        """`stored` is parsed from `raw`. Raises if it does not fit the annotation."""
        if self._codec and stored is not None:
            return self._codec.load(stored)
        if _MARK in raw:
            from agentmem.steps.functions.plain import from_json

            return from_json(stored)
        return stored


def _annotations(function: Json) -> Record:
    if sys.version_info >= (3, 14):  # which evaluates them only now
        from annotationlib import Format, get_annotations

        return get_annotations(function, format=Format.FORWARDREF)
    annotations: Record = getattr(function, "__annotations__", {})
    return annotations


def _codec_of(function: Json, given_names: Mapping[str, object] | None) -> Codec:
    from collections.abc import Awaitable, Coroutine
    from types import SimpleNamespace
    from typing import get_args, get_origin, get_type_hints

    from agentmem.steps.functions.codecs import ANY
    from agentmem.steps.functions.hints import Codecs
    from agentmem.steps.functions.plain import Unstorable

    names = dict(given_names or {})
    names |= {each.__name__: each for each in getattr(function, "__type_params__", ())}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it has no value yet
            names[name] = cell.cell_contents
    # The other annotations may name what only a type checker imports.
    only_return = SimpleNamespace(__annotations__={"return": _annotations(function)["return"]})
    try:
        hint = get_type_hints(only_return, function.__globals__, names)["return"]
        if get_origin(hint) in (Awaitable, Coroutine):
            hint = get_args(hint)[-1]
        return Codecs(names).of(hint)
    except Unstorable as error:
        raise BadInput(
            f"what {name_of(function)} returns could not be replayed: {error}",
            "return a dataclass, a pydantic model or JSON, with just what you need",
        ) from None
    except Exception as error:  # an annotation is any expression
        if given_names is None:
            return ANY
        raise BadInput(
            f"the return type of {name_of(function)} cannot be found: {error}",
            "import it at run time, and not only under TYPE_CHECKING",
        ) from None
