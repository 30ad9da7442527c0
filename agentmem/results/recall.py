"""What the methods of long-term memory return."""

from typing import TypedDict


class MemoryResult(TypedDict):
    """A memory, or a note where `recall` or `forget` has found one."""

    # A number for a memory, and the note's own id for a note.
    id: int | str
    # The name under which a newer text supersedes it.
    key: str | None
    # Such as fact, decision, document or summary. A note's is note.
    kind: str
    # The text, without secrets.
    text: str
    # The conversation or document that it is from.
    source: str | None
    # Its labels, in alphabetical order.
    tags: list[str]
    # When it happened, in UTC, such as 2025-03-31T12:00:00Z.
    at: str
    # When it stops being recalled, or None for never.
    expires: str | None


class Remembered(MemoryResult):
    """The memory that holds a text from now on."""

    # False if the store held the text already.
    new: bool
    # The id of the memory that had this key before.
    superseded: int | None
    # Up to three other memories with mostly the same words, which are kept too.
    similar: list[MemoryResult]


class RememberedDocument(TypedDict):
    """What changed when a document's sections became memories."""

    # The document's name, which `recall --source` and `forget` take.
    source: str
    # How many sections it has now.
    sections: int
    # How many of those are new, have another text, and are as they were.
    added: int
    updated: int
    unchanged: int
    # How many sections it has lost since it was last given.
    removed: int


class Recalled(MemoryResult):
    """A memory or note that matches a query."""

    # Its share of the best match's score, from 0 to 1. It does not compare between queries.
    score: float


class ForgottenMemory(MemoryResult):
    """A memory that is gone for good."""

    # The id that it has in exports and archives.
    uid: str


class ForgottenNote(MemoryResult):
    """A note that is gone for good."""

    # Whether it was pinned, and whether it was in the prompt.
    pinned: bool
    in_prompt: bool
    # When it was written, which `at` says too.
    created: str


Forgotten = ForgottenMemory | ForgottenNote


class Context(TypedDict):
    """What an agent reads at the start of a task."""

    # The text for the prompt, which is never longer than the budget.
    text: str
    # How many notes, steps, paragraphs, keys, errors or memories the text has no room for.
    left_out: dict[str, int]
