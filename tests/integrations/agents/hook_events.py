"""Plays a host's side of the hooks, with the payloads that the real hosts were seen to send."""

import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

from conftest import ROOT

from agentmem.integrations.agents.events import Event
from agentmem.integrations.agents.hooks import Hook

JOURNAL = Path(".agentmem/local/conversations.db")


def payload(name="claude-code-failure", **changes):
    fixture = json.loads((ROOT / f"fixtures/hooks/{name}.json").read_text())
    return fixture | {"cwd": str(Path.cwd())} | changes


def time_passes(hours):
    with closing(sqlite3.connect(JOURNAL)) as journal, journal:
        for table in ("conversations", "touched", "shown", "failed_calls", "calls"):
            journal.execute(f"UPDATE {table} SET at = at - ?", [hours * 3600])


class Conversation:
    """Each method sends one event, in this process, and returns the text that the agent gets."""

    def __init__(self, off=(), **fields):
        self.id = os.urandom(8).hex()
        self.off, self.fields = set(off), {"session_id": self.id, "cwd": os.getcwd(), **fields}

    def send(self, name, **fields):
        here = os.getcwd()
        event = Event(self.fields | {"hook_event_name": name} | fields)
        reply = Hook(event, None, None, self.off).answer() or {}
        os.chdir(here)
        assert "systemMessage" not in reply, reply
        output = reply.get("hookSpecificOutput", {})
        return output.get("additionalContext") or output.get("permissionDecisionReason") or ""

    def start(self, source="startup"):
        return self.send("SessionStart", source=source)

    def prompt(self, text, **fields):
        return self.send("UserPromptSubmit", prompt=text, **fields)

    def stop(self, answer):
        return self.send("Stop", last_assistant_message=answer)

    def before(self, tool, **arguments):
        self.call = {"tool_name": tool, "tool_input": arguments, "tool_use_id": os.urandom(8).hex()}
        return self.send("PreToolUse", **self.call)

    def after(self, response):
        return self.send("PostToolUse", **self.call, tool_response=response)

    def shell(self, command, output="", status=0):
        """As Claude Code runs it. The text is the reason for a stop, or what came afterwards."""
        if reason := self.before("Bash", command=command):
            return reason
        if status:
            error = f"Exit code {status}\n{output}"
            return self.send("PostToolUseFailure", **self.call, error=error)
        return self.after({"stdout": output, "stderr": "", "interrupted": False})
