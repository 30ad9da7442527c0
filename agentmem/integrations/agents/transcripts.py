"""Asks a host's transcript what its hooks do not say: was a call declined, and how did it end?"""

from __future__ import annotations

import json
import mmap

from agentmem.integrations.agents.events import Result

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from agentmem.values import Json, Record

_MOST_LINES = 8  # that mention one call
# How the hosts' own answers begin when they did not let a call run.
_DECLINED = (
    "The user doesn't want to proceed with this tool use",
    "This command requires approval",
    "Claude requested permissions to",
    "Permission to use ",
    "MCP tool call cancelled: interactive approval",
    "user rejected MCP tool call",
    "user cancelled MCP tool call",
    "exec command rejected by user",
    'exec_command failed: CreateProcess { message: "Rejected(',
)


def was_declined(transcript: str, call_id: str) -> bool:
    for entry in _entries(transcript, call_id):
        item = _field(entry, "payload", "item")
        answers = [
            _field(entry, "payload", "output"),
            _field(item, "error", "message"),
            _field(entry, "message", "content", 0, "content"),
        ]
        if (
            _field(entry, "permissionDecision", "decision") == "reject"
            or _field(item, "status") == "declined"
            or any(isinstance(answer, str) and answer.startswith(_DECLINED) for answer in answers)
        ):
            return True
    return False


def recorded_result(transcript: str, call_id: str) -> Result | None:
    """A command's output and exit status, as Codex records them."""
    for entry in _entries(transcript, call_id):
        item = _field(entry, "payload", "item")
        if isinstance(status := _field(item, "exit_code"), int):
            return Result(str(item.get("aggregated_output") or ""), status)
    return None


def _entries(transcript: str, call_id: str) -> Iterator[Record]:
    """The lines that are about the call, the last first. The file may be of any size."""
    if not call_id:
        return
    try:
        with open(transcript, "rb") as file:
            text = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except (OSError, ValueError):  # it is gone, or empty
        return
    start = len(text)
    for _ in range(_MOST_LINES):
        if (found := text.rfind(f'"{call_id}"'.encode(), 0, start)) < 0:
            return
        start = text.rfind(b"\n", 0, found) + 1
        text.seek(start)
        try:
            entry = json.loads(text.readline())
        except ValueError:  # a crash cut the line short
            continue
        ids = (
            _field(entry, "payload", "call_id"),
            _field(entry, "payload", "item", "id"),
            _field(entry, "message", "content", 0, "tool_use_id"),
        )
        if call_id in ids:
            yield entry


def _field(value: Json, *path: str | int) -> Json:
    try:
        for key in path:
            value = value[key]
    except (LookupError, TypeError):
        return None
    return value
