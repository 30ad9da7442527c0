"""What `Memory.logs` returns."""

from typing import TypedDict


class LogResult(TypedDict):
    """What one attempt of a command wrote."""

    number: int  # of its step
    name: str
    status: str
    text: str  # as it arrived; bytes that are not UTF-8 show as U+FFFD
    left_out: int  # bytes from its middle that were not kept; a line in `text` marks the place
