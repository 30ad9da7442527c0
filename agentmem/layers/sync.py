"""Keeps one Markdown file and its layer in step.

The file carries the revision that it was written from, and `local/` keeps a *shadow* of it as
last seen. A changed file with the shadow's revision is an edit, and the difference between the
two is applied. Any other is old or foreign, and only adds what the store has never seen.
"""

from __future__ import annotations

import json
import os
import stat
import time

from agentmem.exceptions import BadInput
from agentmem.layers.layer import Unreadable, revision, short_hash, stamp_in
from agentmem.values.checks import check_size
from agentmem.values.text import decode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeAlias

    from agentmem.layers.layer import Document, Layer
    from agentmem.store.base import Store

    Signature: TypeAlias = list[int] | None  # [mtime, size], or None for no file

# How much a command has to do with a layer.
ASIDE, READ, WRITE = range(3)

_HEADER = 512
_ATTRIBUTES = "NOTES.md merge=union\nERROR_LOG.md merge=union\n"


class Shadow:
    """The file as last written or taken in: a header of fixed size, then its text."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.signature: Signature = None
        self.revision = ""
        self.ours = False  # written by us, so it shows all that the store held
        self.earlier: list[str] = []  # hashes of other texts that bore the same stamp
        try:
            with open(path, "rb", buffering=0) as file:
                header = json.loads(file.read(_HEADER))
            self.signature, self.revision, self.ours, self.earlier = header
        except (OSError, ValueError):
            pass  # none yet, or lost in a power cut: the file then counts as foreign

    def content(self) -> bytes:
        if not self.signature:
            return b""
        with open(self.path, "rb") as file:
            return file.read()[_HEADER:]

    def save(self, content: bytes | None = None, at: int = 0) -> None:
        """Write the header, and `content` as the text from `at` on. A rename costs far more."""
        fields = [self.signature, self.revision, self.ours, self.earlier[-16:]]
        with open(os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
            if content is not None:
                if not at:  # if we are killed now, there is no shadow rather than a wrong one
                    file.write(b" " * _HEADER)
                file.seek(_HEADER + at)
                file.write(content)
                file.truncate()
                file.seek(0)
            file.write(json.dumps(fields).ljust(_HEADER).encode())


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
                self._layer().parse(_text(self._read()))
        except (Unreadable, OSError) as problem:
            return str(problem)
        return None

    def _wants_writing(self, shadow: Shadow, concern: int, creating: bool) -> bool:
        if concern == WRITE:
            return True
        # git takes .gitattributes away with the files, as on a branch that has none of them.
        if self._guarded() and not os.path.exists(self._folder / ".gitattributes"):
            return False
        return creating or shadow.signature is not None

    def _guarded(self) -> bool:
        """Whether git sees the file, so that rewriting it unasked would dirty the work tree."""
        return self._shared and self._folder.in_git()

    def _may_dirty(self, concern: int, edited: bool, untouched: bool) -> bool:
        """A read catches up with other writers, and restamps an edit so that it can be undone."""
        if concern == READ:
            return untouched or (edited and self._folder.is_uncommitted(self._file))
        return concern == WRITE

    def _reconcile(self, concern: int, *, whole: bool = False) -> bool:
        """False if the file changed meanwhile."""
        layer, shadow, found = self._layer(), Shadow(self._shadow_path), self._signature()
        if found and not found[1] and time.time_ns() - found[0] < 1e8:
            time.sleep(0.1)  # an editor empties a file a moment before it fills it
            found = self._signature()
        untouched = found is not None and found == shadow.signature
        text = None
        if untouched and (found == self._taken_in or shadow.revision == self._revision()):
            added = layer.additions(shadow.revision, current := self._revision())
            if added is not None and shadow.ours and not whole:
                return self._append(added.encode(), shadow, current)
        elif found:
            raw = self._without_torn_end(self._read(), shadow)
            if (text := _text(raw)).strip():
                edited = self._take_in(layer, text, raw, shadow)
                if self._guarded() and not self._may_dirty(concern, edited, untouched):
                    shadow.ours = False
                    self._save_shadow(shadow, raw, found, self._revision())
                    return True

        current = self._revision()
        if layer.append_only and found and not whole:
            text = _text(self._read()) if text is None else text
        if layer.append_only and text and text.strip() and not whole:
            text += "\n" * (not text.endswith("\n")) + layer.missing_from(text, current)
        else:
            text = layer.render(current)
        return self._replace(text.encode(errors="replace"), found, shadow, current)

    def _take_in(self, layer: Layer, text: str, raw: bytes, shadow: Shadow) -> bool:
        """Whether the file was an edit."""
        document = layer.parse(text)
        stamps, base = _stamps(text), self._base(layer, text, shadow)
        if base and text != base:
            shadow.earlier.append(short_hash(base, 16))
        elif not base and stamps[-1:] != _stamps(decode(shadow.content(), "replace"))[-1:]:
            shadow.earlier = []
        parsed: Document | None = None
        if base:
            parsed = document if text == base else layer.parse(base)
        if lost := layer.take_in(document, parsed):
            self._keep_copy(raw, lost, "an edit" if base else "an old or foreign copy")
        return base is not None and text != base

    def _base(self, layer: Layer, text: str, shadow: Shadow) -> str | None:
        """The text of which `text` is an edit, if we know one."""
        stamps, last = _stamps(text), decode(shadow.content(), "replace")
        known = _stamps(last)
        if not stamps or short_hash(text, 16) in shadow.earlier:
            return None
        if stamps[-1:] == known[-1:] and set(stamps) <= set(known):
            return last
        if set(stamps) == {current := self._revision()}:  # killed before the shadow was saved
            return layer.render(current)
        return None

    def _keep_copy(self, raw: bytes, lost: list[str], why: str) -> None:
        name = f"{self._file.removesuffix('.md')}-{short_hash(raw.hex(), 8)}.md"
        path = self._folder / f"conflicts/{name}"
        if not os.path.exists(path):
            os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
            os.replace(self._draft(raw), path)
        named = ", ".join(lost[:10]) + (f" and {len(lost) - 10} more" if lost[10:] else "")
        self._folder.notify(f"not taken in from {why} of {self._file}: {named}; kept in {path}")

    def _replace(self, content: bytes, found: Signature, shadow: Shadow, current: str) -> bool:
        if found and found == shadow.signature and shadow.ours and content == shadow.content():
            self._save_shadow(shadow, None, found, current)
            return True
        if self._shared and not os.path.exists(self._folder / ".gitattributes"):
            os.replace(self._draft(_ATTRIBUTES.encode()), self._folder / ".gitattributes")
        draft = self._draft(content)
        if found:
            os.chmod(draft, stat.S_IMODE(os.stat(self._path).st_mode))
        written = _backdate(draft)
        if self._signature() != found:
            return False
        os.replace(draft, self._path)
        shadow.ours, shadow.earlier = True, []
        self._save_shadow(shadow, content, written, current)
        return True

    def _append(self, content: bytes, shadow: Shadow, current: str) -> bool:
        assert shadow.signature
        # The shadow gets it first: that is how a torn end is told from someone's edit.
        shadow.save(content, at=shadow.signature[1])
        if content:
            with open(self._path, "ab") as file:
                file.write(content)
        written = _backdate(self._path) if content else shadow.signature
        # Our own size, not the file's: if someone appended too, the two must differ.
        self._save_shadow(shadow, None, [written[0], shadow.signature[1] + len(content)], current)
        return True

    def _without_torn_end(self, raw: bytes, shadow: Shadow) -> bytes:
        content = shadow.content()
        was_appending = shadow.signature and shadow.signature[1] <= len(raw) < len(content)
        is_whole = content.endswith(b"-->\n")  # every append ends with a stamp
        return content if was_appending and is_whole and content.startswith(raw) else raw

    def _save_shadow(
        self, shadow: Shadow, content: bytes | None, signature: Signature, current: str
    ) -> None:
        shadow.signature, shadow.revision = signature, current
        shadow.save(content)
        self._taken_in = signature

    def _draft(self, content: bytes) -> str:
        path = self._folder / "local/draft"  # one name will do under the lock
        try:
            os.unlink(path)  # a killed writer's, which may have another file's mode
        except FileNotFoundError:
            pass
        with open(path, "wb") as file:
            file.write(content)
        return path

    def _read(self) -> bytes:
        status = os.lstat(self._path)
        if not stat.S_ISREG(status.st_mode):  # a link in a clone could point anywhere
            raise Unreadable(1, "it is a link or a folder, not a plain file")
        try:
            check_size(status.st_size, "the file")
        except BadInput as refusal:
            raise Unreadable(1, refusal.message) from None
        with open(self._path, "rb") as file:
            return file.read()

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


def _text(raw: bytes) -> str:
    try:
        text = decode(raw).replace("\r", "\n")
    except UnicodeDecodeError as error:
        number = raw.count(b"\n", 0, error.start) + 1
        raise Unreadable(number, "it is not UTF-8; save it as UTF-8") from None
    for number, line in enumerate(text.split("\n"), 1):
        if line.startswith(("<<<<<<< ", ">>>>>>> ")):
            raise Unreadable(number, "a merge conflict marker; resolve the conflict")
        if "\0" in line:
            raise Unreadable(number, "a NUL byte, as when UTF-16 is added to UTF-8")
    return text


def _stamps(text: str) -> list[str]:
    return [stamp for line in text.split("\n") if (stamp := stamp_in(line))]
