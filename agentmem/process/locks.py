"""Locks on open files. One is held until every process that shares its descriptor has closed it."""

from __future__ import annotations

import fcntl


def lock(descriptor: int) -> None:
    """Wait for the lock, however long it takes."""
    fcntl.flock(descriptor, fcntl.LOCK_EX)


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def unlock(descriptor: int) -> None:
    fcntl.flock(descriptor, fcntl.LOCK_UN)


def is_locked(path: str) -> bool:
    """Any number of processes can ask at once without misleading each other."""
    with open(path, "rb", buffering=0) as file:
        return not try_lock(file.fileno(), shared=True)
