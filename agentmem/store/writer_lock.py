"""The one lock that a folder's writers take."""

from __future__ import annotations

import os
import threading

from agentmem.exceptions import Busy, StoreError
from agentmem.process import locks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.store.folder import Folder


class WriterLock:
    """One writer at a time, among threads and processes. A thread may enter it again.

    It also keeps writes and WAL checkpoints apart, an overlap in which most SQLite versions
    can lose commits. Taking it creates the folder.
    """

    def __init__(self, folder: Folder) -> None:
        self.threads = threading.RLock()
        self._folder = folder
        self._descriptor: int | None = None
        self._depth = 0

    def __enter__(self) -> None:
        self.threads.acquire()
        if not self._depth:
            try:
                self._lock_file()
            except BaseException:
                self.threads.release()
                raise
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if not self._depth and self._descriptor is not None:
            locks.unlock(self._descriptor)
        self.threads.release()

    def close(self) -> None:
        with self.threads:
            if self._descriptor is not None and not self._depth:
                os.close(self._descriptor)
                self._descriptor = None

    def _lock_file(self) -> None:
        try:
            if self._descriptor is None:
                self._descriptor = self._open()
            is_ours = locks.try_lock(self._descriptor)
        except OSError as error:
            raise StoreError(f"cannot write to {self._folder.path}: {error.strerror}") from None
        if not is_ours:
            self._wait()

    def _open(self) -> int:
        path = self._folder / "local/lock"
        if not os.path.exists(path):
            self._folder.create()
        return os.open(path, os.O_RDWR | os.O_CREAT, 0o600)

    def _wait(self) -> None:
        # flock has no timeout, and polling would starve us, so a thread blocks in our place.
        # It locks a twin of our descriptor: if we give up and close ours, it frees what it gets.
        assert self._descriptor is not None
        twin = os.dup(self._descriptor)
        locked = threading.Event()

        def block() -> None:
            locks.lock(twin)
            os.close(twin)
            locked.set()

        threading.Thread(target=block, daemon=True).start()
        got_it = False
        try:
            got_it = locked.wait(busy_timeout())
        finally:
            if not got_it:
                self.close()
        if not got_it:
            raise Busy(f"another writer has held {self._folder.path} for {busy_timeout():g} s")


def busy_timeout() -> float:
    from agentmem.values.times import parse_duration

    return parse_duration(os.environ.get("AGENTMEM_BUSY_TIMEOUT") or 60, "AGENTMEM_BUSY_TIMEOUT")
