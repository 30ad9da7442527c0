"""The coding agents that `setup` knows, and the one guide that all of them get."""

from __future__ import annotations

from typing import NamedTuple

from agentmem.integrations.agents import events
from agentmem.integrations.agents.events import LOCAL_SETTINGS, SHARED_SETTINGS

# Claude Code reads AGENTS.md too, so the guide says nothing that holds for one agent alone.
GUIDE = """\
<!-- agentmem setup rewrites this block; put your own lines outside it. -->
## Project memory

`agentmem` keeps what should outlast this conversation. {start}

- `{agentmem} context "TASK"` adds what bears on a task; `{agentmem} recall "QUESTION"` searches.
- `{agentmem} note "TEXT"` keeps a preference or convention, which every later session sees.
- `{agentmem} remember "TEXT"` keeps a fact or a decision, with its reason.
- `{agentmem} checkpoint NAME --why "TEXT"` records a step of long work; `{agentmem} resume` says
  where to go on; `{agentmem} finish --summary "TEXT"` ends the work.
- `{agentmem} run NAME -- COMMAND` runs a side effect once, and replays its output when called
  again, so it is not for tests or builds. Exit 75 asks for a decision: read its message.
- When you have solved an error that may come again, record how. If a hook gave you its
  fingerprint, use `{agentmem} fix FINGERPRINT "TEXT"`, and otherwise
  `{agentmem} log-error "OUTPUT" --fix "TEXT"`.
- If a call is stopped as a repeat, check whether it is already done before you try it again.
"""


class Hook(NamedTuple):
    event: str
    parts: tuple[str, ...] = ()  # it is left out when all of these are off
    matcher: str | None = None
    seconds: int = 10  # the hook gives up by itself well before


class Host(NamedTuple):
    settings: tuple[str, ...]
    hooks: tuple[Hook, ...]
    guide: str
    next_step: str
    timeout_unit: int = 1  # what a second counts in its settings
    has_comments: bool = False  # whether its JSON may


_AFTER_TOOL_PARTS = ("guard", "errors", "handoffs")

HOSTS = {
    "claude-code": Host(
        # Started in a subfolder, it runs only the hooks of the local file, which git does not
        # share. A command that stands in both files is run once.
        (SHARED_SETTINGS, LOCAL_SETTINGS),
        (
            Hook(events.SESSION_START),
            Hook(events.PROMPT),
            Hook(events.SUBAGENT_START, ("context",)),
            Hook(events.BEFORE_TOOL, (), "Bash|mcp__.*"),
            Hook(events.AFTER_TOOL, _AFTER_TOOL_PARTS, "Bash|Write|Edit|NotebookEdit|mcp__.*"),
            Hook(events.TOOL_FAILURE, _AFTER_TOOL_PARTS),
            Hook(events.STOP),
            Hook(events.SESSION_END, seconds=3),
        ),
        ".claude/rules/agentmem.md",
        "start a new Claude Code session in {root}",
    ),
    "codex": Host(
        (".codex/hooks.json",),
        (
            Hook(events.SESSION_START),
            Hook(events.PROMPT),
            Hook(events.SUBAGENT_START),
            Hook(events.BEFORE_TOOL, ("guard",), "Bash|mcp__.*"),
            Hook(events.AFTER_TOOL, _AFTER_TOOL_PARTS, "Bash|apply_patch|mcp__.*"),
            Hook(events.STOP),
            Hook(events.SESSION_END, seconds=3),
        ),
        "AGENTS.md",
        "start Codex in {root}, and trust the new hooks under /hooks; until then it skips them",
    ),
    "gemini": Host(
        (".gemini/settings.json",),
        (
            Hook(events.SESSION_START),
            Hook("BeforeAgent"),
            Hook("BeforeTool", ("guard", "errors"), "run_shell_command|mcp_.*"),
            Hook("AfterTool", _AFTER_TOOL_PARTS, "run_shell_command|write_file|replace|mcp_.*"),
            Hook("AfterAgent"),
            Hook(events.SESSION_END, seconds=3),
        ),
        "GEMINI.md",
        "start Gemini CLI in {root}, and trust the folder if it asks",
        timeout_unit=1000,
        has_comments=True,
    ),
}
