"""The three layers and their files, and when each is synced."""

from __future__ import annotations

import threading
import time
from functools import cached_property

from agentmem.exceptions import AgentmemError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    from agentmem.layers.errors import Errors
    from agentmem.layers.notes import Notes
    from agentmem.layers.state import State
    from agentmem.layers.sync import SyncedFile
    from agentmem.store.base import Store

    T = TypeVar("T")

# How much a command has to do with a layer.
ASIDE, READ, WRITE = range(3)

# Rewriting STATE.md costs more than a step. After a burst, it follows a busy loop at intervals.
_BURST = 25
_INTERVAL = 0.5
# On a server it takes many round trips, so no step waits for it.
_REMOTE_INTERVAL = 5.0


class Files:
    def __init__(self, store: Store, session: str) -> None:
        self.session = session  # whose progress STATE.md shows
        self._store = store
        self._written: set[str] | None = None  # the layers of the write under way
        self._credit, self._asked = float(_BURST), time.monotonic()
        self._timer: threading.Thread | None = None
        self._closing = threading.Event()

    @cached_property
    def synced(self) -> dict[str, SyncedFile]:
        from agentmem.layers.sync import SyncedFile

        store = self._store
        return {
            "notes": SyncedFile(store, "NOTES.md", "notes", lambda: self.notes, shared=True),
            "errors": SyncedFile(store, "ERROR_LOG.md", "errors", lambda: self.errors, shared=True),
            # Last, because its progress block draws on the other two.
            "state": SyncedFile(store, "STATE.md", "state", lambda: self.state, shared=False),
        }

    @cached_property
    def notes(self) -> Notes:
        from agentmem.layers.notes import Notes

        return Notes(self._store, self._store.folder.notify)

    @cached_property
    def errors(self) -> Errors:
        from agentmem.layers.errors import Errors

        return Errors(self._store, self._store.folder.notify)

    @cached_property
    def state(self) -> State:
        from agentmem.layers.state import State

        return State(self._store, self._store.folder.notify, lambda: self.session)

    def read(self, *layers: str) -> None:
        """Take in edits before these layers are read."""
        for name in layers:
            if not self.synced[name].unchanged():
                self.synced[name].sync(READ)

    def write(self, change: Callable[[], T], *layers: str) -> T:
        """Take in edits to these layers, commit `change`, then bring the files up to date."""
        with self._store.folder.lock:
            self.read(*layers)
            if self._written is not None:
                self._written.update(layers)
                return change()
            written = self._written = set(layers)
            try:
                result = change()
            finally:
                self._written = None
            self._publish(written)
            return result

    def refresh(self, session: str) -> None:
        """Show that the steps of `session` have changed."""
        self.session = session
        if self._written is not None:  # that write, even another thread's, ends with a refresh
            return
        now = time.monotonic()
        self._credit = min(_BURST, self._credit + (now - self._asked) / _INTERVAL)
        self._asked = now
        if self._credit >= 1 and not self._store.is_remote:
            self._credit -= 1
            self._publish(set())
        elif not (self._timer and self._timer.is_alive()):
            self._publish_later()

    def recount(self) -> None:
        """After a repair, make each layer's counts agree with its rows. Call in a write."""
        for layer in (self.notes, self.errors, self.state):
            layer.recount()

    def close(self) -> None:
        if timer := self._timer:
            self._closing.set()
            if timer.is_alive():  # which it is not in the child of a fork
                timer.join()
            self._closing.clear()
            self._catch_up()

    def _publish_later(self) -> None:
        # Once Python is exiting, as inside `atexit`, a new thread is refused or never waited for.
        if threading.main_thread().is_alive():
            self._timer = threading.Thread(target=self._wait_and_catch_up)
            try:
                self._timer.start()
                return
            except RuntimeError:
                pass
        self._catch_up()

    def _wait_and_catch_up(self) -> None:
        """A program that ends without `close` is kept waiting for a moment at most."""
        due = time.monotonic() + (_REMOTE_INTERVAL if self._store.is_remote else _INTERVAL)
        while time.monotonic() < due and threading.main_thread().is_alive():
            if self._closing.wait(0.1):
                return
        self._catch_up()

    def _catch_up(self) -> None:
        with self._store.mutex:
            self._timer = None
            self._publish(set())

    def _publish(self, written: set[str]) -> None:
        try:
            for name, file in self.synced.items():
                concern = WRITE if name in written else ASIDE
                file.sync(concern, creating=True, refresh=name == "state")
            if "errors" in written:  # git gets the shared files together
                self.synced["notes"].sync(ASIDE, creating=True)
        except AgentmemError as error:  # the write itself is committed, and must not look failed
            self._store.folder.notify(f"the Markdown files are not up to date: {error.message}")
