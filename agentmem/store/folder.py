"""The `.agentmem/` folder: where it is, and how it comes to be."""

from __future__ import annotations

import os

from agentmem.exceptions import BadInput
from agentmem.store.writer_lock import WriterLock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.values import Notify

NAME = ".agentmem"
GITIGNORE = """\
# Only what a team shares is visible to git.
*
!NOTES.md
!ERROR_LOG.md
!.gitattributes
"""


class Folder:
    def __init__(self, path: str | os.PathLike[str] | None, notify: Notify) -> None:
        given = path or os.environ.get("AGENTMEM_DIR")
        self.path = os.path.abspath(os.path.expanduser(given)) if given else _nearest()
        self.notify = notify
        self.lock = WriterLock(self)
        if os.path.isfile(self.path):
            raise BadInput(f"{self.path} is a file, not a folder")
        if given and os.path.isdir(self / NAME) and not os.path.isdir(self / "local"):
            # A second, empty memory here would repeat every step of the real one.
            raise BadInput(f"{self.path} is a project; its memory's folder is {self / NAME}")

    def __truediv__(self, name: str) -> str:
        return f"{self.path}/{name}"

    def exists(self) -> bool:
        return os.path.isdir(self.path)

    def in_git(self) -> bool:
        return any(os.path.exists(f"{above}/.git") for above in _upward(self.path))

    def is_uncommitted(self, name: str) -> bool:
        from subprocess import run

        status = ["git", "--no-optional-locks", "status", "--porcelain", "--ignored", "--", name]
        try:
            return bool(run(status, cwd=self.path, capture_output=True).stdout)
        except FileNotFoundError:
            return False

    def create(self) -> None:
        if not self.exists():
            os.makedirs(self.path, exist_ok=True)
            self.notify(f"created {self.path}")
        if not os.path.exists(self / ".gitignore"):
            replace_file(self / ".gitignore", GITIGNORE.encode())
        os.makedirs(self / "local", mode=0o700, exist_ok=True)


def replace_file(path: str, content: bytes) -> None:
    """Write a whole file or none of it."""
    draft = f"{path}.{os.urandom(4).hex()}.tmp"
    try:
        with open(draft, "wb") as file:
            file.write(content)
        os.replace(draft, path)
    finally:
        if os.path.exists(draft):
            os.unlink(draft)


def sync_to_disk(path: str) -> None:
    """Make a file's content, or a folder's list of names, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _nearest() -> str:
    try:
        here = os.getcwd()
    except FileNotFoundError:
        raise BadInput("the current folder no longer exists") from None
    for above in _upward(here):
        if os.path.isdir(f"{above}/{NAME}") or os.path.exists(f"{above}/.git"):
            return os.path.join(above, NAME)
    return os.path.join(here, NAME)


def _upward(path: str) -> list[str]:
    parent = os.path.dirname(path)
    return [path] if parent == path else [path, *_upward(parent)]
