"""Carries what happens to steps into the error log and the Markdown files."""

from __future__ import annotations

from agentmem.steps.needs import Observer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from agentmem.layers.failures import Context
    from agentmem.layers.files import Files
    from agentmem.results import ErrorResult
    from agentmem.steps.model import Step
    from agentmem.steps.work import Work
    from agentmem.values import Notify, Record


class StepObserver(Observer):
    def __init__(self, files: Files, session: str, notify: Notify) -> None:
        self._files, self._session, self._notify = files, session, notify

    def notify(self, message: str) -> None:
        self._notify(message)

    def changed(self) -> None:
        self._files.refresh(self._session)

    def failed(self, step: Step, work: Work, texts: Sequence[str | bytes]) -> Record:
        from agentmem.layers.failures import Failures

        command = work.words or [work.shown]
        error = Failures(self._files).captured(
            texts, self._session, step.name, {"command": command}
        )
        self._announce(step, error)
        return {"error": error["title"], "fingerprint": error["fingerprint"]}

    def passed(self, step: Step, work: Work, fingerprint: str, is_retry: bool) -> None:
        from agentmem.layers.failures import Failures

        command = work.words or [work.shown]
        context: Context = {"command": command, "started": step.started, "is_retry": is_retry}
        Failures(self._files).passed(fingerprint, self._session, step.name, context)

    def _announce(self, step: Step, error: ErrorResult) -> None:
        from agentmem.errors.advice import advice_lines

        self.notify(f"{step.name} failed; logged as error {error['fingerprint']}")
        for line in advice_lines(error):
            self.notify(line)


class QuietObserver(StepObserver):
    """For a fan-out, which groups its failures at its end."""

    def _announce(self, step: Step, error: ErrorResult) -> None:
        pass
