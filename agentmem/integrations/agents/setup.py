"""Puts our hooks and a usage guide into a coding agent's project files, and takes them out."""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from difflib import unified_diff
from functools import partial, reduce
from operator import getitem
from pathlib import Path
from typing import Any, NamedTuple

from agentmem.exceptions import BadInput
from agentmem.integrations.agents import setup_json
from agentmem.integrations.agents.hooks import SESSION_START, TOOL_FAILURE
from agentmem.values.json import parse_json

TIMEOUT = 10  # seconds; the hook gives up by itself well before
BEGIN, END = "<!-- agentmem:begin -->", "<!-- agentmem:end -->"
GUIDE = """\
## Project memory

`agentmem` keeps what should outlast this conversation. A hook shows it when a session starts.

- `{agentmem} context "TASK"` adds what bears on a task; `{agentmem} recall "QUESTION"` searches.
- `{agentmem} note "TEXT"` keeps a preference or convention, which every later session sees.
- `{agentmem} remember "TEXT"` keeps a fact or a decision, with its reason.
- `{agentmem} checkpoint NAME --why "TEXT"` records a step of long work; `{agentmem} resume` says
  where to go on; `{agentmem} finish --summary "TEXT"` ends the work.
- `{agentmem} run NAME -- COMMAND` runs a side effect once, and replays its output when called
  again, so it is not for tests or builds. Exit 75 asks for a decision: read its message.
- {errors}
  `{agentmem} fix FINGERPRINT "TEXT"` records what solved it.
"""
_OUR_COMMAND = re.compile(r"""\bagentmem['"]? (--.* )?hook(?!\S)""")
# A command that does more than call us is someone's own, and is never removed.
_COMPOUND = re.compile(r"""(?:[^;&|\n'"]|'[^']*'|"[^"]*")*+[;&|\n]""")


class Agent(NamedTuple):
    settings: str
    events: tuple[str, ...]
    guide: str
    errors: str
    next_step: str


AGENTS = {
    "claude-code": Agent(
        ".claude/settings.json",
        (SESSION_START, TOOL_FAILURE),
        ".claude/rules/agentmem.md",
        "A hook logs each failed command, and shows its fingerprint and any known fix.",
        "start a new Claude Code session in {root}",
    ),
    "codex": Agent(
        ".codex/hooks.json",
        (SESSION_START,),  # its hooks are not told whether a command failed
        "AGENTS.md",
        '`{agentmem} log-error "OUTPUT" --json` logs an error, and shows any known fix.',
        "start Codex in {root}, and trust the new hook under /hooks",
    ),
}


class Edit:
    """A change to a text file, which keeps its encoding and line endings. No text, no file."""

    def __init__(self, path: Path, change: Callable[[str], str]) -> None:
        self.path = path
        raw = path.read_bytes() if path.exists() else b""
        self._encoding = json.detect_encoding(raw)
        try:
            text = raw.decode(self._encoding, "surrogateescape")
            self._newline = "\r\n" if text.count("\r\n") == text.count("\n") > 0 else "\n"
            self.before = text.replace(self._newline, "\n")
            self.after = change(self.before)
        except (BadInput, UnicodeError) as error:
            raise BadInput(f"{path}: {error}", "nothing was changed") from None

    def record(self) -> dict[str, str]:
        name = os.path.relpath(self.path)
        lines = unified_diff(self.before.splitlines(), self.after.splitlines(), name, name)
        action = "remove" if not self.after else "update" if self.path.exists() else "create"
        diff = "\n".join(line.removesuffix("\n") for line in lines)
        return {"path": name, "action": action, "diff": diff}

    def apply(self, root: Path) -> None:
        if not self.after and not self.path.is_symlink():
            self.path.unlink()
            with suppress(OSError):  # a folder that holds something else stays
                for folder in self.path.relative_to(root).parents[:-1]:
                    (root / folder).rmdir()
            return
        target = self.path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f"{target.name}.{os.getpid()}.tmp")
        draft.write_text(self.after, self._encoding, "surrogateescape", self._newline)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def project_root() -> Path:
    """In git, the nearest folder upward with a memory, or the root. Elsewhere, this folder."""
    upward = [Path.cwd(), *Path.cwd().parents]
    if not any((folder / ".git").exists() for folder in upward):
        return upward[0]
    return next(f for f in upward if (f / ".agentmem").is_dir() or (f / ".git").exists())


