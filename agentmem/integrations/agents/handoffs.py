"""What one conversation leaves to the next: what was asked, its last answer, the files changed."""

from __future__ import annotations

import os
import time

from agentmem.integrations.agents.journal import ANSWERED, CLOSED, WORKING
from agentmem.integrations.agents.wording import ago
from agentmem.process import ancestors
from agentmem.steps.conversations import record_takeover

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.integrations.agents.events import Event
    from agentmem.integrations.agents.journal import Conversation, Journal
    from agentmem.store.folder import Folder

SHOWN = 2
LONGEST_PROMPT = 300  # characters
LONGEST_ANSWER = 600
CARRIED_ON = 12 * 3600  # seconds for which a crashed conversation's work can be taken up

_MOST_FILES = 12
_MOST_WORDS = 200  # of a shell line that are tried as the names of files
_LONGEST_LINE = 20_000
_CLOCK_LAG = 0.02  # seconds by which the time of a file can be behind the clock
_PATCH_HEADINGS = ("*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: ")
_BETWEEN_NAMES = str.maketrans(dict.fromkeys("\"'`<>|&;()=,:\0", " "))


def host_of(event: Event) -> str:
    """Names the process that runs the conversation, by which a crash is told later."""
    pid = os.environ.get("CLAUDE_PID", "")
    if pid.isdecimal() and os.environ.get("CLAUDE_CODE_SESSION_ID") == event.conversation:
        return ancestors.process_mark(int(pid))
    found = ancestors.nearest_ancestor(("claude", "codex", "gemini"))
    return ancestors.process_mark(found) if found else ""


def has_crashed(conversation: Conversation) -> bool:
    """Its host ended in the middle of a turn, without saying so."""
    host = conversation.host
    return conversation.state == WORKING and bool(host) and ancestors.has_ended(host)


def take_over_after_crash(folder: Folder, journal: Journal, conversation: str) -> None:
    """A new conversation carries on the one just before it, if that crashed not long ago.

    It does so with its first prompt, so of two that start together only one does.
    """
    if journal.conversation(conversation):
        return
    for last in journal.others(conversation, 1):
        if last.at > time.time() - CARRIED_ON and has_crashed(last):
            record_takeover(folder, conversation, last.id, last.prompted)


def record_changed_files(journal: Journal, event: Event, root: str, cwd: str) -> None:
    """An edit names its files. Of a shell line's words, those count that have changed this turn."""
    if event.command:
        paths = _files_named(event.command, cwd)
        conversation = journal.conversation(event.conversation) if paths else None
        since = conversation.prompted - _CLOCK_LAG if conversation else time.time()
        paths = [path for path in paths if _changed_at(path) > since]
    elif event.tool == "apply_patch":
        lines = str(event.input.get("command")).splitlines()
        paths = [line.partition(": ")[2] for line in lines if line.startswith(_PATCH_HEADINGS)]
    elif event.tool in ("Write", "Edit", "MultiEdit", "NotebookEdit", "write_file", "replace"):
        paths = [str(event.input.get("file_path") or event.input.get("notebook_path") or "..")]
    else:
        return
    root = os.path.realpath(root)
    names = {os.path.relpath(os.path.realpath(os.path.join(cwd, path)), root) for path in paths}
    names = {name for name in names if name.split("/")[0] not in ("..", ".git", ".agentmem")}
    if names and (new := names - {*journal.touched(event.conversation)}):
        journal.record_touched(event.conversation, new)


def last_handoffs(journal: Journal, conversation: str) -> list[str]:
    told = [each for each in journal.others(conversation, 20) if each.first_prompt or each.answer]
    return [_worded(each, journal.touched(each.id)) for each in told[:SHOWN]]


def _files_named(line: str, cwd: str) -> list[str]:
    words = line[:_LONGEST_LINE].translate(_BETWEEN_NAMES).split()
    entered = [os.path.join(cwd, words[at + 1]) for at, w in enumerate(words[:-1]) if w == "cd"]
    names = list(dict.fromkeys(word for word in words if not word.startswith("-")))[:_MOST_WORDS]
    paths = (os.path.join(folder, name) for folder in [cwd, *entered[:3]] for name in names)
    return list(filter(os.path.isfile, paths))


def _changed_at(path: str) -> float:
    try:
        return os.stat(path).st_ctime  # unlike the other time, a move or a copy sets this one
    except OSError:
        return 0


def _worded(conversation: Conversation, files: list[str]) -> str:
    if conversation.state == ANSWERED:
        ending = ""
    elif conversation.state == CLOSED:
        ending = ", closed before it answered"
    elif has_crashed(conversation):
        ending = ", cut off before it answered"
    else:
        ending = ", not answered yet; it may still be at work"
    lines = [f"{ago(conversation.at)}{ending}"]
    if conversation.first_prompt:
        lines.append(f"asked: {conversation.first_prompt}")
    if conversation.last_prompt != conversation.first_prompt:
        lines.append(f"last asked: {conversation.last_prompt}")
    if conversation.answer:
        lines.append(f"last answer: {conversation.answer}")
    if files:
        more = f" and {len(files) - _MOST_FILES:,} more" if files[_MOST_FILES:] else ""
        lines.append(f"files changed: {', '.join(files[:_MOST_FILES])}{more}")
    return "\n".join(lines)
