"""The MCP tools. Each public method is one, and its docstring is what the model reads.

None takes a command or a path, and all return masked forms only.
"""

from typing import Annotated, Any, Literal

from pydantic import Field

from agentmem.exceptions import NotFound
from agentmem.memory import Memory
from agentmem.memory.recall import CONTEXT_BUDGET
from agentmem.values import ABSENT

MAX_ANSWER = 20_000  # characters
READ_ONLY = {"context", "resume", "show", "pending", "get", "errors", "recall"}
DESTRUCTIVE = {"set", "note", "forget"}  # a key's earlier value or note is gone

Session = Annotated[
    str | None, Field(description="Names the piece of work. Omit it for the server's own.")
]
Key = Annotated[str | None, Field(description="A later text with this key replaces this one.")]
Limit = Annotated[int, Field(ge=1, le=50)]

_STEP_FIELDS = ("number", "name", "status", "parent", "ended", "why", "data", "error", "fix")


class Tools:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory

    def context(
        self,
        task: Annotated[str | None, Field(description="What you are about to do.")] = None,
        budget: Annotated[int, Field(ge=0, le=MAX_ANSWER, description="Characters.")] = (
            CONTEXT_BUDGET
        ),
        session: Session = None,
    ) -> Any:
        """Read this first: the project's notes, where the work stands, known pitfalls, and the
        memories that bear on `task`."""
        return self._in(session).context(task, budget=budget)["text"]

    # Steps

    def resume(self, session: Session = None) -> Any:
        """Where to go on: the last completed step with its data, the steps that failed or whose
        outcome is unknown, and the state."""
        where = self._in(session).resume(masked=True)
        left = {kind: list(map(_brief, where[kind])) for kind in ("running", "unknown", "failed")}
        return where | left | {"last": where["last"] and _brief(where["last"])}

    def checkpoint(
        self,
        name: str,
        status: Literal["done", "started", "failed"] = "done",
        data: Annotated[Any, Field(description="Any JSON needed to go on from here.")] = None,
        why: Annotated[str | None, Field(description="The reason for this step.")] = None,
        parent: Annotated[
            str | int | None, Field(description="A step's name or number, if not the last done.")
        ] = None,
        session: Session = None,
    ) -> Any:
        """Record a step. Around a side effect, record it as `started` before and under the same
        name as `done` after, so that a crash in between shows as unknown."""
        memory = self._in(session)
        data = ABSENT if data is None else data
        step = memory.checkpoint(name, status=status, data=data, why=why, parent=parent)
        return _brief(step | {"data": None})

    def show(
        self,
        name: Annotated[str | int, Field(description="A step's name or number.")],
        session: Session = None,
    ) -> Any:
        """One step, with its status and data."""
        return _brief(self._in(session).show(name, masked=True))

    def pending(self, names: list[str], session: Session = None) -> Any:
        """Those of these step names that are not done yet."""
        return self._in(session).pending(names)

    def finish(
        self,
        summary: Annotated[str | None, Field(description="The outcome, kept for recall.")] = None,
        session: Session = None,
    ) -> Any:
        """Mark the session's work as complete. Refused while a step is running or unknown."""
        return self._in(session).finish(summary=summary)

    # State, notes and errors

    def get(self, key: str | None = None) -> Any:
        """Read a key of the project's state, or without `key` all of them."""
        value = self._memory.get(key, ABSENT, masked=True)
        if value is ABSENT:
            raise NotFound(f"there is no key {key!r}")
        return value if key is None else {"key": key, "value": value}

    def set(self, key: str, value: Annotated[Any, Field(description="Any JSON.")]) -> Any:
        """Set a key of the project's state, which says where things stand and outlives sessions."""
        return {"key": self._memory.set(key, value)["key"]}

    def note(
        self,
        text: str,
        key: Key = None,
        pin: Annotated[bool, Field(description="Keep it in `context` however old.")] = False,
    ) -> Any:
        """Keep a short preference or convention that every `context` should show."""
        return self._memory.note(text, key=key, pin=pin)

    def log_error(
        self,
        message: Annotated[str, Field(description="The error output, as it was printed.")],
        step: Annotated[str | None, Field(description="The step that failed.")] = None,
        fix: Annotated[str | None, Field(description="What solved it, if you know.")] = None,
        session: Session = None,
    ) -> Any:
        """Log an error. Returns its fingerprint, how often it has come up, and any known fix."""
        error = self._in(session).log_error(message, step=step, fix=fix)
        return {field: error[field] for field in ("fingerprint", "title", "count", "new", "fix")}

    def errors(
        self,
        query: Annotated[str | None, Field(description="Words that must all occur.")] = None,
        limit: Limit = 5,
    ) -> Any:
        """Logged errors with their fixes, the most recent first."""
        return self._memory.errors(query, limit=limit)

    def fix(
        self,
        fingerprint: Annotated[str, Field(description="From `log_error` or `errors`, or `last`.")],
        text: Annotated[str, Field(description="What solved it.")],
    ) -> Any:
        """Record the fix for an error, to be shown whenever the error comes up again."""
        error = self._memory.fix(fingerprint, text)
        return {field: error[field] for field in ("fingerprint", "title", "fix")}

    # Long-term memory

    def remember(
        self,
        text: str,
        key: Key = None,
        kind: Annotated[str | None, Field(description="Such as fact or decision.")] = None,
        tags: tuple[str, ...] = (),
    ) -> Any:
        """Keep a fact or a decision, worded to stand alone, for `recall` to find later."""
        return self._memory.remember(text, key=key, kind=kind, tag=tags)

    def recall(
        self, query: str, limit: Limit = 10, kind: str | None = None, tags: tuple[str, ...] = ()
    ) -> Any:
        """Search memories and notes, the best match first."""
        return self._memory.recall(query, limit=limit, kind=kind, tag=tags)

    def forget(
        self, name: Annotated[str | int, Field(description="Its id or key, as `recall` shows.")]
    ) -> Any:
        """Delete a note or a memory for good."""
        return self._memory.forget(name)

    def _in(self, session: str | None) -> Memory:
        return self._memory.in_session(session) if session else self._memory


def _brief(step: dict[str, Any]) -> dict[str, Any]:
    brief = {field: step[field] for field in _STEP_FIELDS if step.get(field) is not None}
    return brief | ({"abandoned": True} if step["abandoned"] else {})
