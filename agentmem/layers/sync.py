"""Keeps one Markdown file and its layer in step.

The file carries the revision that it was written from, and `local/` keeps a *shadow* of it as
last seen. A changed file with the shadow's revision is an edit, and the difference between the
two is applied. Any other is old or foreign, and only adds what the store has never seen.
"""

from __future__ import annotations

import os
import stat
import time

from agentmem.layers.files import ASIDE, WRITE
from agentmem.layers.layer import Unreadable, revision
from agentmem.layers.shadow import Shadow
from agentmem.store.folder import replace_file, sync_to_disk

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from agentmem.layers.intake import Intake
    from agentmem.layers.layer import Layer
    from agentmem.layers.shadow import Signature
    from agentmem.store.base import Store

_ATTRIBUTES = b"NOTES.md merge=union\nERROR_LOG.md merge=union\n"


class SyncedFile:
    def __init__(
        self, store: Store, file: str, name: str, layer: Callable[[], Layer], *, shared: bool
    ) -> None:
        self._store, self._folder = store, store.folder
        self._file, self._name, self._layer, self._shared = file, name, layer, shared
        self._path = self._folder / file
        self._shadow_path = self._folder / f"local/{file}.shadow"
        self._taken_in: Signature = None  # a version whose entries the store is known to have
        self._reported: Signature = None

    def unchanged(self) -> bool:
        """Whether there is surely nothing new to take in. Costs one `stat`."""
        return self._taken_in is not None and self._taken_in == self._signature()

    def sync(self, concern: int, *, creating: bool = False, refresh: bool = False) -> None:
        """Take in what has changed in the file, then rewrite it if it is out of date.

        `creating` allows a file that never existed; `refresh` says that more than the layer's
        own entries may have changed.
        """
        found, shadow = self._signature(), Shadow(self._shadow_path)
        if not found and not self._wants_writing(shadow, concern, creating):
            return
        if found and found == shadow.signature and not refresh:
            if concern == ASIDE and self._shared:
                return
            if shadow.revision == revision(self._store, self._name):
                self._taken_in = found
                return
        with self._folder.lock:
            try:
                for _ in range(5):  # an editor may save while we work
                    if self._reconcile(concern):
                        break
            except Unreadable as problem:
                if self._reported != (found := self._signature()):
                    self._reported = found
                    self._folder.notify(f"{self._path} is left as it is and not read: {problem}")
            except OSError as error:
                self._folder.notify(f"{self._path} is not up to date: {error.strerror}")

    def rewrite(self) -> None:
        """Write the whole file anew, even an append-only one. Raises Unreadable."""
        with self._folder.lock:
            while not self._reconcile(WRITE, whole=True):
                pass

    def problem(self) -> str | None:
        """Why the file cannot be read, if it cannot."""
        try:
            if self._signature():
                self._layer().parse(self._intake(Shadow(self._shadow_path)).text)
        except (Unreadable, OSError) as problem:
            return str(problem)
        return None

    def _wants_writing(self, shadow: Shadow, concern: int, creating: bool) -> bool:
        if concern == WRITE:
            return True
        # git takes .gitattributes away with the files, as on a branch that has none of them.
        if self._in_git() and not os.path.exists(self._folder / ".gitattributes"):
            return False
        return creating or shadow.signature is not None

    def _in_git(self) -> bool:
        """Whether git sees the file, so that rewriting it unasked would dirty the work tree."""
        return self._shared and self._folder.in_git()

    def _reconcile(self, concern: int, *, whole: bool = False) -> bool:
        """False if the file changed meanwhile."""
        layer, shadow, found = self._layer(), Shadow(self._shadow_path), self._signature()
        if found and not found[1] and time.time_ns() - found[0] < 1e8:
            time.sleep(0.1)  # An editor empties a file a moment before it fills it.
            found = self._signature()
        untouched = found is not None and found == shadow.signature
        intake, current = None, self._revision()
        if untouched and (found == self._taken_in or shadow.revision == current):
            added = layer.additions(shadow.revision, current)
            if added is not None and shadow.ours and not whole:
                return self._append(_encoded(added, shadow), shadow, current)
        elif found:
            intake = self._intake(shadow)
            intake.take_in()
            current = self._revision()
            if self._stays_as_it_is(intake, concern, untouched):
                shadow.ours = False
                self._save_shadow(shadow, intake.raw, found, current, durable=True)
                return True

        text = ""
        if layer.append_only and found:
            text = (intake or self._intake(shadow)).text
        if not text.strip():
            text = layer.render(current)
        elif whole:
            text = layer.compacted(text, current)
        else:
            text = text.removesuffix("\n") + "\n" + layer.missing_from(text, current)
        # An edit that a power cut brought back would be applied again, over later writes.
        durable = intake is not None or not layer.is_disposable(text)
        return self._replace(_encoded(text, shadow), found, shadow, current, durable)

    def _intake(self, shadow: Shadow) -> Intake:
        from agentmem.layers.intake import Intake

        return Intake(self._layer(), self._file, shadow, in_git=self._in_git())

    def _stays_as_it_is(self, intake: Intake, concern: int, untouched: bool) -> bool:
        """Only a write to its layer may dirty a file that git has put there."""
        from agentmem.layers.intake import without_stamps

        if concern == WRITE or not self._in_git() or intake.is_torn or not intake.text.strip():
            return False
        if concern == ASIDE:
            return True
        if untouched:  # A read catches up with other writers.
            return without_stamps(self._layer().render("0")) == without_stamps(intake.text)
        return not intake.is_edit or intake.is_committed  # A new stamp lets an edit be undone.

    def _replace(
        self, content: bytes, found: Signature, shadow: Shadow, current: str, durable: bool
    ) -> bool:
        if found and found == shadow.signature and shadow.ours and content == shadow.content():
            self._save_shadow(shadow, None, found, current)
            return True
        if self._shared and not os.path.exists(self._folder / ".gitattributes"):
            replace_file(self._folder / ".gitattributes", _ATTRIBUTES, durable=True)
        draft = self._draft(content)
        if found:
            os.chmod(draft, stat.S_IMODE(os.stat(self._path).st_mode))
        written = _backdate(draft)
        if durable:
            sync_to_disk(draft)
        if self._signature() != found:
            return False
        os.replace(draft, self._path)
        if durable:
            sync_to_disk(self._folder.path)
        shadow.ours, shadow.earlier = True, []
        self._save_shadow(shadow, content, written, current)
        return True

    def _append(self, content: bytes, shadow: Shadow, current: str) -> bool:
        assert shadow.signature
        written = shadow.signature
        if content:
            shadow.announce(content)
            with open(self._path, "ab") as file:
                file.write(content)
            # Our own size, not the file's: if someone appended too, the two must differ.
            written = [_backdate(self._path)[0], written[1] + len(content)]
            sync_to_disk(self._path)
        self._save_shadow(shadow, None, written, current)
        return True

    def _save_shadow(
        self,
        shadow: Shadow,
        content: bytes | None,
        signature: Signature,
        current: str,
        *,
        durable: bool = False,
    ) -> None:
        shadow.signature, shadow.revision = signature, current
        shadow.save(content, durable=durable)
        self._taken_in = signature

    def _draft(self, content: bytes) -> str:
        path = self._folder / "local/draft"  # One name will do under the lock.
        try:
            os.unlink(path)  # A killed writer's draft may have another file's mode.
        except FileNotFoundError:
            pass
        with open(path, "wb") as file:
            file.write(content)
        return path

    def _revision(self) -> str:
        return revision(self._store, self._name)

    def _signature(self) -> Signature:
        try:
            status = os.lstat(self._path)
        except OSError:
            return None
        return [status.st_mtime_ns, status.st_size]


def _backdate(path: str) -> list[int]:
    """File times tick coarsely. Set ours back, so that even an instant edit gets another."""
    earlier = time.time_ns() - 20_000_000
    os.utime(path, ns=(earlier, earlier))
    status = os.stat(path)
    return [status.st_mtime_ns, status.st_size]


def _encoded(text: str, shadow: Shadow) -> bytes:
    return (text.replace("\n", "\r\n") if shadow.crlf else text).encode(errors="replace")
