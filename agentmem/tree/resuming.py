"""Where to go on in a session: the same facts as in the tree, as data."""

from __future__ import annotations

from agentmem.steps.model import FAILED, RUNNING, UNKNOWN, WAITING
from agentmem.steps.queries import last_done, whole
from agentmem.tree.health import other_sessions

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.project import Project
    from agentmem.results import Advice, ResumeResult, StoppedStep, WholeStep
    from agentmem.steps.model import Step

ANSWER_A_THREAD = "resume the thread with Command(resume=…)"


class Advisor:
    """What is known about the errors of a session's steps. Thousands may share one."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._known: dict[str, Advice] = {}

    def advice(self, fingerprint: str | None, step: str) -> Advice:
        from agentmem.layers.failures import Failures

        if fingerprint in self._known:
            return self._known[fingerprint]
        advice = Failures(self._project.files).advice(fingerprint, self._project.session, step)
        if fingerprint:
            self._known[fingerprint] = advice
        return advice


def resume(project: Project, *, masked: bool) -> ResumeResult:
    project.files.read("state")
    ledger, advisor = project.ledger, Advisor(project)
    session = ledger.session()
    last = last_done(ledger, session)
    left = ledger.table.not_done(session.id, whole=True)

    def shown(step: Step) -> WholeStep:
        result = whole(ledger, step, masked)
        if session.managed and masked:  # Another program's ids tell a reader nothing.
            result["data"] = None
        return result

    def stopped(*statuses: str) -> list[StoppedStep]:
        return [
            {**shown(step), **advisor.advice(step.fingerprint, step.name)}
            for step in left
            if step.status in statuses
        ]

    if unknown := stopped(*UNKNOWN):
        project.refresh()  # STATE.md may still say that it is running.
    return {
        "session": ledger.name,
        "finished": session.finished is not None,
        "lost": bool(session.lost),
        "last": shown(last) if last else None,
        "done": session.done,
        "running": [shown(step) for step in left if step.status == RUNNING],
        "unknown": unknown,
        "failed": stopped(FAILED),
        "waiting": [shown(step) for step in left if step.status == WAITING],
        "other_sessions": other_sessions(project.store, ledger.name),
        **project.files.state.summary(masked=masked),
    }
