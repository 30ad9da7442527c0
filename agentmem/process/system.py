"""Small questions and requests to the operating system that POSIX answers in its own way."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

MOUNTS = "/proc/self/mountinfo"
_FEW_BLOCKS = 16


def host_name() -> str:
    return os.uname().nodename


def disk_is_full(folder: str) -> bool:
    return os.statvfs(folder).f_bavail < _FEW_BLOCKS


def sync_to_disk(path: str) -> None:
    """Make a file's content, or a folder's list of names, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def is_on_a_local_disk(path: str) -> bool:
    """Other file systems have no device, and only for them is the list of mounts worth reading."""
    return os.major(os.stat(path).st_dev) != 0


def file_system_of(folder: str, *, even_if_slow: bool) -> str:
    """Its type, such as `ext4` or `nfs4`, or nothing. Only Linux tells it quickly."""
    device = os.stat(folder).st_dev
    try:
        with open(MOUNTS, "rb") as file:
            mounts = file.read()
    except OSError:
        return _file_system_by_psutil(folder) if even_if_slow else ""
    line = mounts.partition(b" %d:%d /" % (os.major(device), os.minor(device)))[2]
    return line.partition(b" - ")[2].partition(b" ")[0].decode(errors="replace")


def _file_system_by_psutil(folder: str) -> str:
    from psutil import disk_partitions

    path = os.path.realpath(folder) + "/"
    mounts = disk_partitions(all=True)
    above = [mount for mount in mounts if path.startswith(mount.mountpoint.rstrip("/") + "/")]
    return max(above, key=lambda mount: len(mount.mountpoint)).fstype if above else ""


def allow_open_files(count: int) -> None:
    """Raise this process's limit if it is lower, as far as the system lets us."""
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))


def around_fork(
    *,
    before: Callable[[], object] = lambda: None,
    in_parent: Callable[[], object] = lambda: None,
    in_child: Callable[[], object] = lambda: None,
) -> None:
    """Have these called whenever this process forks."""
    os.register_at_fork(before=before, after_in_parent=in_parent, after_in_child=in_child)


def wait_for(descriptor: int, seconds: float | None, *, read: bool, write: bool) -> bool:
    """Wait until it can be read or written, or has failed. False means that the time ran out."""
    import select

    waiting = select.poll()
    waiting.register(descriptor, (select.POLLIN if read else 0) | (select.POLLOUT if write else 0))
    return bool(waiting.poll(None if seconds is None else max(seconds, 0) * 1000))
