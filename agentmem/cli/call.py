"""One call of a command: the options that all share, its `Memory`, and how it answers."""

from __future__ import annotations

import os
import sys

from agentmem.cli import output
from agentmem.exceptions import AgentmemError, NeedsDecision, NotFound
from agentmem.memory import Memory, memory_of
from agentmem.project import Project, to_stderr
from agentmem.steps.scope import tell_job
from agentmem.store.folder import NAME
from agentmem.values.text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Annotated

    from agentmem.values import Json
    from agentmem.ways import Way

_LISTED = 100


class Call:
    def __init__(
        self,
        *,
        json: Annotated[bool, "Answer in JSON."] = False,
        field: Annotated[str | None, "Print one field of the JSON answer.", "A.B"] = None,
        default: Annotated[str | None, "What to print if it is missing.", "TEXT"] = None,
        session: Annotated[str | None, "The session, as AGENTMEM_SESSION.", "NAME"] = None,
        dir: Annotated[str | None, "The memory's folder, as AGENTMEM_DIR.", "PATH"] = None,
    ) -> None:
        self.json, self.field, self.default = json, field, default
        self.session, self.dir = session, dir
        self._project: Project | None = None

    @property
    def project(self) -> Project:
        if not self._project:
            self._project = Project(self.dir, self.session)
        return self._project

    @property
    def memory(self) -> Memory:
        return memory_of(self.project)

    def close(self) -> None:
        if self._project:
            self._project.close()

    def refuse(self, error: AgentmemError) -> int:
        """Say why, with each way on as a command that can be pasted. Returns the exit status."""
        if isinstance(error, NeedsDecision):
            tell_job(error)
        to_stderr(error.worded(self.as_command))
        return error.exit_code

    def as_command(self, way: Way) -> str:
        """It names the folder unless a shell here would find that by itself."""
        path = self._project.dir if self._project else None
        above, name = os.path.split(path or "")
        is_near = name == NAME and os.path.join(os.path.abspath(""), "").startswith(
            os.path.join(above, "")
        )
        return way.as_command(None if is_near and not self.dir else path)

    def answer(self, result: Json, for_people: Callable[[], str | None]) -> None:
        """Print `result` in the form asked for. `for_people` returns text, or prints by itself."""
        if self.field is not None:
            value = _field(result, self.field, self.field)
            self.print_value(self.default if value is None and self.default is not None else value)
        elif self.json:
            output.write_json(result)
        elif text := for_people():
            output.write_text(text)

    def confirm(self, result: Json, text: str) -> None:
        """As `answer`, but silent in a script, whose own output it would get into."""
        self.answer(result, lambda: text if sys.stdout.isatty() else None)

    def listed(
        self, fetch: Callable[[int], list[Json]], limit: int | None, what: str
    ) -> list[Json]:
        """Up to `limit` items. Without one, JSON gets all, and people the first screens."""
        if limit is not None or self.json:
            return fetch(limit or 0)
        found = fetch(_LISTED + 1)
        if found[_LISTED:]:
            to_stderr(f"these are the {_LISTED} most recent {what}; --limit 0 lists all")
        return found[:_LISTED]

    def print_value(self, value: Json) -> None:
        """Text exactly as it is, unless a terminal would obey it; anything else as JSON."""
        if not isinstance(value, str) or (self.json and self.field is None):
            output.write_json(value)
        else:
            output.write(f"{printable(value) if sys.stdout.isatty() else value}\n")


def _field(value: Json, path: str, whole_path: str) -> Json:
    if isinstance(value, dict) and path in value:  # a key may itself hold dots
        return value[path]
    for at in [at for at, char in enumerate(path) if char == "."][::-1]:
        if isinstance(value, dict) and path[:at] in value:
            return _field(value[path[:at]], path[at + 1 :], whole_path)
    index, _, rest = path.partition(".")
    if isinstance(value, list) and index.removeprefix("-").isdecimal() and len(index) < 19:
        for item in value[int(index) :][:1] if int(index) >= -len(value) else ():
            return _field(item, rest, whole_path) if rest else item
    raise NotFound(f"there is no field {whole_path!r}")
