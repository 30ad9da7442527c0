"""Finds the program that this process works for, and tells later whether that has ended."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator


def nearest_ancestor(names: tuple[str, ...]) -> int | None:
    """The id of the nearest process above this one whose name starts with one of `names`."""
    return next((pid for pid, name in _ancestors() if name.lower().startswith(names)), None)


def process_mark(pid: int) -> str:
    """Text that names a process for `has_ended`."""
    return f"{pid} {_id_space()}"


def has_ended(mark: str) -> bool:
    """False where it cannot be told: in another container, or once the id is in use again."""
    pid, _, id_space = mark.partition(" ")
    if id_space != _id_space():
        return False
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return True
    except PermissionError:
        pass
    # In a container, nothing may ever collect a process that has died.
    return _status(int(pid))[1:2] == ["Z"]


def _id_space() -> str:
    try:
        return os.readlink("/proc/self/ns/pid")
    except OSError:
        return ""


def _ancestors() -> Iterator[tuple[int, str]]:
    if not os.path.exists("/proc/self/stat"):
        import psutil  # it takes longer to load than the rest of a hook, so Linux does without

        try:
            yield from ((parent.pid, parent.name()) for parent in psutil.Process().parents())
        except psutil.Error:
            pass
        return
    pid = os.getppid()
    while status := _status(pid):
        yield pid, status[0]
        pid = int(status[2])


def _status(pid: int) -> list[str]:
    """Its name, its state and its parent's id, as Linux tells them, or nothing."""
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            name, _, rest = os.fsdecode(file.read()).partition("(")[2].rpartition(")")
    except OSError:
        return []
    return [name, *rest.split()[:2]]
