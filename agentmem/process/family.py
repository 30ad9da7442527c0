"""Finds the processes that a command started, also those that lost their parent, and ends them.

No single sign finds them all. A process belongs to the family if it has the family's mark in its
environment, was seen in the family earlier, or descends from one that belongs. An orphan in the
runner's process group whose environment is hidden or was replaced is a *suspect*: it may belong,
so it is waited for, but it is never ended.
"""

from __future__ import annotations

import os
import time

from agentmem.process import listing, signals

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from agentmem.process.listing import Process

VARIABLE = "AGENTMEM_FAMILY"
KILL_AFTER = 5  # seconds between asking a process to end and making it
_TICK = 0.02  # births are told to a hundredth of a second
# Tools start these to serve later commands as well, so they are no part of a step's work.
_SHARED_HELPERS = {
    "gpg-agent", "dirmngr", "keyboxd", "scdaemon", "ssh-agent", "sccache", "watchman", "adb",
    "dbus-daemon", "fsmonitor--daemon", "credential-cache--daemon", "git-credential-cache--daemon",
    "[mux]", "org.gradle.launcher.daemon.bootstrap.GradleDaemon", "VBCSCompiler.dll",
    "org.jetbrains.kotlin.daemon.KotlinCompileDaemon", "/nodeReuse:true",
}  # fmt: skip


class Family:
    """The processes of one attempt. Its `name` is all that another process needs to find them."""

    def __init__(self, name: str | None = None) -> None:
        self.name = name or (
            f"{runner_prefix()}{os.getpgrp():x}.{int(listing.now() * 1000):x}.{os.urandom(6).hex()}"
        )
        self.seen: dict[int, float] = {}  # when each process id was known to be a member's
        self._told: set[int] = set()

    @property
    def mark(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def is_here(self) -> bool:
        """Whether it began on this machine, since its last boot. No other's ids are believed."""
        return self.name.partition(".")[0] == listing.machine()

    def runner(self) -> Process | None:
        """The process that founded it, if that still lives."""
        found = listing.process(self._number(1))
        return found if found and found.born <= self._founded + _TICK else None

    def members(self, pids: Iterable[int] | None = None, *, suspects: bool = True) -> list[Process]:
        """Those that live now, among `pids` or all processes."""
        own, founded = os.getpid(), self._founded - _TICK
        listed = map(listing.process, listing.all_pids() if pids is None else pids)
        young = [each for each in listed if each and each.born >= founded and each.pid != own]
        children: dict[int, list[Process]] = {}
        for each in young:
            children.setdefault(each.parent, []).append(each)

        def with_descendants(waiting: list[Process]) -> dict[int, Process]:
            found = {}
            while waiting:
                if (each := waiting.pop()).pid not in found:
                    found[each.pid] = each
                    waiting += children.get(each.pid, [])
            return found

        found = with_descendants([each for each in young if self._belongs(each, suspects)])
        helpers = with_descendants(list(filter(_is_shared_helper, found.values())))
        return [found[pid] for pid in sorted(found.keys() - helpers.keys())]

    def look(self) -> bool:
        """Remember the members, to know them once they are orphans. True if any is new."""
        now, told = listing.now(), self._told
        self.seen = {each.pid: now for each in self.members(suspects=False)}
        self._told = set(self.seen)
        return not self._told <= told

    def end(self, others: Iterable[Process] = ()) -> None:
        """Ask the members and `others` to end, and after a while make them."""
        living = [*others, *self.members(suspects=False)]
        self.seen = self.seen | dict.fromkeys((each.pid for each in living), listing.now())
        for number in (signals.TERMINATE, signals.KILL, signals.KILL):
            for each in living:
                signals.send(each.pid, number)
            deadline = time.monotonic() + KILL_AFTER
            while (living := _still_living(living)) and time.monotonic() < deadline:
                time.sleep(0.02)
            living += self.members(suspects=False)

    @property
    def _founded(self) -> float:
        return self._number(3) / 1000

    def _number(self, position: int) -> int:
        return int(self.name.split(".")[position], 16)

    def _belongs(self, process: Process, suspects: bool) -> bool:
        if process.born <= self.seen.get(process.pid, -1) + _TICK:  # and so is not the id's heir
            return True
        entries = process.environment()
        marks = [entry for entry in entries or () if entry.startswith(VARIABLE + "=")]
        if marks and self.mark in marks[0]:
            return True
        is_unreadable = not marks and (entries is None or _was_replaced(entries))
        return suspects and is_unreadable and self._is_orphan_in_group(process)

    def _is_orphan_in_group(self, process: Process) -> bool:
        if process.group != self._number(2) or process.pid == process.group:
            return False
        parent = listing.process(process.parent)
        return process.parent == 1 or not parent or parent.session != process.session


def runner_prefix() -> str:
    """How the name of every family that this process founds begins."""
    return f"{listing.machine()}.{os.getpid():x}."


def holders_of(file_name: str) -> list[Process]:
    listed = map(listing.process, listing.all_pids())
    return [each for each in listed if each and each.has_open(file_name)]


def without_our_ancestors(processes: list[Process]) -> list[Process]:
    line, pid = set(), os.getpid()
    while pid not in line and (found := listing.process(pid)):
        line.add(pid)
        pid = found.parent
    return [each for each in processes if each.pid not in line]


def _was_replaced(entries: list[str]) -> bool:
    names = {entry.partition("=")[0] for entry in entries}
    return any(name in os.environ and name not in names for name in ("HOME", "PATH"))


def _is_shared_helper(process: Process) -> bool:
    words = " ".join(process.words()).split() or [""]
    if words[0].endswith("git") or words[0] == "ssh:" or words[0].endswith(("java", "dotnet")):
        return not _SHARED_HELPERS.isdisjoint({*words, *map(os.path.basename, words)})
    # The same programs also act as clients, which stay in the session of whoever started them.
    return os.path.basename(words[0]) in _SHARED_HELPERS and _has_own_session(process)


def _has_own_session(process: Process) -> bool:
    return process.session == process.pid or not listing.process(process.session)


def _still_living(processes: list[Process]) -> list[Process]:
    again = [(each, listing.process(each.pid)) for each in processes]
    return [each for each, now in again if now and now.born == each.born]
