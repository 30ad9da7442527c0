"""One memory's parts, wired together for `Memory` and the front ends."""

from __future__ import annotations

import sys

from agentmem.layers.files import Files
from agentmem.steps.ledger import Ledger
from agentmem.store import open_store
from agentmem.store.folder import Folder
from agentmem.values.text import inert

TYPE_CHECKING = False
if TYPE_CHECKING:
    from os import PathLike

    from agentmem.values import Notify


def to_stderr(message: str) -> None:
    try:
        print(inert(f"agentmem: {message}"), file=sys.stderr, flush=True)
    except OSError:
        pass  # nobody listens, which is no reason to stop work


class Project:
    """A store, its Markdown files, and the ledger of one session."""

    def __init__(
        self,
        dir: str | PathLike[str] | None = None,
        session: str | None = None,
        notify: Notify = to_stderr,
    ) -> None:
        self.notify = notify
        self.store = open_store(Folder(dir, notify))
        self.ledger = Ledger(self.store, session)
        self.files = Files(self.store, self.session)

    @property
    def dir(self) -> str:
        return self.store.folder.path

    @property
    def session(self) -> str:
        return self.ledger.name

    def in_session(self, session: str) -> Project:
        """The same store and files, over the same connection."""
        other = object.__new__(Project)
        vars(other).update(vars(self), ledger=Ledger(self.store, session))
        return other

    def refresh(self) -> None:
        """Show in the Markdown files that the session's steps have changed."""
        self.files.refresh(self.session)

    def share(self) -> None:
        """Bring the memories and fixes of all git worktrees into the store that they share."""
        if self.store.folder.may_share and not self.store.depth:
            self._hand_over()
            if self.store.folder.has_worktrees():
                from agentmem.recall.sharing import collect_from_others

                collect_from_others(self.store)

    def close(self) -> None:
        self.files.close()
        try:
            self._hand_over()
        finally:
            self.store.close()
            if worktree := self.store.folder.worktree:
                worktree.close()

    def _hand_over(self) -> None:
        worktree = self.store.folder.worktree
        if worktree and worktree.has_unshared() and not self.store.depth:
            from agentmem.recall.sharing import hand_over

            hand_over(self.store, worktree.shared)
