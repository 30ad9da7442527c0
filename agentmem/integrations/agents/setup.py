"""Puts our hooks and a usage guide into a coding agent's project files, and takes them out."""

from __future__ import annotations

import json
import os
import shlex
import shutil
from collections.abc import Callable
from contextlib import suppress
from difflib import unified_diff
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from agentmem.exceptions import BadInput
from agentmem.integrations.agents.events import HOOKS_DIFFER, LOCAL_SETTINGS, hooks_differ
from agentmem.integrations.agents.hooks import PARTS, parts_named
from agentmem.integrations.agents.hosts import GUIDE, HOSTS, Host
from agentmem.integrations.agents.setup_hooks import (
    Installed,
    installed_hooks,
    with_hooks,
    without_hooks,
)
from agentmem.store.folder import checkout_root

if TYPE_CHECKING:
    from agentmem.results import FileChange

BEGIN, END = "<!-- agentmem:begin -->", "<!-- agentmem:end -->"
_IGNORED = f"# Added by agentmem setup: these settings are personal.\n{Path(LOCAL_SETTINGS).name}\n"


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

    def record(self) -> FileChange:
        name = os.path.relpath(self.path)
        lines = unified_diff(self.before.splitlines(), self.after.splitlines(), name, name)
        diff = "\n".join(line.removesuffix("\n") for line in lines)
        if not self.after:
            return {"path": name, "action": "remove", "diff": diff}
        return {"path": name, "action": "update" if self.path.exists() else "create", "diff": diff}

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
    if (checkout := checkout_root(os.getcwd())) is None:
        return upward[0]
    return next(f for f in upward if (f / ".agentmem").is_dir() or f == Path(checkout))


def parts_off(root: Path) -> set[str]:
    """Those that an earlier setup left off."""
    hooks = [found for ours in _set_up(root).values() for found in ours]
    return parts_named(name for found in hooks for name in found.off)


def plan_setup(host: Host, root: Path, place: list[str], off: set[str]) -> list[Edit]:
    """`place` holds the options that name a folder or a session. Without any, earlier ones stay.

    The other agents that are set up are brought along, since one may read another's guide.
    """
    set_up = _set_up(root)
    hosts = dict.fromkeys([host, *set_up])
    earlier = (found.options for each in hosts for found in set_up.get(each, []))
    options = f" {shlex.join(place)}" if place else next(filter(None, earlier), "")
    return _effective([edit for each in hosts for edit in _installing(each, root, options, off)])


def plan_removal(host: Host, root: Path) -> list[Edit]:
    edits = [Edit(root / name, partial(without_hooks, host)) for name in host.settings]
    # The file stays ignored for as long as it holds anything.
    if LOCAL_SETTINGS in host.settings and not edits[-1].after:
        edits.append(Edit(root / ".claude/.gitignore", lambda text: text.replace(_IGNORED, "")))
    in_use = {(root / other.guide).resolve() for other in _set_up(root) if other != host}
    if (root / host.guide).resolve() not in in_use:
        edits.append(Edit(root / host.guide, partial(_with_guide, None)))
    return _effective(edits)


def obstacles(host: Host, root: Path) -> list[str]:
    """What in an agent's settings keeps the hooks from running as they should."""
    found = [
        f'"disableAllHooks" is true in {name}, so no hook runs'
        for name in host.settings
        if '"disableAllHooks":true' in "".join(Edit(root / name, str).before.split())
    ]
    if LOCAL_SETTINGS in host.settings and hooks_differ(str(root)):
        found.append(HOOKS_DIFFER)
    return found


def _installing(host: Host, root: Path, options: str, off: set[str]) -> list[Edit]:
    parts = f" --off {','.join(part for part in PARTS if part in off)}" if off else ""
    edits, launcher = [], "agentmem"
    for name in host.settings:  # a launcher passes from the shared file to the personal one
        launchers = (found.launcher for found in _our_hooks(host, root / name))
        launcher = next((each for each in launchers if each != "agentmem"), launcher)
        command = f"{launcher}{options} hook{parts}"
        edits.append(Edit(root / name, partial(with_hooks, host, command, off)))
    if LOCAL_SETTINGS in host.settings and _git_would_show(root, LOCAL_SETTINGS):
        edits.append(Edit(root / ".claude/.gitignore", _with_ignored_settings))
    start = "A hook shows it when a session starts."
    if "context" in off:
        start = f"Read it first, with `agentmem{options} context`."
    guide = GUIDE.format(agentmem=f"agentmem{options}", start=start)
    return [*edits, Edit(root / host.guide, partial(_with_guide, guide))]


def _set_up(root: Path) -> dict[Host, list[Installed]]:
    """The agents that have hooks of ours."""
    set_up = {}
    for host in HOSTS.values():
        with suppress(BadInput):  # that agent's own setup says what is wrong with its files
            if ours := [each for name in host.settings for each in _our_hooks(host, root / name)]:
                set_up[host] = ours
    return set_up


def _our_hooks(host: Host, path: Path) -> list[Installed]:
    # An edit reads the file in any encoding, and names it if its shape is wrong.
    text = Edit(path, partial(without_hooks, host)).before
    return [found for found in installed_hooks(host, text) if not found.is_users]


def _effective(edits: list[Edit]) -> list[Edit]:
    """Those that change anything, each file once: GEMINI.md is often a link to AGENTS.md."""
    by_file: dict[Path, Edit] = {}
    for edit in edits:
        if edit.after != edit.before:
            by_file.setdefault(edit.path.resolve(), edit)
    return list(by_file.values())


def _git_would_show(root: Path, name: str) -> bool:
    import subprocess

    if checkout_root(str(root)) is None or not shutil.which("git"):
        return False
    asked = subprocess.run(["git", "check-ignore", "-q", name], cwd=root, capture_output=True)
    return asked.returncode == 1


def _with_ignored_settings(text: str) -> str:
    return text if _IGNORED in text else _IGNORED + text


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
