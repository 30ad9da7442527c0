"""A session and a step, as their rows hold them. The columns are explained in store/schema.py."""

from __future__ import annotations

import json
from types import SimpleNamespace

from agentmem.values.times import timestamp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.values import Record

RUNNING = "running"
DONE = "done"
FAILED = "failed"
STARTED = "started"
INTERRUPTED = "interrupted"
UNKNOWN = (STARTED, INTERRUPTED)

CURRENT = "current"
SUPERSEDED = "superseded"
ABANDONED = "abandoned"

DEFAULT_SESSION = "default"
PACKED = ("input", "data", "output", "effects")


class Session(SimpleNamespace):
    id: int = 0  # until its first write
    name: str
    created: float = 0.0
    updated: float = 0.0
    last_number: int = 0
    head: int | None = None
    done: int = 0
    floor: int = 0
    lost: int = 0
    managed: int = 0
    finished: float | None = None
    archived: float | None = None
    summary: str | None = None

    def record(self) -> Record:
        return {
            "name": self.name,
            "status": "archived" if self.archived else "finished" if self.finished else "open",
            "steps": self.last_number,
            "done": self.done,
            "created": timestamp(self.created or None),
            "updated": timestamp(self.updated or None),
            "finished": timestamp(self.finished),
            "summary": self.summary,
        }


class Step(SimpleNamespace):
    session: int
    number: int
    name: str
    status: str
    standing: str = CURRENT
    parent: int | None = None
    enclosing: int | None = None
    fan: str | None = None
    started: float
    ended: float | None = None
    exit_code: int | None = None
    why: str | None = None
    error: str | None = None
    fingerprint: str | None = None
    host: str | None = None
    lease: str | None = None
    call: str | None = None
    cut: int = 0
    masked: str | None = None
    input: bytes | None = None
    data: bytes | None = None
    output: bytes | None = None
    effects: bytes | None = None

    @property
    def called(self) -> Record:
        return json.loads(self.call) if self.call else {}

    def record(self) -> Record:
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
        }


SESSION_COLUMNS = tuple(Session.__annotations__)
STEP_COLUMNS = tuple(Step.__annotations__)
LIGHT_COLUMNS = STEP_COLUMNS[: STEP_COLUMNS.index("masked")]
