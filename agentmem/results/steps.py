"""What the methods on steps and sessions return. Times are UTC, as in 2025-03-31T12:00:00Z."""

from typing import Any, TypedDict


class StepResult(TypedDict):
    """One attempt at a step."""

    number: int  # 1, 2, 3 … in its session, never reused
    name: str
    status: str  # done, failed, running, waiting, started or interrupted
    parent: int | None  # the number of the step that it hangs from in the tree
    abandoned: bool  # by a rewind
    superseded: bool  # by a later attempt
    enclosing: int | None  # the number of the step inside which it was made
    started: str | None
    ended: str | None
    duration: float | None  # in seconds
    why: str | None
    command: str | None  # the command or call, without secrets
    exit_code: int | None
    error: str | None  # the title of its error, or why it was interrupted
    fingerprint: str | None  # of its error
    host: str | None
    key: str | None  # its idempotency key


class WholeStep(StepResult):
    """A step with its payloads. Only data has a masked form, so a masked step has no input."""

    input: Any
    data: Any


class ShownStep(WholeStep):
    stdout: str | None  # what a skip replays; None in a masked step
    stale: list[str]  # why it is stale, if it is


class RunResult(StepResult):
    """The step that `run` ran or skipped."""

    skipped: bool


class BeginResult(WholeStep):
    """The step that `begin` claimed, or found done."""

    skipped: bool  # it is done, so leave the work undone


class Forecast(TypedDict):
    """What `run` would do."""

    name: str
    action: str  # run, skip, check, wait or refuse
    reasons: list[str]


class RewindResult(TypedDict):
    session: str
    step: int  # the number of the step that work goes on from, or 0
    abandoned: int  # how many attempts
    repeats: list[str]  # the names that were done, and will run again
    dry_run: bool


class SessionResult(TypedDict):
    name: str
    status: str  # open, finished or archived
    steps: int  # how many attempts it has had
    done: int  # how many names are done
    created: str | None
    updated: str | None
    finished: str | None
    summary: str | None
    job: str | None  # the job of which it is one run


class JobResult(SessionResult):
    """The session of the run that `job` started or resumed."""

    exit_code: int  # the script's
    resumed: bool


class FailureGroup(TypedDict):
    """The items of a fan-out that stopped for one reason."""

    status: str  # failed, interrupted or refused
    error: str
    fingerprint: str | None
    count: int
    names: list[str]  # the first few


class EachResult(TypedDict):
    ran: int  # items that this call completed
    skipped: int  # items that were done already
    failed: int
    undecided: int  # items that are unknown or were refused
    stopped: bool  # by --max-failures, so that some items may not have been tried
    failures: list[FailureGroup]
    exit_code: int  # 0 only if every item is done
