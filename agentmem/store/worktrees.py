"""The one store in which all worktrees of a git repository keep their memories and fixes.

It is the main checkout's, which `git worktree remove` never removes. A repository without a main
checkout beside its `.git` folder, such as a bare one or a submodule, keeps it in git's own folder.
Git's files are read directly, since running git would cost more than a whole command.
"""

from __future__ import annotations

import os
from functools import cached_property

from agentmem.exceptions import StoreError
from agentmem.process.system import sync_to_disk
from agentmem.store.folder import Folder, checkout_root
from agentmem.store.sqlite.store import SqliteStore

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.store.base import Store

# This file says that a worktree's store holds nothing that the shared store has yet to take over.
_ALL_SHARED = "local/all-shared"


class Worktree:
    """What a linked worktree's folder knows of the shared store."""

    def __init__(self, folder: Folder, shared_path: str) -> None:
        self._folder = folder
        self.shared_path = shared_path

    @cached_property
    def shared(self) -> Store:
        """It reads as empty until its first write. A sandbox may make any use a StoreError."""
        return SqliteStore(Folder(self.shared_path, self._folder.notify))

    def has_unshared(self) -> bool:
        return _has_unshared(self._folder.path)

    def mark_unshared(self) -> None:
        """Call it inside a write to the worktree's own store that the shared store must get."""
        try:
            _mark_unshared(self._folder)
        except OSError as error:
            raise StoreError(f"cannot write to {self._folder.path}: {error.strerror}") from None

    def mark_shared(self) -> None:
        try:
            os.close(os.open(self._folder / _ALL_SHARED, os.O_WRONLY | os.O_CREAT, 0o600))
        except OSError:
            pass  # the next call finds nothing to hand over, and tries again

    def close(self) -> None:
        if "shared" in vars(self):
            self.shared.close()


def worktree_of(folder: Folder, root: str) -> Worktree | None:
    """The link of a folder in the checkout at `root`, whose `.git` is a file."""
    repository = _repository(root)
    if repository is None:
        # As in a container that mounts the worktree alone. What is written here must be taken
        # over once the repository is within reach again.
        try:
            _mark_unshared(folder)
        except OSError:
            pass
        return None
    if os.path.basename(repository) == ".git":
        home = os.path.dirname(repository)
    else:
        home = f"{repository}/agentmem"
        if not os.path.isdir(f"{repository}/worktrees") and not os.path.isdir(home):
            return None  # a submodule that never had a second worktree
    shared_path = os.path.join(home, os.path.relpath(folder.path, root))
    if os.path.realpath(shared_path) == os.path.realpath(folder.path):
        return None  # the folder is a symbolic link to the shared one
    return Worktree(folder, shared_path)


def other_worktrees(folder: Folder, *, only_unshared: bool = False) -> list[Store]:
    """The stores of the repository's other linked worktrees, for the caller to close."""
    root = checkout_root(folder.path) if folder.may_share else None
    if root is None or (repository := _repository(root)) is None:
        return []
    try:
        names = sorted(os.listdir(f"{repository}/worktrees"))
    except OSError:
        return []
    stores: list[Store] = []
    for name in names:
        if (link := _path_in(f"{repository}/worktrees/{name}/gitdir")) is None:
            continue
        other_root = os.path.dirname(link)
        path = os.path.join(other_root, os.path.relpath(folder.path, root))
        is_wanted = _has_unshared(path) if only_unshared else os.path.exists(f"{path}/memory.db")
        # Git remembers a deleted worktree, in whose place another repository may now lie.
        if is_wanted and _repository(other_root) == repository:
            other = Folder(path, folder.notify)
            other.found = True
            if other.worktree and os.path.realpath(path) != os.path.realpath(folder.path):
                stores.append(SqliteStore(other))
    return stores


def _has_unshared(path: str) -> bool:
    return not os.access(f"{path}/{_ALL_SHARED}", os.F_OK) and os.path.exists(f"{path}/memory.db")


def _mark_unshared(folder: Folder) -> None:
    if os.path.exists(folder / _ALL_SHARED):
        os.unlink(folder / _ALL_SHARED)
        sync_to_disk(folder / "local")


def _repository(root: str) -> str | None:
    """The git folder that all of a checkout's worktrees have in common."""
    own = f"{root}/.git" if os.path.isdir(f"{root}/.git") else _path_in(f"{root}/.git", "gitdir:")
    if own is None:
        return None
    common = _path_in(f"{own}/commondir") or own
    return os.path.realpath(common) if os.path.isdir(common) else None


def _path_in(file: str, prefix: str = "") -> str | None:
    """The path that one of git's one-line files holds, which may be relative to the file."""
    try:
        with open(file, "rb") as opened:
            line = os.fsdecode(opened.read(2**13))
    except OSError:
        return None
    if not line.startswith(prefix) or "\0" in line:
        return None
    return os.path.join(os.path.dirname(file), line.removeprefix(prefix).strip())
