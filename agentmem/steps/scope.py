"""Which session a call belongs to, and inside which step it is made."""

from __future__ import annotations

import json
import os
from contextvars import ContextVar
from os.path import realpath

from agentmem.values.checks import check_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.values import Json

# The innermost running step: [folder, session, number, name]. A command gets it in its
# environment, and a function in its context.
VARIABLE = "AGENTMEM_STEP"
inside: ContextVar[Json] = ContextVar(VARIABLE, default=None)

_CI_RUNS = {
    "GITHUB_ACTIONS": ("github", "GITHUB_RUN_ID", "GITHUB_JOB"),
    "GITLAB_CI": ("gitlab", "CI_PIPELINE_ID", "CI_JOB_NAME"),
}


def session_name(given: str | None) -> str | None:
    """The session that the caller or the environment names, or None for the unnamed one."""
    if given is None:
        given = os.environ.get("AGENTMEM_SESSION") or ci_session()
    return None if given is None else check_name(given, "session name")


def legs_would_share(given: str | None) -> bool:
    """GitHub's matrix legs have the same variables, so on a shared store only a name parts them."""
    return (
        given is None
        and not os.environ.get("AGENTMEM_SESSION")
        and all(map(os.environ.get, ("GITHUB_ACTIONS", "AGENTMEM_URL")))
    )


def ci_session() -> str | None:
    """One session for all attempts at a job, and another for the next pipeline."""
    for flag, (system, run, job) in _CI_RUNS.items():
        if os.environ.get(flag) and os.environ.get(run):
            return f"{system}-{os.environ[run]}-{os.environ.get(job, 'job')}"
    return None


class Scope:
    """The enclosing step, if it is one of this folder's and session's."""

    def __init__(self, folder: str, session: str) -> None:
        self._folder, self._session = folder, session
        try:
            self._inherited = json.loads(os.environ.get(VARIABLE) or "null")
        except ValueError:
            self._inherited = None

    def enclosing(self) -> tuple[int, str] | None:
        step = inside.get() or self._inherited
        if not isinstance(step, list) or len(step) != 4 or step[1] != self._session:
            return None
        here = step[0] == self._folder or realpath(step[0]) == realpath(self._folder)
        return (step[2], step[3]) if here else None

    def full_name(self, name: str) -> str:
        name = check_name(name, "step name")
        if name[0] == "/":
            return check_name(name.lstrip("/"), "step name")
        enclosing = self.enclosing()
        return check_name(f"{enclosing[1]}/{name}", "step name") if enclosing else name

    def within(self, number: int, name: str) -> Json:
        return [self._folder, self._session, number, name]
