"""The processes of this machine. Linux's are read from /proc, which is quick; others by psutil."""

from __future__ import annotations

import os
import time
from functools import cache

HAS_PROC = os.path.exists("/proc/self/stat")
_FEW = 64  # process ids, which are quicker tried one by one than listed


class Process:
    """A living process. `born` is a reading of `now`."""

    def __init__(self, pid: int, parent: int, group: int, session: int, born: float) -> None:
        self.pid, self.parent, self.group, self.session = pid, parent, group, session
        self.born = born

    def environment(self) -> list[str] | None:
        """Its `NAME=value` entries, or None where the system hides them, as macOS often does."""
        return self._strings("environ")

    def words(self) -> list[str]:
        return self._strings("cmdline") or []

    def has_open(self, name: str) -> bool:
        """Whether it has a file of this name open, even a deleted one. Only Linux can tell."""
        folder = f"/proc/{self.pid}/fd"
        try:
            descriptors = os.listdir(folder)
        except OSError:
            return False
        return any(name in _target_of(f"{folder}/{descriptor}") for descriptor in descriptors)

    def _strings(self, kind: str) -> list[str] | None:
        if HAS_PROC:
            content = _read(f"/proc/{self.pid}/{kind}")
            return None if content is None else os.fsdecode(content).split("\0")[:-1]
        import psutil

        try:
            found = psutil.Process(self.pid)
            if kind == "cmdline":
                return found.cmdline()
            return [f"{name}={value}" for name, value in found.environ().items()] or None
        except (psutil.Error, OSError):
            return None


def now() -> float:
    """The clock by which births are told."""
    return time.clock_gettime(time.CLOCK_BOOTTIME) if HAS_PROC else time.time()


@cache
def machine() -> str:
    """The same for all who see the same process ids: on Linux, one boot of one container."""
    if boot := _read("/proc/sys/kernel/random/boot_id"):
        return boot[:8].decode() + _target_of("/proc/self/ns/pid").strip("pid:[]")
    from zlib import crc32

    return f"{crc32(os.fsencode(os.uname().nodename)):x}"


def process(pid: int) -> Process | None:
    if not HAS_PROC:
        return _by_psutil(pid)
    fields = (_read(f"/proc/{pid}/stat") or b"").rpartition(b") ")[2].split()
    # A zombie has ended, unless it is a first thread that others outlive.
    if not fields or (fields[0] in b"ZX" and int(fields[17]) <= 1):
        return None
    parent, group, session = map(int, fields[1:4])
    return Process(pid, parent, group, session, int(fields[19]) / os.sysconf("SC_CLK_TCK"))


def all_pids() -> list[int]:
    if HAS_PROC:
        return [int(name) for name in os.listdir("/proc") if name.isdecimal()]
    import psutil

    return psutil.pids()


def pids_after(recent: int) -> range | list[int]:
    """All that may have been given out since `recent`, which was given a moment ago."""
    latest = int((_read("/proc/loadavg") or b"0").split()[-1]) if HAS_PROC else 0
    return range(recent + 1, latest + 1) if 0 <= latest - recent <= _FEW else all_pids()


def _by_psutil(pid: int) -> Process | None:
    import psutil

    try:
        found = psutil.Process(pid)
        if found.status() == psutil.STATUS_ZOMBIE:
            return None
        return Process(pid, found.ppid(), os.getpgid(pid), os.getsid(pid), found.create_time())
    except (psutil.Error, OSError):
        return None


def _read(path: str) -> bytes | None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return None
    try:
        return os.read(descriptor, 2**21 if path.endswith("environ") else 2**16)
    except OSError:
        return None
    finally:
        os.close(descriptor)


def _target_of(link: str) -> str:
    try:
        return os.readlink(link)
    except OSError:
        return ""
