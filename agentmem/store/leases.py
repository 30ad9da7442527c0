"""Leases tell whether any process of an attempt lives.

A lease is a locked file. The command inherits the lock, so it outlives a killed runner and frees
itself when the last process that has it ends. Some programs close what they inherit, and the file
may be deleted, so a free lock proves nothing alone. The token is also the name of the attempt's
family of processes, and the lease is dead only once none of them is found.
"""

from __future__ import annotations

import os

from agentmem.exceptions import StoreError
from agentmem.process import locks
from agentmem.process.system import allow_open_files
from agentmem.store.base import ALIVE, DEAD

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from agentmem.process.family import Family
    from agentmem.process.listing import Process
    from agentmem.store.folder import Folder

_OVER = "over"  # in place of the processes seen: none is left, so nobody need look again


class Lease:
    def __init__(self, token: str, descriptor: int, family: Family, notes: str) -> None:
        self.token, self.descriptor, self.family, self._notes = token, descriptor, family, notes
        self.lingers = False  # set by whoever finds that the attempt left processes
        self.has_notes = False
        self.spare: str | None = None  # the name of its file, once that is free for another lease
        self.before_command: Callable[[], None] = lambda: None

    def for_command(self) -> list[int]:
        """The descriptors for a command to inherit, so that it holds the lease if we die."""
        self.before_command()
        return [self.descriptor]

    def note_processes(self) -> None:
        """Tell readers which processes were seen in the family."""
        self.has_notes = True
        _write_notes(self._notes, " ".join(f"{p}@{at}" for p, at in self.family.seen.items()))


class Leases:
    def __init__(self, folder: Folder) -> None:
        self._local = folder / "local"
        self._held: dict[str, Lease] = {}  # by name
        self._taken = 0
        # Making a file can take ten times as long as renaming one, so a process that takes many
        # leases reuses their files. Any process may take a spare, and few are ever left over.
        self._spares: list[str] = []

    def path(self, token: str) -> str:
        return f"{self._local}/lease-{_name_in(token)}"

    def take(self) -> Lease:
        from agentmem.process.family import Family

        if len(self._held) % 128 == 127:  # each holds a file open, and the work needs some too
            allow_open_files(4 * len(self._held) + 1024)
        family = Family()
        path = self.path(family.name)
        try:
            if (descriptor := self._reuse(path)) is None:
                descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o600)
                locks.lock(descriptor)
        except OSError as error:
            raise StoreError(f"cannot lock {path}: {error.strerror}") from None
        self._taken += 1
        self._held[family.name] = Lease(family.name, descriptor, family, self._notes(family.name))
        return self._held[family.name]

    def announce(self, lease: Lease) -> None:
        """Call this after putting the lease in a session's row, in the same write."""

    def release(self, lease: Lease) -> None:
        """Let go of our share. Processes that inherited the lease still hold theirs."""
        os.close(lease.descriptor)
        self._held.pop(lease.family.name, None)
        if lease.spare:
            self._spares.append(lease.spare)

    def discard(self, token: str) -> None:
        """Clear away a lease that no step refers to any more."""
        lease = self._held.get(_name_in(token))
        if not lease or lease.has_notes:
            _remove(self._notes(token))
        if not lease or lease.lingers or self._taken == 1:
            _remove(self.path(token))
            return
        try:
            os.rename(self.path(token), spare := self._spare_name())
            lease.spare = spare
        except FileNotFoundError:
            pass

    def state(self, token: str) -> str:
        try:
            if locks.is_locked(self.path(token)):
                return ALIVE
            is_gone = False
        except FileNotFoundError:
            is_gone = True
        if not (family := self._family(token)):
            return DEAD
        if is_gone and family.is_here and family.runner():
            return ALIVE
        # A process that forks and ends just while we look would hide its child from one look.
        if self._living(token, family, is_gone) or self._living(token, family, by_file=False):
            return ALIVE
        _write_notes(self._notes(token), _OVER)
        return DEAD

    def states(self, tokens: list[str]) -> dict[str, str]:
        return {token: self.state(token) for token in tokens}

    def processes(self, token: str) -> list[str]:
        """The id and the program of each living process that can be found, for people."""
        family = self._family(token)
        living = self._living(token, family, by_file=True) if family else []
        return [f"{each.pid} {os.path.basename((each.words() or ['?'])[0])}" for each in living]

    def end(self, token: str) -> bool:
        """End the attempt's runner and processes on this machine. True if none is left."""
        from agentmem.process.family import holders_of, without_our_ancestors

        if (family := self._family(token)) and family.is_here:
            holders = holders_of(os.path.basename(self.path(token)))
            runner = family.runner()
            family.end(without_our_ancestors([*holders, runner] if runner else holders))
        return Leases.state(self, token) != ALIVE

    def _reuse(self, path: str) -> int | None:
        try:
            os.rename(self._spares.pop(), path)
        except (IndexError, FileNotFoundError):
            return None
        descriptor = os.open(path, os.O_RDONLY)
        if locks.try_lock(descriptor):
            return descriptor
        os.close(descriptor)  # a process that was forked under the earlier lease still has it
        os.unlink(path)
        return None

    def _spare_name(self) -> str:
        used = {*self._spares, *(lease.spare for lease in list(self._held.values()))}
        names = (f"{self._local}/spare-{number}" for number in range(len(used) + 1))
        return next(name for name in names if name not in used)

    def _living(self, token: str, family: Family, by_file: bool) -> list[Process]:
        from agentmem.process.family import holders_of

        found = family.members() if family.is_here else []
        if by_file:
            found += holders_of(os.path.basename(self.path(token)))
        return list({each.pid: each for each in found}.values())

    def _family(self, token: str) -> Family | None:
        """The attempt's family with all who were seen in it, or None if it is known to be over."""
        from agentmem.process.family import Family

        try:
            with open(self._notes(token)) as file:
                notes = file.read()
        except OSError:
            notes = ""
        if notes == _OVER:
            return None
        family = Family(_name_in(token))
        for pid, _, moment in (entry.partition("@") for entry in notes.split()):
            if pid.isdecimal() and moment.replace(".", "", 1).isdecimal():
                family.seen[int(pid)] = float(moment)
        return family

    def _notes(self, token: str) -> str:
        return f"{self._local}/processes-{_name_in(token)}"


def _name_in(token: str) -> str:
    return token.partition(":")[0]  # an adapter may add to the token


def _remove(path: str) -> None:
    try:
        os.unlink(path)
    except FileNotFoundError:
        pass


def _write_notes(path: str, notes: str) -> None:
    from agentmem.store.folder import replace_file

    try:
        replace_file(path, notes.encode())
    except OSError:  # they only add to the other signs
        pass
