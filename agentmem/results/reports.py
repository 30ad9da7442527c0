"""What the methods that say where work stands return."""

from typing import Any, TypedDict

from agentmem.results.errors import Advice
from agentmem.results.steps import SessionResult, WholeStep


class SessionHealth(SessionResult):
    """A session, and how its work is going."""

    # The first that applies of: unknown (a step may or may not have taken effect), failed (a step
    # has), running, waiting (for an answer), stopped (its job ended badly or was killed) and ok.
    # A finished session is ok, or `given up` if its job did not pass.
    health: str
    problem: bool  # whether the health is unknown, failed or stopped
    duration: float  # in seconds, from its first write to its last, or to now while it runs
    failed: int  # how many names have this status, as for the next three
    unknown: int
    running: int
    waiting: int
    exit_code: int | None  # of its job's last start, once that has ended


class StoppedStep(WholeStep, Advice):
    """A failed or unknown step, with what is known about its error."""


class StateSummary(TypedDict):
    state: dict[str, Any]  # the 500 keys that were set last
    more_keys: int  # how many older ones there are
    text: str  # what people have written in STATE.md


class ResumeResult(StateSummary):
    session: str
    finished: bool
    lost: bool  # whether steps may be missing from the record
    last: WholeStep | None  # the step completed last
    done: int  # how many names are done
    running: list[WholeStep]
    unknown: list[StoppedStep]  # these may or may not have taken effect
    failed: list[StoppedStep]
    waiting: list[WholeStep]  # for a person's answer; `why` is the question
    # Up to five, the newest first, that have an unknown or waiting step or an unfinished job.
    other_sessions: list[SessionHealth]
