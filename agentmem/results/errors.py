"""What the methods for errors and their fixes return."""

from typing import TypedDict


class SimilarError(TypedDict):
    """Another error, which has a fix and may have the same cause."""

    fingerprint: str
    title: str
    fix: str


class Advice(TypedDict):
    """What is known about getting past an error."""

    # The newest fix that someone recorded for this very error.
    fix: str | None
    # Without such a fix, the most similar error that has one.
    similar: SimilarError | None
    # What had changed when a step last passed after this error. It is an observation, not a fix.
    hint: str | None


class ErrorResult(Advice):
    """An error, with all of its repeats counted as one."""

    # The id that every report of this cause gets.
    fingerprint: str
    # The line that names the cause.
    title: str
    # How often it was logged; 0 for a message that was only looked up.
    count: int
    # Whether it had not been logged before.
    new: bool
    # UTC times, such as 2025-03-31T12:00:00Z; None if it was never logged.
    first_seen: str | None
    last_seen: str | None
    # The lines around the cause in its first report, without secrets.
    message: str
