"""The MCP tools. Each public method is one, and its docstring is what the model reads.

None takes a command or a path, and all return masked forms only. JSON answers are objects, since
Gemini CLI rejects an array.
"""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

from pydantic import Field

from agentmem.exceptions import NotFound
from agentmem.memory import CONTEXT_BUDGET, Memory
from agentmem.values import ABSENT

MAX_ANSWER = 20_000  # characters
READ_ONLY = {"context", "resume", "show", "pending", "get", "errors", "recall"}
DESTRUCTIVE = {"forget"}  # Codex cancels such a call wherever it cannot ask its user

Session = Annotated[
    str | None, Field(description="Names the piece of work. Omit it for the server's own.")
]
Key = Annotated[str | None, Field(description="A later text with this key replaces this one.")]
Name = Annotated[str | int, Field(description="A step's name or number.")]
Why = Annotated[str | None, Field(description="The reason for this step.")]
Answer = Mapping[str, object]
Limit = Annotated[int, Field(ge=1, le=50)]

_STEP_FIELDS = (
    "number", "name", "status", "parent", "ended", "why", "data", "error", "fix", "similar", "hint",
)  # fmt: skip


class Tools:
    def __init__(self, open_memory: Callable[[], Memory]) -> None:
        self._open_memory = open_memory

    @property
    def _memory(self) -> Memory:
        return self._open_memory()

    def context(
        self,
        task: Annotated[str | None, Field(description="What you are about to do.")] = None,
        budget: Annotated[int, Field(ge=0, le=MAX_ANSWER, description="Characters.")] = (
            CONTEXT_BUDGET
        ),
        session: Session = None,
    ) -> str:
        """Read this first: the project's notes, where the work stands, known pitfalls, and the
        memories that bear on `task`."""
        return self._in(session).context(task, budget=budget)["text"]

    # Steps

    def resume(self, session: Session = None) -> Answer:
        """Where to go on: the last completed step with its data, the steps that failed or whose
        outcome is unknown, and the state."""
        where = self._in(session).resume(masked=True)
        return {
            **where,
            "last": where["last"] and _brief(where["last"]),
            "running": list(map(_brief, where["running"])),
            "waiting": list(map(_brief, where["waiting"])),
            "unknown": list(map(_brief, where["unknown"])),
            "failed": list(map(_brief, where["failed"])),
        }

    def begin(
        self,
        name: str,
        input: Annotated[
            Any, Field(description="Any JSON that says what is to be done, such as a recipient.")
        ] = None,
        why: Why = None,
        idempotent: Annotated[bool, Field(description="It is always safe to repeat.")] = False,
        again: Annotated[bool, Field(description="It is new work under a used name.")] = False,
        session: Session = None,
    ) -> Answer:
        """Call this before a side effect that must not happen twice. If `skipped` is true, it is
        done already: leave it. Otherwise do it, and then call `checkpoint` with the same name.
        Refused if it may have happened, or was done for another input."""
        memory = self._in(session)
        input = ABSENT if input is None else input
        step = memory.begin(name, input=input, why=why, idempotent=idempotent, again=again)
        masked = _brief(memory.show(step["number"], masked=True))
        key = {} if step["skipped"] else {"idempotency_key": step["key"]}
        return {"skipped": step["skipped"], **masked, **key}

    def checkpoint(
        self,
        name: str,
        status: Literal["done", "started", "failed"] = "done",
        data: Annotated[Any, Field(description="Any JSON needed to go on from here.")] = None,
        why: Why = None,
        parent: Annotated[
            str | int | None, Field(description="A step's name or number, if not the last done.")
        ] = None,
        session: Session = None,
    ) -> Answer:
        """Record a step, or how one that you began has ended. `failed` means that it had no
        effect, so that trying again is safe."""
        memory = self._in(session)
        data = ABSENT if data is None else data
        step = memory.checkpoint(name, status=status, data=data, why=why, parent=parent)
        return _brief({**step, "data": None})

    def settle(
        self,
        name: Annotated[str | int | None, Field(description="A step's name or number.")] = None,
        prefix: Annotated[str | None, Field(description="Or all that need it under this.")] = None,
        done: Annotated[bool, Field(description="It happened, and still holds.")] = False,
        failed: Annotated[bool, Field(description="It is to be done again.")] = False,
        data: Annotated[Any, Field(description="With `done`, any JSON: its result.")] = None,
        stdout: Annotated[str | None, Field(description="With `done`, what it printed.")] = None,
        session: Session = None,
    ) -> Answer:
        """Decide on a step whose outcome is unknown, or that has changed or is stale. Find out
        first whether it happened, and then give either `done` or `failed`."""
        steps = self._in(session).settle(
            () if name is None else name,
            prefix=prefix,
            done=done,
            failed=failed,
            stdout=stdout,
            data=ABSENT if data is None else data,
        )
        return {"settled": [_brief({**step, "data": None}) for step in steps]}

    def show(
        self,
        name: Name,
        session: Session = None,
    ) -> Answer:
        """One step, with its status and data."""
        return _brief(self._in(session).show(name, masked=True))

    def pending(self, names: list[str], session: Session = None) -> Answer:
        """Those of these step names that are not done yet."""
        return {"pending": self._in(session).pending(names)}

    def finish(
        self,
        summary: Annotated[str | None, Field(description="The outcome, kept for recall.")] = None,
        session: Session = None,
    ) -> Answer:
        """Mark the session's work as complete. Refused while a step is running or unknown."""
        return self._in(session).finish(summary=summary)

    # State, notes and errors

    def get(self, key: str | None = None) -> Answer:
        """Read a key of the project's state, or without `key` all of them."""
        value = self._memory.get(key, ABSENT, masked=True)
        if value is ABSENT:
            raise NotFound(f"there is no key {key!r}")
        return value if key is None else {"key": key, "value": value}

    def set(self, key: str, value: Annotated[Any, Field(description="Any JSON.")]) -> Answer:
        """Set a key of the project's state, which says where things stand and outlives sessions."""
        return {"key": self._memory.set(key, value)["key"]}

    def note(
        self,
        text: str,
        key: Key = None,
        pin: Annotated[bool, Field(description="Keep it in `context` however old.")] = False,
    ) -> Answer:
        """Keep a short preference or convention that every `context` should show."""
        return self._memory.note(text, key=key, pin=pin)

    def log_error(
        self,
        message: Annotated[str, Field(description="The error output, as it was printed.")],
        step: Annotated[str | None, Field(description="The step that failed.")] = None,
        fix: Annotated[str | None, Field(description="What solved it, if you know.")] = None,
        session: Session = None,
    ) -> Answer:
        """Log an error. Returns its fingerprint, how often it has come up, and any known fix:
        its own, or under `similar` that of an error like it."""
        error = self._in(session).log_error(message, step=step, fix=fix)
        return _only(error, "fingerprint", "title", "count", "new", "fix", "similar", "hint")

    def errors(
        self,
        query: Annotated[str | None, Field(description="Words that must all occur.")] = None,
        limit: Limit = 5,
    ) -> Answer:
        """Logged errors with their fixes, the most recent first."""
        return {"errors": self._memory.errors(query, limit=limit)}

    def fix(
        self,
        fingerprint: Annotated[str, Field(description="From `log_error` or `errors`, or `last`.")],
        text: Annotated[str, Field(description="What solved it.")],
    ) -> Answer:
        """Record the fix for an error, to be shown whenever the error comes up again."""
        return _only(self._memory.fix(fingerprint, text), "fingerprint", "title", "fix")

    # Long-term memory

    def remember(
        self,
        text: str,
        key: Key = None,
        kind: Annotated[str | None, Field(description="Such as fact or decision.")] = None,
        tags: tuple[str, ...] = (),
        expires: Annotated[str | None, Field(description="A time such as 30d, or a date.")] = None,
    ) -> Answer:
        """Keep a fact or a decision, worded to stand alone, for `recall` to find later."""
        return self._memory.remember(text, key=key, kind=kind, tag=tags, expires=expires)

    def recall(
        self, query: str, limit: Limit = 10, kind: str | None = None, tags: tuple[str, ...] = ()
    ) -> Answer:
        """Search memories and notes, the best match first. Read a note together with `under`,
        its headings, which may say that it must never be done."""
        return {"memories": self._memory.recall(query, limit=limit, kind=kind, tag=tags)}

    def forget(
        self, name: Annotated[str | int, Field(description="Its id or key, as `recall` shows.")]
    ) -> Answer:
        """Delete a note or a memory for good."""
        return {"forgotten": self._memory.forget(name)}

    def _in(self, session: str | None) -> Memory:
        return self._memory.in_session(session) if session else self._memory


def _only(result: Answer, *fields: str) -> Answer:
    return {field: result[field] for field in fields if field in result}


def _brief(step: Answer) -> Answer:
    """Without the fields that are empty, which would only fill the prompt."""
    brief = {field: step[field] for field in _STEP_FIELDS if step.get(field) is not None}
    return brief | {field: step[field] for field in ("stale", "abandoned") if step.get(field)}