def plan(agent: Agent, root: Path, program: str | None) -> list[Edit]:
    """The edits that make the agent call `program`, or with None stop calling any."""
    hooks = partial(_with_hooks, agent.events, f"{program} hook") if program else _without_hooks
    guide = program and GUIDE.replace("{errors}", agent.errors).format(agentmem=program)
    edits = (
        Edit(root / agent.settings, hooks),
        Edit(root / agent.guide, partial(_with_guide, guide)),
    )
    return [edit for edit in edits if edit.after != edit.before]


def _with_hooks(events: tuple[str, ...], command: str, text: str) -> str:
    text = text if text.strip() else "{}\n"
    for place, found in reversed(list(_our_hooks(text))):
        is_adapted = not found.startswith("agentmem ") or _COMPOUND.match(found)
        if found != command and not is_adapted:
            text = _remove(text, place)
    group = {"hooks": [{"type": "command", "command": command, "timeout": TIMEOUT}]}
    for event in events:
        if any(place[1] == event for place, _ in _our_hooks(text)):
            continue
        hooks = json.loads(text).get("hooks")
        if hooks is None:
            text = setup_json.add(text, ["hooks"], {event: [group]})
        elif event not in hooks:
            text = setup_json.add(text, ["hooks", event], [group])
        else:
            text = setup_json.add(text, ["hooks", event, len(hooks[event])], group)
    return text


def _without_hooks(text: str) -> str:
    if not text.strip() or not (ours := list(_our_hooks(text))):
        return text
    for place, found in reversed(ours):
        if not _COMPOUND.match(found):
            text = _remove(text, place)
    return text if json.loads(text) else ""


def _our_hooks(text: str) -> Iterator[tuple[setup_json.Place, str]]:
    """The place and the command of each. It also checks the shape of the settings."""
    settings = _shaped(parse_json(text, "the file"), dict, "the file")
    for event, groups in _shaped(settings.get("hooks", {}), dict, '"hooks"').items():
        for g, group in enumerate(_shaped(groups, list, f'"{event}"')):
            hooks = _shaped(group, dict, f'each item of "{event}"').get("hooks", [])
            for h, hook in enumerate(_shaped(hooks, list, f'"hooks" under "{event}"')):
                command = str(_shaped(hook, dict, f'each hook of "{event}"').get("command"))
                if _OUR_COMMAND.search(command):
                    yield ["hooks", event, g, "hooks", h], command


def _shaped(value: Any, kind: type, what: str) -> Any:
    if not isinstance(value, kind):
        raise BadInput(f"{what} must be a JSON {'object' if kind is dict else 'list'}")
    return value


def _remove(text: str, hook: setup_json.Place) -> str:
    """Removes a hook, and with it the group, the event and the `hooks` that held nothing else."""
    settings, place = json.loads(text), hook
    for outer in (hook[:3], hook[:2], hook[:1]):
        if len(reduce(getitem, place[:-1], settings)) > 1:
            break
        place = outer
    return setup_json.remove(text, place)


def _with_guide(guide: str | None, text: str) -> str:
    block = f"{BEGIN}\n{guide}{END}\n" if guide else ""
    before, begin, rest = text.partition(BEGIN)
    _, end, after = rest.partition(END)
    if not begin:
        return f"{text}\n{block}" if text and block else text + block
    if not end:
        raise BadInput(f"{BEGIN} has no {END} after it")
    after = after.removeprefix("\n")
    if not block and (not after or before.endswith("\n\n")):
        before = before.removesuffix("\n")
    return before + block + after
