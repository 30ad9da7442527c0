"""A hook's input in one form, whether Claude Code, Codex or Gemini CLI sent it.

It also reads what a hook must know of Claude Code's two files of settings, which can drift apart.
"""

from __future__ import annotations

import json
from functools import cached_property

from agentmem.exceptions import BadInput

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.values import Json, Record

SESSION_START = "SessionStart"
SUBAGENT_START = "SubagentStart"
PROMPT = "UserPromptSubmit"
BEFORE_TOOL = "PreToolUse"
AFTER_TOOL = "PostToolUse"
TOOL_FAILURE = "PostToolUseFailure"
STOP = "Stop"
SESSION_END = "SessionEnd"

GEMINI_EVENTS = {
    "BeforeAgent": PROMPT,
    "BeforeTool": BEFORE_TOOL,
    "AfterTool": AFTER_TOOL,
    "AfterAgent": STOP,
}
SHELL_TOOLS = ("Bash", "run_shell_command")
OUR_TOOLS = "mcp__agentmem__"

SHARED_SETTINGS = ".claude/settings.json"
LOCAL_SETTINGS = ".claude/settings.local.json"
HOOKS_DIFFER = (
    f"the hook's command differs between {SHARED_SETTINGS} and {LOCAL_SETTINGS}, so it runs "
    "twice; run agentmem setup claude-code, and give any full path in both files"
)

# The hosts submit these as if the user had typed them.
_NOTIFICATIONS = (
    "<task-notification", "<subagent_notification", "<teammate-message", "<local-command-",
    "<bash-stdout", "<turn_aborted", "<user_shell_command", "<hook_prompt", "[SYSTEM NOTIFICATION",
)  # fmt: skip
# They put these in front of a prompt. In Gemini CLI, that includes our own context.
_PREAMBLES = ("<hook_context>", "<system-reminder>", "<ide_opened_file>", "<ide_selection>")
_STATUS_LINES = ("Exit code ", "Command exited with non-zero status code ")


class Result:
    """What a tool call printed. Its `status` is None where the host does not tell."""

    def __init__(self, output: str, status: int | None = None, *, cut_off: bool = False) -> None:
        self.output, self.status = output.strip(), status
        self.cut_off = cut_off  # it was interrupted, or it still runs in the background


class Event:
    def __init__(self, payload: Record) -> None:
        self._payload = payload
        self.host_name = self.text("hook_event_name")
        self.name = GEMINI_EVENTS.get(self.host_name, self.host_name)
        if not isinstance(cwd := payload.get("cwd") or ".", str):
            raise BadInput("the hook's cwd is not a text")
        self.cwd = cwd
        self.conversation = self.text("session_id")
        self.subagent = self.text("agent_id")
        self.is_from_codex = "turn_id" in payload  # during a turn; no other host has turn ids
        self.call_id = self.text("tool_use_id")
        self.tool = self.text("tool_name")
        if isinstance(mcp := payload.get("mcp_context"), dict):
            self.tool = f"mcp__{mcp.get('server_name')}__{mcp.get('tool_name')}"
        given = payload.get("tool_input")
        self.input: Record = given if isinstance(given, dict) else {}
        self.command = _text(self.input.get("command")) if self.tool in SHELL_TOOLS else ""

    def text(self, field: str) -> str:
        return _text(self._payload.get(field))

    @property
    def reader(self) -> str:
        """Who reads our answer: a subagent does not see what its parent was shown."""
        return self.subagent or self.conversation

    @property
    def users_prompt(self) -> str:
        """The prompt, unless the host or a parent agent wrote it."""
        prompt = self.text("prompt").strip()
        while prompt.startswith(_PREAMBLES):
            tag = prompt[1 : prompt.index(">")]
            prompt = prompt.partition(f"</{tag}>")[2].lstrip()
        return "" if self.subagent or prompt.startswith(_NOTIFICATIONS) else prompt

    @property
    def last_answer(self) -> str:
        return self.text("last_assistant_message") or self.text("prompt_response")

    @property
    def transcript(self) -> str:
        """The file in which the host records this call."""
        path = self.text("transcript_path")
        if path and self.subagent and not self.is_from_codex:
            return f"{path.removesuffix('.jsonl')}/subagents/agent-{self.subagent}.jsonl"
        return path

    @cached_property
    def result(self) -> Result:
        response = self._payload.get("tool_response")
        if self.name == TOOL_FAILURE:
            result = _failure(self.text("error"), None if self.command else 1)
            result.cut_off = bool(self._payload.get("is_interrupt"))
            return result
        if not isinstance(response, dict):  # Codex gives a command's output alone
            return Result(_content(response), None if self.command else 0)
        if "llmContent" in response:
            return _gemini_result(response, bool(self.command))
        if self.command:
            output = f"{_text(response.get('stdout'))}\n{_text(response.get('stderr'))}"
            if response.get("interrupted") or response.get("backgroundTaskId"):
                return Result(output, cut_off=True)
            # Claude Code passes some other statuses as a success, such as grep's 1.
            return Result(output, None if response.get("returnCodeInterpretation") else 0)
        return Result(
            _content(response.get("content", response)), 1 if response.get("isError") else 0
        )

    def context_reply(self, text: str) -> Record:
        return {"hookSpecificOutput": {"hookEventName": self.host_name, "additionalContext": text}}

    def denial(self, reason: str) -> Record:
        if self.host_name in GEMINI_EVENTS:
            return {"decision": "deny", "reason": reason}
        decision = {"permissionDecision": "deny", "permissionDecisionReason": reason}
        return {"hookSpecificOutput": {"hookEventName": self.host_name, **decision}}


