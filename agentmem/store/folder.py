"""The `.agentmem/` folder: where it is, and how it comes to be."""

from __future__ import annotations

import os
from functools import cached_property

from agentmem.exceptions import BadInput, StoreError
from agentmem.process.system import sync_to_disk as sync_to_disk
from agentmem.store.writer_lock import WriterLock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.store.worktrees import Worktree
    from agentmem.values import Notify

NAME = ".agentmem"
POSTGRES_MARK = "local/project"  # names the PostgreSQL project that the folder belongs to
GITIGNORE = b"""\
# Only what a team shares is visible to git.
*
!NOTES.md
!ERROR_LOG.md
!guard.txt
!.gitattributes
"""
_FORMAT_1_GITIGNORE = GITIGNORE.replace(b"!guard.txt\n", b"")
_WHOLE_LINES = (b"*\n", b".md\n", b".txt\n", b".gitattributes\n")


class Folder:
    def __init__(self, path: str | os.PathLike[str] | None, notify: Notify) -> None:
        given = path or os.environ.get("AGENTMEM_DIR")
        self.path = os.path.abspath(os.path.expanduser(given)) if given else _nearest()
        # Whether we looked for the folder, here or in the process that handed it to us.
        self.found = not given or (not path and given == os.environ.get("AGENTMEM_FOUND_DIR"))
        self.notify = notify
        self.lock = WriterLock(self)
        if os.access(self / "memory.db", os.F_OK) or os.access(self / "local/lock", os.F_OK):
            try:
                self._write_gitignore()
            except OSError:
                pass  # a read-only folder can still be read
        elif os.path.isfile(self.path):
            raise BadInput(f"{self.path} is a file, not a folder")
        elif given and os.path.isdir(self / NAME) and not os.path.isdir(self / "local"):
            # A second, empty memory here would repeat every step of the real one.
            raise BadInput(f"{self.path} is a project; its memory's folder is {self / NAME}")

    def __truediv__(self, name: str) -> str:
        return f"{self.path}/{name}"

    def exists(self) -> bool:
        return os.path.isdir(self.path)

    def environment(self) -> dict[str, str]:
        """The variables that lead a child process to this folder, wherever it works."""
        return {"AGENTMEM_DIR": self.path, "AGENTMEM_FOUND_DIR": self.path if self.found else ""}

    @cached_property
    def may_share(self) -> bool:
        """A folder that was named stands alone, and PostgreSQL serves every checkout by itself."""
        return self.found and not os.environ.get("AGENTMEM_URL")

    @cached_property
    def worktree(self) -> Worktree | None:
        """The link to the repository's shared store, if that is not this folder's own."""
        return self._linked_worktree() if self.may_share else None

    def has_worktrees(self) -> bool:
        """Whether the folder's repository has more than one checkout."""
        root = checkout_root(self.path)
        return bool(self.worktree or (root and os.path.isdir(f"{root}/.git/worktrees")))

    def in_git(self) -> bool:
        return checkout_root(self.path) is not None

    def is_uncommitted(self, name: str) -> bool:
        from subprocess import run

        status = ["git", "--no-optional-locks", "status", "--porcelain", "--ignored", "--", name]
        try:
            return bool(run(status, cwd=self.path, capture_output=True).stdout)
        except FileNotFoundError:
            return False

    def check_not_postgres(self) -> None:
        """Call it before using SQLite: an empty store would repeat what the server has done."""
        owner = self.path
        if not os.access(self / POSTGRES_MARK, os.F_OK) and self.worktree:
            owner = self.worktree.shared_path  # a new worktree has no mark of its own yet
        if not os.access(mark := f"{owner}/{POSTGRES_MARK}", os.F_OK):
            return
        problem = f"{owner} belongs to a project on PostgreSQL, but AGENTMEM_URL is not set"
        if not os.path.exists(self / "memory.db"):
            raise StoreError(
                problem,
                "set it; an MCP client passes on only the variables that its settings name",
                f"or, to work on SQLite instead, delete {mark}",
            )
        self.notify(f"{problem}, so the SQLite store is used; to stay on that, delete {mark}")
        self.may_share, self.worktree = False, None  # or the main checkout could get a store

    def create(self) -> None:
        if not self.exists():
            os.makedirs(self.path, exist_ok=True)
            self.notify(f"created {self.path}")
        self._write_gitignore()
        is_new = not os.path.isdir(self / "local")
        os.makedirs(self / "local", mode=0o700, exist_ok=True)
        if is_new and not self.found and (worktree := self._linked_worktree()):
            worktree.mark_shared()  # or other checkouts would take what is written under --dir

    def _linked_worktree(self) -> Worktree | None:
        root = checkout_root(self.path)
        if root is None or os.path.isdir(f"{root}/.git"):
            return None
        from agentmem.store.worktrees import worktree_of

        return worktree_of(self, root)

    def _write_gitignore(self) -> None:
        """Write it if it is missing or cut short, as by a power cut. A person's edit stays."""
        path = self / ".gitignore"
        try:
            with open(path, "rb", buffering=0) as file:
                content = file.read(len(GITIGNORE) + 1).rstrip(b"\0")
        except FileNotFoundError:
            content = b""
        # Whoever deletes the last lines hides more from git, and that choice stands.
        is_cut_short = GITIGNORE.startswith(content) and not content.endswith(_WHOLE_LINES)
        if is_cut_short or content == _FORMAT_1_GITIGNORE:
            replace_file(path, GITIGNORE, durable=True)


def replace_file(path: str, content: bytes, *, durable: bool = False) -> None:
    """Write a whole file or none of it. Only a `durable` one is also whole after a power cut."""
    draft = f"{path}.{os.urandom(4).hex()}.tmp"
    try:
        with open(draft, "wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, path)
        if durable:
            sync_to_disk(os.path.dirname(path) or ".")
    finally:
        if os.path.exists(draft):
            os.unlink(draft)


def checkout_root(path: str) -> str | None:
    """The top of the git checkout that `path` lies in."""
    return next(filter(_is_checkout, _upward(path)), None)


def _is_checkout(path: str) -> bool:
    """An empty `.git` does not count: Codex's sandbox mounts one in its working folder."""
    git = f"{path}/.git"
    return os.access(f"{git}/HEAD", os.F_OK) or (os.path.isfile(git) and os.path.getsize(git) > 0)


def _nearest() -> str:
    try:
        here = os.getcwd()
    except FileNotFoundError:
        raise BadInput("the current folder no longer exists") from None
    for above in _upward(here):
        if os.path.isdir(f"{above}/{NAME}") or _is_checkout(above):
            return os.path.join(above, NAME)
    return os.path.join(here, NAME)


def _upward(path: str) -> list[str]:
    """The path and every folder above it."""
    paths = [path]
    while (parent := os.path.dirname(paths[-1])) != paths[-1]:
        paths.append(parent)
    return paths
