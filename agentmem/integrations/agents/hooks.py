"""Answers the hooks of coding agents. Each part of the work loads only for its own events."""

from __future__ import annotations

import os
from functools import cached_property

from agentmem.exceptions import AgentmemError, BadInput
from agentmem.integrations.agents import events
from agentmem.integrations.agents.events import (
    HOOKS_DIFFER,
    hooks_differ,
    parts_off_for_team,
)
from agentmem.integrations.agents.journal import Journal
from agentmem.memory import CONTEXT_BUDGET, memory_of
from agentmem.project import Project, to_stderr
from agentmem.steps.conversations import record_parent
from agentmem.store.folder import Folder
from agentmem.values.text import one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import TypeVar

    from agentmem.integrations.agents.events import Event
    from agentmem.integrations.agents.guard import Guard
    from agentmem.values import Record

    Value = TypeVar("Value")

# What can be left off, and what each part does and records.
PARTS = {
    "context": "shows the notes and where the work stands at the start; records nothing",
    "handoffs": "records each conversation's first and last prompt, last answer and changed files",
    "recall": "adds memories and fixes that bear on a prompt; records which were shown",
    "errors": "logs what failed commands and tools print in the project's store; shows fixes",
    "guard": "records calls that publish or send, with what they printed, and stops a repeat once",
}

# Claude Code takes 10,000 characters, and Codex 2,500 tokens at four bytes each.
MAX_BYTES = 10_000
_PERSONAL_BYTES = 5000  # of that, for handoffs and outward calls
_MOST_CALLS = 15
_STEP_TOOLS = [events.OUR_TOOLS + name for name in ("begin", "checkpoint", "pending", "settle")]


def parts_named(names: Iterable[str]) -> set[str]:
    """Each name may be a list with commas."""
    parts = {part.strip().lower() for name in names for part in name.split(",")} - {""}
    if unknown := sorted(parts - PARTS.keys()):
        raise BadInput(f"there is no part {unknown[0]!r}; the parts are {', '.join(PARTS)}")
    return parts


def trouble_text(error: Exception) -> str:
    return str(error) if isinstance(error, AgentmemError | OSError) else repr(error)


