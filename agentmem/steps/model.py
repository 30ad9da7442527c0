"""A session and a step, as their rows hold them. Each annotated field is a column.

Times are Unix seconds. A *tick* is a reading of the session's clock, which counts its events and
so orders them on any number of hosts.
"""

from __future__ import annotations

import json
from types import SimpleNamespace

from agentmem.values.times import timestamp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.results import SessionResult, StepResult
    from agentmem.values import Record

RUNNING = "running"
DONE = "done"
FAILED = "failed"
WAITING = "waiting"  # for a person's answer
STARTED = "started"
INTERRUPTED = "interrupted"
UNKNOWN = (STARTED, INTERRUPTED)

CURRENT = "current"  # the newest of its name
SUPERSEDED = "superseded"
ABANDONED = "abandoned"

RESULT_CUT = 1  # its output or data was not kept whole
EFFECTS_CUT = 2  # nor was what it wrote for later steps of a CI job

DEFAULT_SESSION = "default"
PACKED = ("input", "data", "output", "effects", "listing", "kept")


class Session(SimpleNamespace):
    id: int = 0  # until its first write
    name: str
    created: float = 0.0
    updated: float = 0.0
    last_number: int = 0
    head: int | None = None  # the next step's parent
    done: int = 0  # how many names are done
    floor: int = 0  # rewinding below this needs compacted steps
    lost: int = 0  # unless 0: steps from before this tick may be missing from the record
    managed: int = 0  # another program keeps this history, and prunes it itself
    finished: float | None = None
    archived: float | None = None
    summary: str | None = None
    clock: int = 0
    changed: int = 0  # the last tick at which a step got another outcome
    rewinds: int = 0  # counted so that a rewound step gets a new idempotency key
    has_outputs: int = 0  # a step has named output files, which later steps may change
    empty_lists: str | None = None  # JSON: the tick at which `each` first found a list empty
    job: str | None = None  # the job of which this is one run
    job_call: str | None = None  # JSON: that job's masked command, and a hash of it
    exit_code: int | None = None  # of that job's last start, once it has ended
    lease: str | None = None  # held while that job runs

    def result(self) -> SessionResult:
        return {
            "name": self.name,
            "status": "archived" if self.archived else "finished" if self.finished else "open",
            "steps": self.last_number,
            "done": self.done,
            "created": timestamp(self.created or None),
            "updated": timestamp(self.updated or None),
            "finished": timestamp(self.finished),
            "summary": self.summary,
            "job": self.job,
        }


class Step(SimpleNamespace):
    """One attempt. The attempts at a name hand their lineage on: see lineage.py."""

    session: int
    number: int
    name: str
    status: str
    standing: str = CURRENT
    parent: int | None = None
    enclosing: int | None = None  # the step inside whose command or function this one was made
    fan: str | None = None  # the prefix, on the first step that has it
    item: str = ""  # which item of a fan-out it is or lies in, a line for each level
    item_of: str | None = None  # the prefix of the outermost of those fan-outs
    started: float
    ended: float | None = None
    exit_code: int | None = None
    why: str | None = None
    error: str | None = None
    fingerprint: str | None = None
    host: str | None = None
    conversation: str | None = None  # of the coding agent that made it
    lease: str | None = None  # set until the step's processes are known to have ended
    call: str | None = None  # JSON: what was asked for, as request.py describes it
    cut: int = 0  # RESULT_CUT or EFFECTS_CUT, if it cannot be replayed
    key: str | None = None  # the idempotency key
    tick: int = 0  # when it began or was last settled; 0 in a step from format 1
    first_tick: int | None = None  # when the name's first attempt began, unless that is `tick`
    first_done: int | None = None  # steps that first began after this tick follow it
    outcome: str | None = None  # a hash of the latest one, once the name has run again
    changed: int | None = None  # the tick at which it got that outcome
    earlier: str | None = None  # JSON: the outcomes before that, each with its first tick
    renewed: int | None = None  # steps nested in it are stale if they began before this tick
    refused: str | None = None  # JSON: the parts that differed at the last refusal
    ignored: str | None = None  # JSON: the parts that are no longer compared
    outputs: str | None = None  # JSON: its output files, each with a hash of its content
    masked: str | None = None  # the data as prompts get it, where only its writer could tell
    input: bytes | None = None  # this and the following are packed: see payloads.py
    data: bytes | None = None
    output: bytes | None = None
    effects: bytes | None = None  # JSON: what it wrote for later steps of a CI job
    listing: bytes | None = None  # JSON: the files in its outputs
    kept: bytes | None = None  # a tar archive of its outputs

    @property
    def called(self) -> Record:
        return json.loads(self.call) if self.call else {}

    @property
    def began(self) -> int:
        """The tick of the name's first attempt."""
        return self.tick if self.first_tick is None else self.first_tick

    def result(self) -> StepResult:
        """The step as users see it, without its payloads."""
        return {
            "number": self.number,
            "name": self.name,
            "status": self.status,
            "parent": self.parent,
            "abandoned": self.standing == ABANDONED,
            "superseded": self.standing == SUPERSEDED,
            "enclosing": self.enclosing,
            "started": timestamp(self.started),
            "ended": timestamp(self.ended),
            "duration": None if self.ended is None else round(self.ended - self.started, 3),
            "why": self.why,
            "command": self.called.get("command") if self.call else None,
            "exit_code": self.exit_code,
            "error": self.error,
            "fingerprint": self.fingerprint,
            "host": self.host,
            "key": self.key,
        }


SESSION_COLUMNS = tuple(Session.__annotations__)
STEP_COLUMNS = tuple(Step.__annotations__)
LIGHT_COLUMNS = STEP_COLUMNS[: STEP_COLUMNS.index("masked")]
