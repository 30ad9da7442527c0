"""Records an agent's outward calls, and stops a repeat once."""

from __future__ import annotations

import os
import time

from agentmem.integrations.agents.journal import BEGUN, CUT_OFF, RAN
from agentmem.integrations.agents.outward.actions import digest
from agentmem.integrations.agents.wording import ago, excerpt
from agentmem.values.text import decode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.integrations.agents.events import Event, Result
    from agentmem.integrations.agents.journal import Call, Journal
    from agentmem.integrations.agents.outward.actions import Action
    from agentmem.store.folder import Folder

GUARDED = 24 * 3600  # seconds
PATTERNS = "guard.txt"
_LONGEST_OUTPUT = 400
_LONGEST_SUMMARY = 160
_MOST_NAMED = 5  # calls in the reason for a stop


class Guard:
    def __init__(self, folder: Folder, journal: Journal, event: Event, cwd: str) -> None:
        self._folder, self._journal, self._event, self._cwd = folder, journal, event, cwd

    def before(self) -> str | None:
        """Why the call is stopped. Otherwise it is recorded, if it is an outward one."""
        if not (actions := self._actions()):
            return None
        event, journal = self._event, self._journal
        with journal.store:
            # A user may have the hook in two files, and then each call is seen twice.
            if event.call_id and journal.open_calls(event.conversation, event.call_id):
                return None
            told = {
                item
                for item, call_id in journal.shown(event.reader).items()
                if not call_id or call_id != event.call_id
            }
            likely = [action.likely for action in actions if action.likely]
            repeated = [
                call
                for action in actions + likely
                for call in self._earlier(action)
                if _item(call) not in told
            ]
            for call in repeated:
                journal.record_shown(event.reader, _item(call), event.call_id)
            if not repeated:
                self._record(actions)
        return self._reason(repeated) if repeated else None

    def after(self) -> None:
        if not (actions := self._actions()):
            return
        event, journal = self._event, self._journal
        with journal.store:
            if not journal.open_calls(event.conversation, self._call_id()):
                if event.call_id and self._is_recorded(actions):
                    return
                self._record(actions)  # the hook before the call met trouble
            if any(action.provisional for action in actions):
                unsure = {digest(action.target) for action in actions}
                known = self._actions(has_run=True)
                self._record([action for action in known if digest(action.target) not in unsure])
            for call in journal.open_calls(event.conversation, self._call_id()):
                result = event.result
                if result.status is None and not result.cut_off:
                    result = _recorded_result(call) or result
                self._settle(call, result)

    def recent(self, limit: int) -> list[str]:
        """This conversation's calls first, then the others' that are still guarded."""
        conversation = self._event.conversation
        calls = self._journal.recent_calls(conversation, time.time() - GUARDED)
        calls.sort(key=lambda call: call.conversation != conversation)
        return self._described([call for call in calls[:limit] if self._may_have_run(call)])

    def is_personal(self) -> bool:
        """Whether the call sends a message or is an outward MCP tool's."""
        return any(action.is_message or not self._event.command for action in self._actions())

    def _actions(self, has_run: bool = False) -> list[Action]:
        from agentmem.integrations.agents.outward.calls import actions_in_line, actions_in_tool_call

        event = self._event
        if event.command:
            return actions_in_line(event.command, self._cwd, self._patterns(), has_run=has_run)
        if event.tool.startswith("mcp__"):
            return actions_in_tool_call(event.tool, event.input, self._patterns())
        return []

    def _patterns(self) -> list[str]:
        if not os.path.isfile(self._folder / PATTERNS):
            return []
        with open(self._folder / PATTERNS, "rb") as file:
            return [line.strip() for line in decode(file.read(), "replace").splitlines()]

    def _call_id(self) -> str:
        """Gemini CLI gives calls no id, so there a result is paired with the same input."""
        return self._event.call_id or digest([self._event.tool, self._event.input])

    def _record(self, actions: list[Action]) -> None:
        for action in actions:
            self._journal.record_intent(
                self._event.conversation,
                self._call_id(),
                self._event.transcript,
                summary=excerpt(action.summary, _LONGEST_SUMMARY),
                target=digest(action.target),
                details={name: digest(value) for name, value in action.details.items()},
                decides_status=action.decides_status,
            )

    def _is_recorded(self, actions: list[Action]) -> bool:
        calls = self._journal.calls_to(digest(actions[0].target), time.time() - GUARDED)
        return any(call.call_id == self._event.call_id for call in calls)

    def _earlier(self, action: Action) -> list[Call]:
        details = {name: digest(value) for name, value in action.details.items()}
        return [
            call
            for call in self._journal.calls_to(digest(action.target), time.time() - GUARDED)
            if all(details.get(name, value) == value for name, value in call.details.items())
            and self._may_have_run(call)
        ]

    def _may_have_run(self, call: Call) -> bool:
        """For a call without a result, this takes in what the transcript tells."""
        if call.state != BEGUN:
            return True
        from agentmem.integrations.agents.transcripts import was_declined

        if was_declined(call.transcript, call.call_id):
            self._journal.delete_call(call)
            return False
        result = _recorded_result(call)
        return self._settle(call, result) if result else True

    def _settle(self, call: Call, result: Result) -> bool:
        """Records the result, or forgets a call that surely had no effect and returns False."""
        if call.decides_status and _surely_failed(result, self._event.command):
            self._journal.delete_call(call)
            return False
        call.state = CUT_OFF if result.cut_off else RAN
        call.status, call.output = result.status, excerpt(result.output, _LONGEST_OUTPUT)
        self._journal.record_result(call)
        return True

    def _reason(self, repeated: list[Call]) -> str:
        lines = ["agentmem stopped this call, because it looks like a repeat."]
        lines += [f"- {text}" for text in self._described(repeated)[:_MOST_NAMED]]
        if self._event.command:
            lines.append("No part of this command line has run.")
        lines.append(
            "Check whether it is already done. If you do mean to do it again, "
            "make the same call once more, and it will go through."
        )
        return "\n".join(lines)

    def _described(self, calls: list[Call]) -> list[str]:
        """One text for each tool call, which may hold several actions."""
        by_call: dict[tuple[str, str, str], list[Call]] = {}
        for call in calls:
            by_call.setdefault((call.conversation, call.call_id, call.output), []).append(call)
        texts = []
        for call, *others in by_call.values():
            summaries = [each.summary for each in (*reversed(others), call)]
            # A provisional summary is the start of the final one.
            summaries = [a for a in summaries if not any(b.startswith(f"{a} ") for b in summaries)]
            where = "this" if call.conversation == self._event.conversation else "another"
            texts.append(
                f"A call to {' and '.join(dict.fromkeys(summaries))}, "
                f"made {ago(call.at)} in {where} conversation, {_outcome(call)}"
            )
        return texts


def _surely_failed(result: Result, line: str) -> bool:
    """By the rule that tells a failed step from an interrupted one."""
    if not result.status or result.cut_off:
        return False
    if "HTTP 502" in result.output or "Bad Gateway" in result.output:
        return False  # the server behind the gateway may have done it
    from agentmem.steps.command.unknown import why_unknown

    return not why_unknown([line], result.status, result.output)


def _item(call: Call) -> str:
    return f"call:{call.number}"


def _recorded_result(call: Call) -> Result | None:
    from agentmem.integrations.agents.transcripts import recorded_result

    return recorded_result(call.transcript, call.call_id)


def _outcome(call: Call) -> str:
    """Only what is known. Even a status of 0 may be that of a `| tail`, so none is "succeeded"."""
    printed = f"printed: {call.output}" if call.output else "printed nothing."
    if call.state == BEGUN:
        return "has no recorded result. It may have taken effect, or it may have been declined."
    if call.state == CUT_OFF:
        return f"was interrupted or left running, and may have taken effect. It {printed}"
    if call.status:
        return f"failed with status {call.status}, but may have taken effect. It ran and {printed}"
    return f"ran and {printed}"