class Hook:
    """One event's work. Trouble in one part is reported, and the others go on."""

    def __init__(self, event: Event, dir: str | None, session: str | None, off: set[str]) -> None:
        self._event, self._dir, self._session, self._off = event, dir, session, off
        self._warnings: list[str] = []

    def answer(self) -> Record | None:
        """The hook's JSON output, or None if there is nothing to say."""
        handler = {
            events.SESSION_START: self._session_start,
            events.SUBAGENT_START: self._subagent_start,
            events.PROMPT: self._prompt,
            events.BEFORE_TOOL: self._before_tool,
            events.AFTER_TOOL: self._after_tool,
            events.TOOL_FAILURE: self._after_tool,
            events.STOP: self._stop,
            events.SESSION_END: self._session_end,
        }.get(self._event.name)
        if not handler:
            return None
        self._enter_project()
        self._journal = Journal(self._home)
        if os.environ.get("CLAUDE_PROJECT_DIR"):
            self._off = self._off | parts_off_for_team(os.path.dirname(self._home.path))
        try:
            return handler()
        finally:
            self._journal.store.close()
            if "_project" in vars(self):
                self._attempt(self._project.close)

    def _session_start(self) -> Record | None:
        self._attempt(self._begin_conversation)
        personal = self._attempt(self._personal_context) or ""
        room = MAX_BYTES - len(personal.encode(errors="replace"))
        context = self._attempt(lambda: _within(room, self._context), "context") or ""
        reply = self._reply(context + personal) or {}
        if os.environ.get("CLAUDE_PROJECT_DIR") and hooks_differ(os.path.dirname(self._home.path)):
            self._warn(HOOKS_DIFFER)
        if self._warnings:  # the hosts hide the stderr of a hook that exits 0
            warnings = "; ".join(dict.fromkeys(self._warnings))
            reply["systemMessage"] = one_line(f"agentmem: {warnings}", 1000)
        return reply or None

    def _subagent_start(self) -> Record | None:
        event = self._event
        if event.subagent and event.conversation:
            self._attempt(lambda: record_parent(self._folder, event.subagent, event.conversation))
        return self._reply(self._attempt(self._notes, "context"))

    def _prompt(self) -> Record | None:
        if self._event.conversation and not self._event.subagent:
            self._attempt(self._record_prompt)
        return self._reply(self._attempt(self._hints, "recall"))

    def _before_tool(self) -> Record | None:
        event = self._event
        if event.tool in _STEP_TOOLS and event.call_id and event.conversation:
            # Claude Code tells an MCP server the id of a call, but not of its conversation.
            record_parent(self._folder, event.call_id, event.conversation)
        self._attempt(self._record_retry, "errors")
        reason = self._attempt(lambda: self._guard().before(), "guard")
        return event.denial(reason) if reason else None

    def _after_tool(self) -> Record | None:
        self._attempt(lambda: self._guard().after(), "guard")
        self._attempt(self._record_changed_files, "handoffs")
        return self._reply(self._attempt(self._fix, "errors"))

    def _stop(self) -> None:
        from agentmem.integrations.agents.handoffs import LONGEST_ANSWER

        if self._event.conversation:
            answer = self._for_handoff(self._event.last_answer, LONGEST_ANSWER)
            self._journal.record_answer(self._event.conversation, answer)
        self._journal.delete_expired()
        if self._folder.worktree and self._folder.worktree.has_unshared():
            self._project.share()  # what a sandbox could not, before the worktree is removed

    def _session_end(self) -> None:
        self._journal.record_end(self._event.conversation)

    # The parts

    def _begin_conversation(self) -> None:
        self._journal.delete_expired()
        if self._event.text("source") == "compact" and self._journal.shown(self._event.reader):
            self._journal.forget_stops(self._event.reader)  # the agent has forgotten them too

    def _context(self, budget: int) -> str:
        memory = memory_of(self._project)
        return str(memory.context(budget=min(budget, CONTEXT_BUDGET), semantic=False)["text"])

    def _personal_context(self) -> str:
        from agentmem.integrations.agents.handoffs import last_handoffs
        from agentmem.recall.budget import HANDOFFS, OUTWARD_CALLS, Section, fit

        conversation = self._event.conversation
        calls = self._attempt(lambda: self._guard().recent(_MOST_CALLS), "guard") or []
        handoffs = self._attempt(lambda: last_handoffs(self._journal, conversation), "handoffs")
        if not calls and not handoffs:
            return ""
        sections = [
            Section(HANDOFFS, "conversations", "too long").offer(1, handoffs or []),
            Section(OUTWARD_CALLS, "outward calls", "still guarded")
            .offer(0, calls[:5])
            .offer(2, calls[5:]),
        ]
        return _within(_PERSONAL_BYTES, lambda budget: fit(sections, budget)["text"])

    def _notes(self) -> str:
        from agentmem.recall.context import notes_for_prompt

        return _within(MAX_BYTES, lambda budget: notes_for_prompt(self._project.files, budget))

    def _record_prompt(self) -> None:
        from agentmem.integrations.agents.handoffs import (
            LONGEST_PROMPT,
            host_of,
            take_over_after_crash,
        )

        take_over_after_crash(self._folder, self._journal, self._event.conversation)
        prompt = self._for_handoff(self._event.users_prompt, LONGEST_PROMPT)
        self._journal.record_prompt(self._event.conversation, host_of(self._event), prompt)

    def _hints(self) -> str | None:
        if not (prompt := self._event.users_prompt):
            return None
        from agentmem.recall.hints import hints_for

        reader, project = self._event.reader, self._project
        hints = hints_for(project.store, project.files, prompt, self._journal.shown(reader))
        if not hints:
            return None
        from agentmem.recall.budget import Section, fit

        with self._journal.store:
            for hint in hints:
                self._journal.record_shown(reader, hint.id)
        section = Section("May bear on this prompt", "memories", "agentmem recall")
        section.offer(0, [hint.text for hint in hints])
        return _within(MAX_BYTES, lambda budget: fit([section], budget)["text"])

    def _for_handoff(self, text: str, width: int) -> str:
        from agentmem.integrations.agents.wording import excerpt

        return "" if "handoffs" in self._off else excerpt(text, width)

    def _record_changed_files(self) -> None:
        from agentmem.integrations.agents.handoffs import record_changed_files

        event = self._event
        if event.conversation and (event.command or not event.result.status):
            folder = self._folder if _in_one_repository(self._folder, self._home) else self._home
            root = os.path.dirname(folder.path) if folder.found else self._cwd
            record_changed_files(self._journal, event, root, self._cwd)

    def _record_retry(self) -> None:
        """Files that change from now on are the command's own work, and not what mended it."""
        event = self._event
        if event.command and self._journal.has_failures(event.conversation):
            from agentmem.integrations.agents.fixes import command_key

            self._journal.record_retry(event.conversation, command_key(event))

    def _fix(self) -> str | None:
        event = self._event
        failed = event.name == events.TOOL_FAILURE or (event.command and event.result.status)
        if not failed and not event.command:
            return None
        from agentmem.integrations.agents.fixes import Fixes

        fixes = Fixes(self._project, self._journal, event)
        if failed and self._guard().is_personal():
            return fixes.after_personal_failure()
        return fixes.after_failure() if failed else fixes.after_command()

    def _guard(self) -> Guard:
        from agentmem.integrations.agents.guard import Guard

        return Guard(self._folder, self._journal, self._event, self._cwd)

    # What they share

    def _enter_project(self) -> None:
        """The journal stays where the conversation started, wherever a command works.

        The memory is that of the command's folder. None is created there, outside a worktree.
        """
        self._cwd = os.path.abspath(self._event.cwd)
        # Codex starts its hooks in the conversation's folder.
        start = os.getcwd() if self._event.is_from_codex else os.environ.get("CLAUDE_PROJECT_DIR")
        start = start or self._cwd
        os.chdir(start)
        self._home = self._folder = Folder(self._dir, to_stderr)
        if start != self._cwd and os.path.isdir(self._cwd):
            os.chdir(self._cwd)
            here = Folder(self._dir, to_stderr)
            if here.exists() or _in_one_repository(here, self._home):
                self._folder = here
            else:
                os.chdir(start)

    @cached_property
    def _project(self) -> Project:
        return Project(self._dir, self._session, self._warn)

    def _attempt(self, work: Callable[[], Value], part: str | None = None) -> Value | None:
        if part in self._off:
            return None
        try:
            return work()
        except Exception as error:
            self._warn(trouble_text(error))
            return None

    def _warn(self, message: str) -> None:
        self._warnings.append(message)
        to_stderr(message)

    def _reply(self, text: str | None) -> Record | None:
        return self._event.context_reply(text) if text else None


def _in_one_repository(one: Folder, other: Folder) -> bool:
    paths = [each.worktree.shared_path if each.worktree else each.path for each in (one, other)]
    return os.path.realpath(paths[0]) == os.path.realpath(paths[1])


def _within(most_bytes: int, render: Callable[[int], str]) -> str:
    """`render` takes a budget in characters, which may need up to four bytes each."""
    budget = most_bytes
    while (size := len((text := render(budget)).encode(errors="replace"))) > most_bytes:
        budget = len(text) * most_bytes // size
    return text
