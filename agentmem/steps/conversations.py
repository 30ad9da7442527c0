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
    if served:
        return served
    claude, codex = os.environ.get("CLAUDE_CODE_SESSION_ID"), os.environ.get("CODEX_SESSION_ID")
    if not codex and (thread := os.environ.get("CODEX_THREAD_ID")):
        codex = parent_of(folder, thread) or thread
    # Either agent may have started the other, and both together tell its conversations apart.
    return " ".join(filter(None, (claude, codex))) or None


def serve_in_this_thread(conversation: str | None) -> None:
    _serving.conversation = conversation


def carries_on(folder: Folder, earlier: str, at: float) -> bool:
    """Whether what `earlier` did `at` that time is the current conversation's work.

    After a crash, that is the work of the turn that was cut off, and of none before it.
    """
    seen = set()
    conversation, since = current(folder), "0"
    while conversation and conversation not in seen:
        if conversation == earlier:
            return at >= float(since)
        seen.add(conversation)
        since, _, conversation = (_read(folder, conversation, "crashed") or "").partition(" ")
    return False


def record_parent(folder: Folder, part: str, conversation: str) -> None:
    """Record the conversation that a subagent or a tool call belongs to."""
    _write(folder, part, "parent", conversation)


def parent_of(folder: Folder, part: str) -> str | None:
    return _read(folder, part, "parent")


def record_takeover(folder: Folder, conversation: str, crashed: str, prompted: float) -> None:
    _write(folder, conversation, "crashed", f"{prompted} {crashed}")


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
