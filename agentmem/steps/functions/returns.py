"""A function's result on its way into the store and back."""

from __future__ import annotations

import sys
from contextlib import suppress
from types import FunctionType
from weakref import WeakKeyDictionary

from agentmem.exceptions import BadInput
from agentmem.steps.functions.identity import innermost, name_of
from agentmem.steps.inputs import given_fields

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from agentmem.steps.functions.codecs import Codec
    from agentmem.values import Json, Record

_MARK = b'"agentmem:'  # begins each key under which plain.py puts what JSON has no form for
# By function, and by the classes among the arguments.
_known: WeakKeyDictionary[object, dict[tuple[type, ...], Codec | None]] = WeakKeyDictionary()


class Returns:
    """What a function is annotated to return. Without an annotation that is JSON."""

    def __init__(
        self,
        function: object,
        args: Sequence[Json],
        kwargs: Record,
        names: Mapping[str, object] | None = None,
    ) -> None:
        """`names` are the local ones where the function was defined, if they are known."""
        inner = innermost(function)
        self._codec: Codec | None = None
        if not isinstance(inner, FunctionType) or "return" not in (
            annotations := _annotations(inner)
        ):
            return
        if kwargs.get("stream") is True and "Stream" in str(annotations["return"]):
            raise BadInput("a stream could not be replayed: read it to its end inside the step")
        classes = tuple(each for each in (*args, *kwargs.values()) if isinstance(each, type))
        codecs = _known.setdefault(inner, {})
        if classes not in codecs:
            codecs[classes] = _codec_of(inner, classes, names)
        self._codec = codecs[classes]

    def fields(self, result: Json) -> Record:
        """The columns that hold a result. Raises BadInput for one that has no form in JSON."""
        if self._codec:
            with suppress(Exception):  # it is not what its annotation says, and is kept even so
                return given_fields(data=self._codec.dump(result))
        try:
            return given_fields(data=result)
        except BadInput:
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


def _codec_of(
    function: Json, classes: tuple[type, ...], given_names: Mapping[str, object] | None
) -> Codec | None:
    """None where JSON says it all."""
    from collections.abc import Awaitable, Coroutine
    from types import SimpleNamespace
    from typing import get_args, get_origin, get_type_hints

    from agentmem.steps.functions.hints import Codecs
    from agentmem.steps.functions.plain import Unstorable, from_json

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
        if len(classes) == 1:
            hint = _for_class(hint, classes[0], str(_annotations(function)))
        codec = Codecs(names).of(hint)
        return None if codec.load is from_json else codec
    except Unstorable as error:
        raise BadInput(
            f"what {name_of(function)} returns could not be replayed: {error}",
            "return a dataclass, a pydantic model or JSON, with just what you need",
        ) from None
    except Exception as error:  # an annotation is any expression
        if given_names is None:
            return None
        raise BadInput(
            f"the return type of {name_of(function)} cannot be found: {error}",
            "import it at run time, and not only under TYPE_CHECKING",
        ) from None


def _for_class(hint: Json, given: type, annotations: str) -> Json:
    """`def extract(kind: type[T]) -> list[T]` returns a list of the class that it is given."""
    from typing import TypeVar

    generic_model = getattr(hint, "__pydantic_generic_metadata__", {})
    variables = generic_model.get("parameters") or getattr(hint, "__parameters__", (hint,))
    if len(variables) != 1 or not isinstance(variables[0], TypeVar):
        return hint
    if f"ype[{variables[0].__name__}]" not in annotations.replace("~", ""):
        return hint
    return given if hint is variables[0] else hint[given]
