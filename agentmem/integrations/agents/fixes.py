"""Logs an agent's failed calls, shows it known fixes, and learns when a command passes again."""

from __future__ import annotations

import re

from agentmem.exceptions import Busy, StoreError
from agentmem.integrations.agents.events import OUR_TOOLS
from agentmem.values.text import inert

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.integrations.agents.events import Event
    from agentmem.integrations.agents.journal import Journal
    from agentmem.layers.failures import Context
    from agentmem.project import Project
    from agentmem.results import ErrorResult

_LONGEST_ADVICE = 2000  # characters, of up to four bytes

# When these fail, the agent has mistyped a path or a pattern. The project is not at fault.
_SLIPS = ("Read", "Glob", "Grep", "Edit", "NotebookEdit")
# With one of these a command passes without doing what failed.
_REHEARSALS = ("--help", "-h", "--version", "--dry-run", "--collect-only", "--list", "--no-run")


class Fixes:
    def __init__(self, project: Project, journal: Journal, event: Event) -> None:
        from agentmem.layers.failures import Failures

        self._project, self._journal, self._event = project, journal, event
        self._failures = Failures(project.files)

    def after_failure(self) -> str | None:
        """Logs the error, and says what is known about it."""
        event = self._event
        if not (texts := self._failure_texts()):
            return None
        try:
            error = self._failures.captured(texts, self._project.session, None, self._context())
        except Busy:
            if not (known := self._failures.known(texts)):  # a reader need not wait
                raise
            return _advice(known)
        try:
            with self._journal.store:
                if event.command:
                    fingerprint = error["fingerprint"]
                    self._journal.record_failure(
                        event.conversation, command_key(event), fingerprint
                    )
                if error["fix"]:
                    self._journal.record_shown(event.reader, _item(error))
        except StoreError as trouble:  # the fix is still worth showing
            self._project.notify(trouble.message)
        return _advice(error)

    def after_personal_failure(self) -> str | None:
        """Its error may quote the message and its recipients, so it is looked up and not logged."""
        texts = self._failure_texts()
        known = self._failures.known(texts) if texts else None
        return _advice(known) if known else None

    def after_command(self) -> str | None:
        """The command may have failed unseen: behind a `| tail`, or in a host that does not say."""
        event, result = self._event, self._event.result
        if result.status == 0 and self._journal.has_failures(event.conversation):
            self._learn()
        if not result.output or _is_ours(event.command, result.output):
            return None
        error = self._failures.known([result.output])
        if not error or _item(error) in self._journal.shown(event.reader):
            return None
        self._journal.record_shown(event.reader, _item(error))
        return _advice(error)

    def _learn(self) -> None:
        event = self._event
        if any(word in _REHEARSALS for word in event.command.split()):
            return
        if failure := self._journal.take_failure(event.conversation, command_key(event)):
            fingerprint, retried = failure
            context = self._context()
            if retried:
                context["started"] = retried
            self._failures.passed(fingerprint, self._project.session, None, context)

    def _context(self) -> Context:
        return {"command": [self._event.command]} if self._event.command else {}

    def _failure_texts(self) -> list[str]:
        """What to log for a failed call, the most telling first, if it is worth logging."""
        event, result = self._event, self._event.result
        if result.cut_off or event.tool in _SLIPS or event.tool.startswith(OUR_TOOLS):
            return []
        # Without output, the failures of all commands would be one error with one fix.
        if not result.output or _is_ours(event.command, result.output):
            return []
        if result.output.startswith("Command timed out") and "\n" not in result.output:
            from agentmem.errors.hints import masked_line

            return [f"timed out: {masked_line(event.command)}"]
        if result.status is None or not event.command:
            return [result.output]
        # As `run` words it, so that either finds the fix recorded for the other.
        return [result.output, f"{result.output}\nexit status {result.status}"]


def command_key(event: Event) -> str:
    """What stays the same when a command is tried again with other options or variables."""
    from xxhash import xxh3_64_hexdigest

    words = event.command.split()
    words = [word for word in words if not word.startswith(("-", "2>")) and "=" not in word]
    return xxh3_64_hexdigest(ascii([event.cwd, words]).encode())


def _item(error: ErrorResult) -> str:
    return f"fix:{error['fingerprint']}"  # as a prompt's hints name it


def _is_ours(command: str, output: str) -> bool:
    """Whether `run` has logged this failure, or the output is an answer of agentmem's."""
    if "agentmem" not in command and "agentmem: " not in output:
        return False
    last_command = re.split(r"&&|[|;\n]", command.replace("\\\n", "").strip(" ;\n"))[-1]
    *_, last_message = re.split(r"\n(?! )", output)
    return bool(
        re.match(r"\s*(\w+=\S*\s+)*(\S*/)?agentmem\s", last_command)
        or re.search(r"(?m)^agentmem: .*; logged as error ", output)
        or last_message.startswith("agentmem: ")
    )


def _advice(error: ErrorResult) -> str:
    from agentmem.errors.advice import advice_lines

    fingerprint = error["fingerprint"]
    known = inert("\n".join(advice_lines(error)))
    if len(known) > _LONGEST_ADVICE:
        fixed = error["similar"]["fingerprint"] if error["similar"] else fingerprint
        known = f"{known[:_LONGEST_ADVICE]}… (`agentmem errors {fixed}` shows the rest)"
    if error["fix"]:
        return f"agentmem knows this error as {fingerprint}. What it has stored reads:\n{known}"
    logged = (
        "agentmem logged this error and has no fix for it. If it is a pitfall worth remembering, "
        f'`agentmem fix {fingerprint} "what worked"` records one.'
    )
    return f"{logged} What it has stored reads:\n{known}" if known else logged
