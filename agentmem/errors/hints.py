"""Learns what had changed between a failure and the success that followed it.

A hint names a change only if it was small and came soon. Otherwise too much else may have happened.
"""

from __future__ import annotations

import json
import os
import re
import time

import xxhash

from agentmem.redaction import is_secret_name, redact, redact_command
from agentmem.values.text import one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import TypedDict

    class Attempt(TypedDict):
        time: float
        command: list[str]  # masked
        folder: str
        variables: dict[str, str]  # a few bits of a hash of each value


UNKNOWN = "last time this passed later, for an unknown reason"
RETRIED = "last time this passed on a retry"
SOON = 3600  # seconds
_MOST_CHANGES = 3
_MOST_CHANGED_WORDS = 4
_MOST_FILES = 20_000
_MOST_ATTEMPTS = 8  # of one error, in different steps
_MOST_WORDS = 200
_CLOCK_TICK = 0.005  # File times lag behind the clock by up to this.
# These differ from run to run for good reasons, and may also be what mends a failure.
_ALSO_COMPARED = ("PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "LANG", "LC_ALL", "TZ")
_NEVER_COMPARED = ("AGENTMEM_", "ACTIONS_", "GITHUB_", "CI_", "CLAUDE_", "CODEX_")
_SKIPPED_FOLDERS = {".git", ".agentmem", "__pycache__", ".idea", ".claude", ".codex", ".cache"}
_SKIPPED_ENDINGS = (".log", ".pyc", ".swp", "~", ".DS_Store", "_cache", "nohup.out")


def with_attempt(attempts: str | None, place: str, command: Sequence[str]) -> str:
    """An error's `attempts`, with the failure that has just happened in `place`."""
    kept = json.loads(attempts or "{}")
    kept.pop(place, None)
    kept[place] = _now(command)
    return json.dumps(dict([*kept.items()][-_MOST_ATTEMPTS:]))


def take_attempt(attempts: str | None, place: str) -> tuple[Attempt | None, str | None]:
    """The failure in `place`, and the `attempts` that are left."""
    kept = json.loads(attempts or "{}")
    return kept.pop(place, None), json.dumps(kept) if kept else None


def hint(failed: Attempt, command: Sequence[str], started: float, root: str, memory: str) -> str:
    """What to say of a success that began at `started`, in the project at `root`.

    `memory` is our own folder, whose files always change.
    """
    passed = _now(command)
    if passed["time"] < failed["time"] or started - failed["time"] > SOON:
        return UNKNOWN
    variables = _changed_variables(failed["variables"], passed["variables"])
    files = _changed_files(root, memory, failed["time"], started - _CLOCK_TICK)
    words = _changed_words(failed["command"], passed["command"])
    if files is None or words is None or passed["folder"] != failed["folder"]:
        return UNKNOWN
    changes = [*words, *variables, *files]
    if not 0 < len(changes) <= _MOST_CHANGES:
        return UNKNOWN
    return one_line(redact(f"last time this passed after {' and '.join(changes)}"), 400)


def masked_line(line: str) -> str:
    """A shell line or a function's call, in which a quoted secret may hold blanks."""
    if "'" not in line and '"' not in line:
        return redact(line)
    from agentmem.redaction.structures import mask_arguments

    words = re.findall(r"""(?:'[^']*'|"[^"]*"|\S)+""", line)
    return redact(" ".join(mask_arguments(words)))


def _now(command: Sequence[str]) -> Attempt:
    from agentmem.steps.variables import counts

    def is_compared(name: str) -> bool:
        is_own_secret = is_secret_name(name) and not name.startswith(_NEVER_COMPARED)
        return counts(name) or is_own_secret or name in _ALSO_COMPARED

    # So few bits show nearly every change, and give no value away.
    variables = {
        name: xxhash.xxh3_64_hexdigest(os.fsencode(name + value))[
            : 2 if is_secret_name(name) else 4
        ]
        for name, value in os.environ.items()
        if is_compared(name)
    }
    words = (masked_line(command[0]) if len(command) == 1 else redact_command(command)).split()
    words[_MOST_WORDS:] = [_short(" ".join(words[_MOST_WORDS:]))] if words[_MOST_WORDS:] else []
    try:
        folder = os.getcwd()
    except OSError:
        folder = ""
    return {
        "time": time.time(),
        "command": list(map(_short, words)),
        "folder": folder,
        "variables": variables,
    }


def _short(word: str) -> str:
    if len(word) <= 80:
        return word
    return f"{word[:60]}…{xxhash.xxh3_64_hexdigest(word.encode(errors='replace'))[:4]}"


def _changed_words(before: list[str], after: list[str]) -> list[str] | None:
    """None if it is another command altogether."""
    if before == after:
        return []
    dropped = [word for word in before if word not in after]
    added = [word for word in after if word not in before]
    if max(len(dropped), len(added)) > _MOST_CHANGED_WORDS or len(dropped) == len(before):
        return None
    if dropped and added:
        return [f"`{' '.join(dropped)}` became `{' '.join(added)}`"]
    if added:
        return [f"`{' '.join(added)}` was added to the command"]
    if dropped:
        return [f"`{' '.join(dropped)}` was dropped from the command"]
    return ["the command's arguments were rearranged"]


def _changed_variables(before: dict[str, str], after: dict[str, str]) -> list[str]:
    changes = []
    for name in sorted(before.keys() | after.keys()):
        if name not in before:
            changes.append(f"${name} was set")
        elif name not in after:
            changes.append(f"${name} was unset")
        elif before[name] != after[name]:
            changes.append(f"${name} changed")
    return changes


def _changed_files(root: str, memory: str, since: float, until: float) -> list[str] | None:
    """None if the project is too large to look through."""
    changes: list[str] = []
    folders = [root]
    seen = 0
    while folders and len(changes) <= _MOST_CHANGES:
        folder = folders.pop()
        is_explained = False
        for path, is_folder, changed in _entries(folder):
            if (seen := seen + 1) > _MOST_FILES:
                return None
            is_explained = is_explained or changed > since
            name = os.path.basename(path)
            if path == memory or name in _SKIPPED_FOLDERS or name.endswith(_SKIPPED_ENDINGS):
                continue
            if is_folder and not (packages := _packages_in(path)):
                folders.append(path)
            elif since < (_changed_at(packages) if is_folder else changed) < until:
                if _is_our_output(path):
                    continue
                changes.append(f"{os.path.relpath(path, root)} changed")
        if not is_explained and since < _changed_at(folder) < until:
            changes.append(f"a change to the folder {os.path.relpath(folder, root)}")
    return sorted(changes)


def _entries(folder: str) -> Iterator[tuple[str, bool, float]]:
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                yield entry.path, entry.is_dir(follow_symlinks=False), _changed_at(entry.path)
    except OSError:
        return


def _packages_in(folder: str) -> str:
    """For a folder of installed packages, the one whose time shows an installation."""
    if folder.endswith("/node_modules"):
        return folder
    if os.path.exists(f"{folder}/pyvenv.cfg"):
        versions = [path for path, is_folder, _ in _entries(f"{folder}/lib") if is_folder]
        return f"{versions[0]}/site-packages" if versions else folder
    return ""


def _is_our_output(path: str) -> bool:
    """The shell empties the file of `> out.txt` just before the attempt begins."""
    try:
        return any(os.path.samestat(os.stat(path), os.fstat(stream)) for stream in (1, 2))
    except OSError:
        return False


def _changed_at(path: str) -> float:
    """Unlike the time of modification, this also moves with `chmod`, `mv` and `cp -p`."""
    try:
        return os.lstat(path).st_ctime
    except OSError:
        return 0
