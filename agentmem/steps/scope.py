"""Which session a call belongs to, and inside which step it is made."""

from __future__ import annotations

import json
import os
import time
from contextvars import ContextVar
from os.path import realpath

from agentmem.exceptions import BadInput
from agentmem.values.checks import check_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.exceptions import NeedsDecision
    from agentmem.steps.ledger import Ledger
    from agentmem.steps.model import Step
    from agentmem.steps.rules import Facts
    from agentmem.values import Json

VARIABLE = "AGENTMEM_STEP"
JOB_VARIABLE = "AGENTMEM_JOB"  # JSON: the run's session, when that began, and its file of refusals

_CI_RUNS = {
    "GITHUB_ACTIONS": ("github", "GITHUB_RUN_ID", "GITHUB_JOB"),
    "GITLAB_CI": ("gitlab", "CI_PIPELINE_ID", "CI_JOB_NAME"),
}


class Enclosing:
    """The innermost running step. A command gets it in `VARIABLE`, and a function in `inside`."""

    def __init__(self, folder: str, session: str, number: int, name: str) -> None:
        self.folder, self.session, self.number, self.name = folder, session, number, name
        self.was_used = False  # by a call in this process, so that steps may be nested in it

    def as_variable(self) -> str:
        return json.dumps([self.folder, self.session, self.number, self.name])


inside: ContextVar[Enclosing | None] = ContextVar(VARIABLE, default=None)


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


def running_job() -> tuple[str, float, str] | None:
    """The session, start and file of refusals of the job under which this process runs."""
    parts = _listed(JOB_VARIABLE, [str, float, str])
    return (parts[0], parts[1], parts[2]) if parts else None


def tell_job(refusal: NeedsDecision) -> None:
    """A script may swallow a refusal, and its job must not then pass for complete."""
    try:
        if job := running_job():
            with open(os.open(job[2], os.O_WRONLY | os.O_APPEND), "w") as file:
                file.write(json.dumps(refusal.message) + "\n")
    except OSError:
        pass  # the job has ended


class Scope:
    """The enclosing step, if it is one of this folder's and session's."""

    def __init__(self, folder: str, session: str) -> None:
        self._folder, self._session = folder, session
        self._inherited = _inherited()

    def enclosing(self) -> Enclosing | None:
        step = inside.get() or self._inherited
        if not step or step.session != self._session:
            return None
        if step.folder != self._folder and realpath(step.folder) != realpath(self._folder):
            return None
        step.was_used = True
        return step

    def full_name(self, name: str) -> str:
        name = check_name(name, "step name")
        if name[0] == "/":
            return check_name(name.lstrip("/"), "step name")
        enclosing = self.enclosing()
        return check_name(f"{enclosing.name}/{name}", "step name") if enclosing else name

    def full_prefix(self, prefix: str) -> str:
        """Scoping trims a name's ends, but a prefix may be empty or end in a space."""
        return self.full_name(prefix + "x")[:-1]

    def within(self, step: Step) -> Enclosing:
        return Enclosing(self._folder, self._session, step.number, step.name)


def _inherited() -> Enclosing | None:
    parts = _listed(VARIABLE, [str, str, int, str])
    return Enclosing(*parts) if parts and 0 < parts[2] < 2**62 else None


def _listed(variable: str, types: list[type]) -> list[Json] | None:
    try:
        parts = json.loads(text) if (text := os.environ.get(variable)) else None
    except (ValueError, RecursionError):
        return None
    return parts if isinstance(parts, list) and list(map(type, parts)) == types else None


def is_number(name: str) -> bool:
    return name.startswith("#") and name[1:].isdecimal()


def refuse_number(name: str) -> None:
    if is_number(name):
        raise BadInput(f"{name} is how a step's number is written, so no step can be called that")


def conversation(ledger: Ledger) -> str | None:
    """That of the coding agent which makes this call. Only the unnamed session asks for it."""
    if ledger.named:
        return None
    from agentmem.steps import conversations

    return conversations.current(ledger.store.folder)


def note_age(ledger: Ledger, facts: Facts, step: Step) -> None:
    """Whether a done step may belong to other work than the caller's."""
    if ledger.job_began:
        facts.old = (step.ended or step.started) < ledger.job_began
    elif not ledger.named:
        from agentmem.steps import conversations, rules

        facts.old = rules.is_old(step.ended or step.started, time.time())
        if step.conversation and conversation(ledger):
            folder, at = ledger.store.folder, step.ended or step.started
            facts.foreign = not conversations.carries_on(folder, step.conversation, at)
            facts.inherited = not facts.foreign and step.conversation != conversation(ledger)
