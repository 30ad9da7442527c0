"""What the methods for notes and state return."""

from typing import Any, TypedDict


class InitResult(TypedDict):
    dir: str  # the absolute path of the memory's folder


class NoteResult(TypedDict):
    id: str  # follows from the key or, without one, from the text
    key: str | None  # a later note with this key replaces it
    text: str
    pinned: bool  # it stays in the prompt, however old it is
    in_prompt: bool  # whether `context` carries it now
    created: str  # when it was last noted, in UTC


class SavedNote(NoteResult):
    left_prompt: list[str]  # the ids of the notes for which there is no room any more


class SetResult(TypedDict):
    key: str
    value: Any  # as `get` will return it; after an increment, the sum


class UnsetResult(TypedDict):
    key: str