def parts_off_for_team(root: str) -> set[str]:
    """Those that the shared file leaves off. A pull does not change the personal file."""
    commands = _our_commands(f"{root}/{SHARED_SETTINGS}")
    parts = [set(command.partition(" hook --off ")[2].split(",")) for command in commands]
    return set.intersection(*parts) - {""} if parts else set()


def hooks_differ(root: str) -> bool:
    shared, local = (_our_commands(f"{root}/{name}") for name in (SHARED_SETTINGS, LOCAL_SETTINGS))
    return bool(shared and local) and shared.isdisjoint(local)


def _our_commands(path: str) -> set[str]:
    """Every hook pays for this, so the texts are picked out without parsing the file."""
    try:
        with open(path, "rb") as file:
            texts = file.read().decode(errors="replace").replace('\\"', "'").split('"')
    except OSError:
        return set()
    return {
        text
        for text in texts
        if "agentmem" in text and text.partition(" --off ")[0][-5:] == " hook"
    }


def _text(value: Json) -> str:
    """Half a surrogate pair, which JSON may hold, could be neither stored nor hashed."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else ""


def _content(value: Json) -> str:
    """The text of a tool's answer, which MCP gives as a list of blocks."""
    if isinstance(value, list):
        return "\n".join(_text(block.get("text")) for block in value if isinstance(block, dict))
    return _text(json.dumps(value, ensure_ascii=False) if isinstance(value, dict) else value)


def _failure(error: str, status: int | None) -> Result:
    """`status` stands unless the first line of the error gives one."""
    first, _, rest = error.strip().partition("\n")
    if first.startswith(_STATUS_LINES) and (number := first.split()[-1]).isdecimal():
        return Result(rest, int(number))
    return Result(error, status)


def _gemini_result(response: Record, is_command: bool) -> Result:
    """Gemini CLI words a command's result as labelled lines inside a tag."""
    lines = _content(response["llmContent"]).split("\n")
    lines = [line for line in lines if not line.startswith(("<untrusted_", "</untrusted_"))]
    if not is_command:
        return Result("\n".join(lines), 1 if response.get("error") else 0)
    if not lines or not lines[0].startswith("Output: "):
        return Result("\n".join(lines), cut_off=True)
    labelled = {}
    while lines[-1].startswith(
        ("Process Group PGID: ", "Background PIDs: ", "Signal: ", "Exit Code: ")
    ):
        label, _, labelled[label] = lines.pop().partition(": ")
    output = "\n".join(lines).removeprefix("Output: ").removeprefix("(empty)")
    status = labelled.get("Exit Code", "0")
    if "Signal" in labelled or not status.isdecimal():
        return Result(output, cut_off=True)
    return Result(output, int(status))
