"""What `batch` answers."""

from typing import Any, Literal, TypeAlias, TypedDict


class WayOn(TypedDict):
    """One way on from a refusal."""

    purpose: str  # such as "it happened"
    command: str | None  # None means: make the same request, with these options added
    arguments: list[Any]
    options: dict[str, Any]


class Success(TypedDict):
    ok: Literal[True]
    result: Any  # what the method of that name returns


class Refusal(TypedDict):
    ok: Literal[False]
    error: str
    exit_code: int  # as the command would have ended
    ways: list[WayOn]


Answer: TypeAlias = Success | Refusal
