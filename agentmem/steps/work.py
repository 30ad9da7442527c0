"""A command or a function, as the rules see it."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Mapping, Sequence

    from agentmem.steps.model import Step
    from agentmem.store.leases import Lease
    from agentmem.values import Json, Record


class Attempt:
    """A step whose intent is on record."""

    def __init__(self, step: Step, lease: Lease, *, may_retry: bool) -> None:
        self.step, self.lease, self.may_retry = step, lease, may_retry


class Outcome:
    """What came of one attempt. `fields` are columns of its step."""

    def __init__(self, status: str, **fields: Json) -> None:
        self.status = status
        self.fields: Record = fields
        self.failure: Sequence[str | bytes] = ()  # for the error log, the most telling first
        self.final = False  # there is to be no retry
        self.lingers = False  # processes of the attempt live on
        self.stdin: Json = None  # what counted of stdin, as `Work.stdin_differs` will get it


class Work:
    kind: str
    shown: str  # without secrets
    arguments: bytes
    has_check = False
    words: Sequence[str] = ()  # a command line, in which to look for variables and a script
    environment: Mapping[str, str] = os.environ  # where those variables have their values
    script: str | None = None  # its text, if no file holds it
    found_script = ""  # the text of its script, once the request has been read
    may_have_nested = True  # asked after an attempt; False spares a look for nested steps

    def parts(self) -> dict[str, bytes]:
        """What else it is asked for, each under a label such as "the function".

        It is asked again after an attempt, since work is compared with what it left.
        """
        return {}

    def stdin_at_start(self, salt: str) -> Json:
        """What is known to count of stdin before an attempt, which a kill must not lose."""
        return None

    def stdin_differs(self, recorded: Json) -> bool:
        """Whether stdin is not what counted in an earlier attempt. It may block, to read a pipe."""
        return False

    def check(self, key: str) -> Outcome | Awaitable[Outcome | None] | None:
        """Ask the world: what to record if the work has happened, and None if it has not."""
        raise NotImplementedError

    def perform(self, attempt: Attempt) -> Outcome | Awaitable[Outcome]:
        raise NotImplementedError

    def close(self) -> None:
        """There will be no further attempt. Whoever made the work calls this."""

    def record(self, step: Step) -> None:
        """Store what else belongs to the attempt, in the write that records its outcome."""
