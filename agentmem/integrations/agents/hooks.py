"""Answers the hooks of Claude Code and Codex, which share their JSON envelope."""

from __future__ import annotations

import os
import re

from agentmem.errors.excerpt import most_telling
from agentmem.exceptions import Busy
from agentmem.memory import Memory
from agentmem.memory.recall import CONTEXT_BUDGET
from agentmem.redaction import redact_command
from agentmem.values.text import inert

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.values import Record

SESSION_START = "SessionStart"
TOOL_FAILURE = "PostToolUseFailure"

# Claude Code takes 10,000 characters, and Codex 2,500 tokens at four bytes each.
MAX_BYTES = 10_000
_LONGEST_FIX = MAX_BYTES // 5  # characters, of up to four bytes

# When these fail, the agent has mistyped a path or a pattern. The project is not at fault.
_SLIPS = ("Read", "Glob", "Grep", "Edit", "NotebookEdit")


def answer(payload: Record, dir: str | None, session: str | None) -> Record | None:
    """The hook's JSON output, or None if there is nothing to say."""
    event = payload.get("hook_event_name")
    message = failure_message(payload) if event == TOOL_FAILURE else None
    if event != SESSION_START and not message:
        return None
    with _memory_for(payload, dir, session) as memory:
        text = _log(memory, message) if message else _context(memory)
    return {"hookSpecificOutput": {"hookEventName": event, "additionalContext": text}}


def failure_message(payload: Record) -> str | None:
    """What to log for a failed call, if it is worth logging."""
    tool, error = str(payload.get("tool_name")), payload.get("error")
    if payload.get("is_interrupt") or not isinstance(error, str):
        return None
    if tool in _SLIPS or tool.startswith("mcp__agentmem__"):
        return None
    given = payload.get("tool_input")
    command = str(given.get("command", "")) if isinstance(given, dict) else ""
    first, _, rest = error.strip().partition("\n")
    has_status = first.startswith(("Exit code ", "Command exited with non-zero status code "))
    output = (rest if has_status else error).strip()
    # Without output, the failures of all commands would be one error with one fix.
    if not output or _is_ours(command, output):
        return None
    if output.startswith("Command timed out") and "\n" not in output:
        return f"timed out: {redact_command(command.split())}"
    if not has_status:
        return output
    # As `run` words it, so that either finds the fix recorded for the other.
    return most_telling([output, f"{output}\nexit status {first.split()[-1]}"])


def _is_ours(command: str, output: str) -> bool:
    """Whether `run` has logged this failure, or the failure is an answer of agentmem's."""
    if "agentmem" not in command and "agentmem: " not in output:
        return False
    last_command = re.split(r"&&|[|;\n]", command.replace("\\\n", "").strip(" ;\n"))[-1]
    *_, last_message = re.split(r"\n(?! )", output)
    return bool(
        re.match(r"\s*(\w+=\S*\s+)*(\S*/)?agentmem\s", last_command)
        or re.search(r"(?m)^agentmem: .*; logged as error ", output)
        or last_message.startswith("agentmem: ")
    )


def _memory_for(payload: Record, dir: str | None, session: str | None) -> Memory:
    """The memory that the agent's own commands use, unless it has left the project."""
    here, project = payload.get("cwd") or ".", os.environ.get("CLAUDE_PROJECT_DIR")
    if not project or os.path.isdir(here):
        os.chdir(here)
        memory = Memory(dir, session)
        if not project or os.path.isdir(memory.dir):
            return memory
    os.chdir(project)
    return Memory(dir, session)


def _context(memory: Memory) -> str:
    budget = CONTEXT_BUDGET
    while True:
        text: str = memory.context(budget=budget, semantic=False)["text"]
        if (size := len(text.encode(errors="replace"))) <= MAX_BYTES:
            return text
        budget = len(text) * MAX_BYTES // size


def _log(memory: Memory, message: str) -> str:
    try:
        error = memory.log_error(message)
    except Busy:
        if not (known := memory.errors(match=message)):  # a reader need not wait
            raise
        error = known[0]
    fingerprint = error["fingerprint"]
    if not error["fix"]:
        return (
            f"agentmem logged this error and knows no fix. If it is a pitfall worth remembering, "
            f'`agentmem fix {fingerprint} "what worked"` records one.'
        )
    fix = inert(error["fix"])
    if len(fix) > _LONGEST_FIX:
        fix = f"{fix[:_LONGEST_FIX]}… (`agentmem errors {fingerprint}` shows the rest)"
    return f"agentmem knows this error as {fingerprint}. The fix stored for it reads:\n{fix}"
