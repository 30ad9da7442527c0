"""The commands that connect coding agents: `setup`, `hook` and `mcp`."""

from __future__ import annotations

import os
import signal
import sys

from agentmem.cli import output
from agentmem.exceptions import AgentmemError, BadInput
from agentmem.project import to_stderr
from agentmem.values.json import parse_json
from agentmem.values.text import one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated

    from agentmem.cli.call import Call

# Seconds that a hook may keep its agent waiting: for another writer, and in all.
_HOOK_BUSY_TIMEOUT = 2
_HOOK_DEADLINE = 5


def setup(
    call: Call,
    agent: Annotated[str, "claude-code or codex."],
    *,
    dry_run: Annotated[bool, "Show the changes and make none."] = False,
    remove: Annotated[bool, "Take out what setup added."] = False,
) -> None:
    """Add hooks and a short usage guide to a coding agent's project settings.

    All else in those files stays as it is, and a second call changes nothing.

    Example:
      agentmem setup claude-code --dry-run
    """
    import shlex
    import shutil

    from agentmem.integrations.agents.setup import AGENTS, plan, project_root

    if agent not in AGENTS:
        raise BadInput(f"the agent is {' or '.join(AGENTS)}, not {agent!r}")
    program = ["agentmem"]
    program += ["--dir", call.memory.dir] if call.dir else []
    program += ["--session", call.memory.session] if call.session else []
    root = project_root()
    edits = plan(AGENTS[agent], root, None if remove else shlex.join(program))
    changes = [edit.record() for edit in edits]
    for edit in () if dry_run else edits:
        edit.apply(root)
    lines = [each["diff"] if dry_run else f"{each['action']}d {each['path']}" for each in changes]
    result = {"agent": agent, "dry_run": dry_run, "changes": changes}
    call.answer(result, lambda: "\n".join(lines) or "nothing to change")
    sys.stdout.flush()
    if edits and not (dry_run or remove):
        to_stderr(AGENTS[agent].next_step.format(root=root))
        if not shutil.which("agentmem"):
            to_stderr("the hook calls `agentmem`, which is not on PATH")


def hook(call: Call) -> None:
    """Answer a coding agent's hook, given its JSON on stdin. Always exits 0.

    SessionStart gets the context. PostToolUseFailure logs the error and gets its known fix.

    Example:
      echo '{"hook_event_name": "SessionStart"}' | agentmem hook
    """
    from agentmem.integrations.agents import hooks

    os.environ["AGENTMEM_BUSY_TIMEOUT"] = str(_HOOK_BUSY_TIMEOUT)
    signal.signal(signal.SIGALRM, _give_up)
    signal.alarm(_HOOK_DEADLINE)
    payload = {}
    try:
        if sys.stdin.isatty():
            raise BadInput("hook reads an agent's JSON from stdin; agentmem setup installs it")
        text = sys.stdin.buffer.read().decode("utf-8-sig", "replace")
        if not isinstance(given := parse_json(text, "the hook's input"), dict):
            raise BadInput("the hook's input is not a JSON object")
        reply = hooks.answer(payload := given, call.dir, call.session)
    except Exception as error:
        trouble = str(error) if isinstance(error, AgentmemError | OSError) else repr(error)
        to_stderr(trouble)
        # The hosts hide the stderr of a hook that exits 0, so the user is told once a session.
        at_start = payload.get("hook_event_name") == hooks.SESSION_START
        reply = {"systemMessage": one_line(f"agentmem: {trouble}", 1000)} if at_start else None
    signal.alarm(0)
    if reply:
        output.write_json(reply)


def _give_up(*_: object) -> None:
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

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # the SDK would first wait for a line of input
    serve(call.dir, call.session)
