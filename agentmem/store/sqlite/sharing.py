"""Keeps a host and a container or VM from having one database open at the same time.

Locks and shared memory do not cross a folder that they share, so each side would overwrite the
other's log. Only the guest can tell that a folder is shared. It creates `local/sides/`, and from
then on every process on either side keeps a sign of life there while it has the database open.
"""

from __future__ import annotations

import atexit
import os
import threading
import time
from contextlib import suppress

from agentmem.exceptions import Busy
from agentmem.process.system import sync_to_disk
from agentmem.store.sqlite.connections import SIDES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from agentmem.store.folder import Folder

BEAT = 1.0  # seconds between two signs of life
_PATIENCE = 3  # beats for which the other side may be busy before we give up
_SILENCE = 10  # beats without a sign, after which a process counts as dead
_FORGOTTEN = 3600  # beats after which a side clears away its own dead


class Presence:
    """One store's turn at a shared folder. `close` is called if it has to end the turn."""

    def __init__(self, folder: Folder, close: Callable[[], None]) -> None:
        self._folder, self._close = folder, close
        self._side = side_of(folder)
        self._sign = f"{folder / SIDES}/{self._side}.{os.urandom(4).hex()}"
        self._left = threading.Event()

    def enter(self, *, as_guest: bool) -> None:
        """Wait until the other side is gone, or raise Busy."""
        if not os.path.isdir(self._folder / SIDES):
            os.makedirs(self._folder / SIDES, exist_ok=True)
            time.sleep(BEAT / 5)  # for a host that has just looked for it to create its log
        deadline = time.monotonic() + _PATIENCE * BEAT
        try:
            while not self._try_to_enter(as_guest):
                if time.monotonic() > deadline:
                    raise self._refusal()
                time.sleep(BEAT / 10 * os.urandom(1)[0] / 255)  # so that one of two gets ahead
        except BaseException:
            self.leave()
            raise
        threading.Thread(target=self._beat, name="agentmem presence", daemon=True).start()
        atexit.register(self._close)

    def leave(self) -> None:
        """Call it once the database is closed."""
        self._left.set()
        atexit.unregister(self._close)
        _remove(self._sign)

    def _try_to_enter(self, as_guest: bool) -> bool:
        # Each side shows itself before it looks, so two cannot both find themselves alone.
        with open(self._sign, "w") as sign:
            sign.write(_now())
        # The log is asked for first and last, since a process that leaves removes it first.
        had_log = self._has_log()
        signs = self._signs()
        theirs = {path: text for path, text in signs.items() if not self._is_ours(path)}
        # A host that opened the database before the folder was shared shows only by its log.
        unannounced = as_guest and had_log and len(signs) == 1 and self._has_log()
        if not theirs and not unannounced:
            self._forget_our_dead(signs)
            return True
        _remove(self._sign)
        if theirs and self._stay_silent(theirs):
            self._take_over(theirs)
            return self._try_to_enter(as_guest=False)
        return False

    def _stay_silent(self, theirs: dict[str, str]) -> bool:
        """Clocks may differ between the sides, so a sign is watched and not read."""
        for _ in range(_SILENCE * 20):
            time.sleep(BEAT / 20)
            if any(_read(path) != text for path, text in theirs.items()):
                return False
        return True

    def _take_over(self, theirs: dict[str, str]) -> None:
        """A silent process may be only paused. With new copies of the files, it can do no harm."""
        import shutil

        database = self._folder / "memory.db"
        with self._folder.lock:
            if not any(map(os.path.exists, theirs)):  # Another process of our side came first.
                return
            if self._has_log():
                for path in (database, f"{database}-wal"):
                    sync_to_disk(draft := shutil.copy(path, self._folder / "local/copy"))
                    os.replace(draft, path)
                _remove(f"{database}-shm")
                sync_to_disk(self._folder.path)
            for path in theirs:
                _remove(path)

    def _beat(self) -> None:
        while not self._left.wait(BEAT):
            try:
                with open(self._sign, "r+") as sign:
                    sign.write(_now())
            except FileNotFoundError:  # We were taken for dead. The next use waits for a new turn.
                if not self._left.is_set():
                    self._close()
            except OSError:
                pass  # The next beat tries again.

    def _forget_our_dead(self, signs: dict[str, str]) -> None:
        for path, text in signs.items():
            with suppress(ValueError):
                if float(text) < time.time() - _FORGOTTEN * BEAT:
                    _remove(path)

    def _signs(self) -> dict[str, str]:
        paths = [entry.path for entry in os.scandir(self._folder / SIDES)]
        return {path: text for path in paths if (text := _read(path)) is not None}

    def _is_ours(self, path: str) -> bool:
        return os.path.basename(path).startswith(f"{self._side}.")

    def _has_log(self) -> bool:
        return os.path.exists(self._folder / "memory.db-wal")

    def _refusal(self) -> Busy:
        return Busy(
            f"{self._folder.path} is shared between a host and a container or VM, and the other "
            "side has it open; SQLite is safe on only one side at a time",
            "end the program there; if it was killed, run any agentmem command there once",
            "or give this side its own:  AGENTMEM_DIR=/some/local/folder",
            "or share a server:          AGENTMEM_URL=postgresql://…",
        )


def side_of(folder: Folder) -> str:
    """The same for processes whose locks reach each other: one kernel, and one mount of it."""
    kernel = _read("/proc/sys/kernel/random/boot_id") or "host"
    return f"{kernel.strip()}-{os.stat(folder.path).st_dev:x}"


def _now() -> str:
    return f"{time.time():020.3f}"


def _read(path: str) -> str | None:
    try:
        with open(path, errors="replace") as file:
            return file.read()
    except FileNotFoundError:
        return None


def _remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)
