"""Which coding agent's conversation is calling, and whose steps it may count as its own.

The hooks leave what only they can know in small files under `local/conversations/`. Those can be
read from inside an agent's sandbox, and without opening a database.
"""

from __future__ import annotations

import os
import threading

from agentmem.store.folder import replace_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.store.folder import Folder

_LINKS = "local/conversations"

# A server answers several conversations, so it names the one that each thread works for.
_serving = threading.local()


def current(folder: Folder) -> str | None:
    """The id of the conversation that is calling. A subagent counts as its parent."""
    served: str | None = getattr(_serving, "conversation", None)
    variables = os.environ
    named = served or variables.get("CLAUDE_CODE_SESSION_ID") or variables.get("CODEX_SESSION_ID")
    if not named and (thread := variables.get("CODEX_THREAD_ID")):
        return parent_of(folder, thread) or thread
    return named or None


def serve_in_this_thread(conversation: str | None) -> None:
    _serving.conversation = conversation


def carries_on(folder: Folder, earlier: str) -> bool:
    """Whether the current conversation is `earlier`, or took up its work after a crash."""
    seen = set()
    conversation = current(folder)
    while conversation and conversation not in seen:
        if conversation == earlier:
            return True
        seen.add(conversation)
        conversation = _read(folder, conversation, "crashed")
    return False


def record_parent(folder: Folder, part: str, conversation: str) -> None:
    """Record the conversation that a subagent or a tool call belongs to."""
    _write(folder, part, "parent", conversation)


def parent_of(folder: Folder, part: str) -> str | None:
    return _read(folder, part, "parent")


def record_takeover(folder: Folder, conversation: str, crashed: str) -> None:
    _write(folder, conversation, "crashed", crashed)


def delete_links(folder: Folder, before: float) -> None:
    if os.path.isdir(folder / _LINKS):
        for entry in os.scandir(folder / _LINKS):
            try:
                if entry.stat().st_mtime < before:
                    os.unlink(entry.path)
            except FileNotFoundError:
                pass  # another conversation's hook was quicker


def _path(folder: Folder, conversation: str, link: str) -> str:
    # An id comes from outside, so it is spelt in a way that is safe as a file's name.
    return folder / f"{_LINKS}/{conversation.encode(errors='replace')[:100].hex()}.{link}"


def _read(folder: Folder, conversation: str, link: str) -> str | None:
    try:
        with open(_path(folder, conversation, link), "rb") as file:
            return file.read().decode(errors="replace")
    except OSError:
        return None


def _write(folder: Folder, conversation: str, link: str, other: str) -> None:
    folder.create()
    os.makedirs(folder / _LINKS, exist_ok=True)
    replace_file(_path(folder, conversation, link), other.encode(errors="replace"))
