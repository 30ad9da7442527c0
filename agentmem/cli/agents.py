"""The commands that connect coding agents: `setup`, `hook` and `mcp`."""

from __future__ import annotations

import os
import sys

from agentmem.cli import output
from agentmem.exceptions import BadInput
from agentmem.process import signals
from agentmem.project import to_stderr
from agentmem.values.json import parse_json
from agentmem.values.text import one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Annotated

    from agentmem.cli.call import Call
    from agentmem.results import SetupResult

# Seconds that a hook may keep its agent waiting: for another writer, and in all.
_HOOK_BUSY_TIMEOUT = 2
_HOOK_DEADLINE = 5


def setup(
    call: Call,
    agent: Annotated[str, "claude-code, codex or gemini."],
    *,
    off: Annotated[
        Sequence[str], "Leave a part off: context, handoffs, recall, errors or guard.", "PART"
    ] = (),
    on: Annotated[Sequence[str], "Switch on a part that was left off.", "PART"] = (),
    dry_run: Annotated[bool, "Show the changes and make none."] = False,
    remove: Annotated[bool, "Take out what setup added."] = False,
) -> None:
    """Add hooks and a short usage guide to a coding agent's project settings.

    It says what the hooks will record. All else in those files stays as it is, and a second call
    changes nothing.

    Example:
      agentmem setup claude-code --off handoffs --dry-run
    """
    import shutil

    from agentmem.integrations.agents.hooks import PARTS, parts_named
    from agentmem.integrations.agents.hosts import HOSTS
    from agentmem.integrations.agents.setup import (
        obstacles,
        parts_off,
        plan_removal,
        plan_setup,
        project_root,
    )

    if agent not in HOSTS:
        raise BadInput(f"the agent is one of {', '.join(HOSTS)}, not {agent!r}")
    if both := parts_named(on) & parts_named(off):
        raise BadInput(f"{min(both)} cannot be both --on and --off")
    if remove and (on or off):
        raise BadInput("--remove takes out every part; --off alone leaves one off")
    host, root = HOSTS[agent], project_root()
    if remove:
        left_off, edits = set(PARTS), plan_removal(host, root)
    else:
        left_off = (parts_off(root) | parts_named(off)) - parts_named(on)
        place = ["--dir", call.project.dir] if call.dir else []
        place += ["--session", call.project.session] if call.session else []
        edits = plan_setup(host, root, place, left_off)
    changes = [edit.record() for edit in edits]
    for edit in () if dry_run else edits:
        edit.apply(root)
    parts = {part: part not in left_off for part in PARTS}
    result: SetupResult = {"agent": agent, "dry_run": dry_run, "changes": changes, "parts": parts}
    lines = [each["diff"] if dry_run else f"{each['action']}d {each['path']}" for each in changes]
    call.answer(result, lambda: "\n".join(lines) or "nothing to change")
    sys.stdout.flush()
    if remove:
        return
    table = [f"  {part:9} {PARTS[part] if parts[part] else 'is off'}" for part in PARTS]
    to_stderr("\n".join(["what the hooks do; --off PART leaves one off:", *table]))
    if parts["handoffs"] or parts["guard"]:
        to_stderr("handoffs and guarded calls are masked, stay on this machine and go in 14 days")
    for obstacle in () if dry_run else obstacles(host, root):
        to_stderr(obstacle)
    if edits and not dry_run:
        changed = {edit.path for edit in edits}
        for each in HOSTS.values():
            if each == host or root / each.settings[0] in changed:
                to_stderr(each.next_step.format(root=root))
        if not shutil.which("agentmem"):
            to_stderr("the hook calls `agentmem`, which is not on PATH")


def hook(
    call: Call,
    *,
    off: Annotated[Sequence[str], "Leave a part off, as setup does.", "PART"] = (),
) -> None:
    """Answer a coding agent's hook, given its JSON on stdin. Always exits 0.

    It shows the memory at the start, adds what bears on a prompt, logs failures, keeps a handoff,
    and stops a repeated side effect once.

    Example:
      echo '{"hook_event_name": "SessionStart"}' | agentmem hook
    """
    from agentmem.integrations.agents.events import SESSION_START, Event
    from agentmem.integrations.agents.hooks import Hook, parts_named, trouble_text

    os.environ["AGENTMEM_BUSY_TIMEOUT"] = str(_HOOK_BUSY_TIMEOUT)
    signals.set_alarm(_HOOK_DEADLINE, _give_up)
    event = None
    try:
        if sys.stdin.isatty():
            raise BadInput("hook reads an agent's JSON from stdin; agentmem setup installs it")
        text = sys.stdin.buffer.read().decode("utf-8-sig", "replace")
        if not isinstance(payload := parse_json(text, "the hook's input"), dict):
            raise BadInput("the hook's input is not a JSON object")
        event = Event(payload)
        reply = Hook(event, call.dir, call.session, parts_named(off)).answer()
    except Exception as error:
        to_stderr(trouble := trouble_text(error))
        # The hosts hide the stderr of a hook that exits 0, so the user is told once a session.
        at_start = event and event.name == SESSION_START
        reply = {"systemMessage": one_line(f"agentmem: {trouble}", 1000)} if at_start else None
    signals.cancel_alarm()
    if reply:
        output.write_json(reply)


def _give_up() -> None:
    to_stderr(f"the hook gave up after {_HOOK_DEADLINE} s")
    os._exit(0)  # the store survives a kill at any moment, and closing it could wait again


def mcp(call: Call) -> None:
    """Serve this memory to an MCP client over stdin and stdout.

    Example:
      claude mcp add agentmem -- agentmem mcp
    """
    try:
        from mcp.server import MCPServer  # noqa: F401
    except ImportError:
        raise BadInput(
            "this needs the MCP SDK 2.4 or later: run pip install '.[mcp]' in a clone of agentmem"
        ) from None
    from agentmem.integrations.agents.mcp import serve

    signals.end_at_once_on_interrupt()  # the SDK would first wait for a line of input
    serve(call.dir, call.session)
