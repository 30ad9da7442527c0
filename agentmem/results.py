"""A `TypedDict` for each result of `Memory` and of `--json`. No command loads this module.

Times are UTC, as in 2025-03-31T12:00:00Z.
"""

from typing import Any, Literal, TypeAlias, TypedDict

# Steps and sessions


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


class LogResult(TypedDict):
    """What one attempt of a command wrote."""

    number: int  # of its step
    name: str
    status: str
    text: str  # as it arrived; bytes that are not UTF-8 show as U+FFFD
    left_out: int  # bytes from its middle that were not kept; a line in `text` marks the place


# Errors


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


# Where work stands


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


# Notes and state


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


# Long-term memory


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
    # A note's headings in NOTES.md, then the paragraph that leads up to it. One may say "Never".
    under: list[str]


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


# Upkeep


class Counts(TypedDict):
    """How many there are of each kind."""

    # Sessions that are not archived.
    sessions: int
    # Steps, abandoned and superseded ones included.
    steps: int
    # Keys of the state.
    keys: int
    notes: int
    errors: int
    # Long-term memories, superseded ones included.
    memories: int


class TransferResult(Counts):
    """How much an export holds, or how much of an import was new."""

    # Files that `compact` had written.
    archives: int


class StoreSize(Counts):
    """How much a store holds."""

    # What the database takes on the disk. A dry run cannot tell it for afterwards.
    bytes: int | None


class Removed(TypedDict):
    """How many of each kind left the database, or in a dry run would."""

    sessions: int
    steps: int
    memories: int
    errors: int


class CompactResult(TypedDict):
    """What `compact` did, or would do."""

    # Whether nothing was changed.
    dry_run: bool
    # Whether what left the database was deleted without an archive.
    purge: bool
    removed: Removed
    # The names of the new archives, each of which `import_` takes.
    archives: list[str]
    before: StoreSize
    after: StoreSize


class LayerSize(TypedDict):
    """How full one part of the memory is."""

    # One of notes, state, errors, memories, steps, database and archive.
    name: str
    size: int
    # The size up to which it works best, if there is one. No write is refused beyond it.
    limit: int | None
    # What `size` and `limit` count, such as characters or bytes.
    unit: str
    # What to do about it, once it is beyond the limit.
    advice: str | None


class DoctorResult(TypedDict):
    """The health of the store and of its files."""

    # Whether there is no problem at all.
    ok: bool
    # The database's path, or its server and project.
    store: str
    # Whether the database itself is damaged, and not just a file beside it.
    damaged: bool
    # A sentence for each problem.
    problems: list[str]
    # A sentence for each thing that a repair did.
    repaired: list[str]
    # The sessions that may have lost steps.
    lost: list[str]
    # Empty while the database is damaged.
    layers: list[LayerSize]
    # What to do next.
    advice: list[str]


# Coding agents


class FileChange(TypedDict):
    path: str  # from the current folder
    action: Literal["create", "update", "remove"]
    diff: str  # in unified form


class SetupResult(TypedDict):
    agent: str
    dry_run: bool  # if so, the changes were only shown
    changes: list[FileChange]
    parts: dict[str, bool]  # whether each part of the hook's work is on


# Batches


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
