"""Reads a Markdown file that has changed, and tells an edit from an old, foreign or torn copy."""

from __future__ import annotations

import os
import stat
from functools import cached_property

from agentmem.layers.layer import Unreadable, listed, short_hash, stamp_in
from agentmem.store.folder import replace_file
from agentmem.values.text import decode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.layers.layer import Document, Layer
    from agentmem.layers.shadow import Shadow

_HOLE = bytes(8)  # No text holds this, but a power cut can leave zeros in place of any sector.
_PAGE = 4096  # A crash cuts a file at a multiple of this.


class Intake:
    """One reading of a file. Raises Unreadable."""

    def __init__(self, layer: Layer, file: str, shadow: Shadow, *, in_git: bool) -> None:
        self._layer, self._file, self._shadow, self._in_git = layer, file, shadow, in_git
        self._folder = layer.store.folder
        self._found = _read(self._folder / file, layer.max_bytes)
        self._last, self._addition = shadow.content_and_addition()
        whole = self._whole()
        self.is_torn = whole is not None
        self.raw = self._found if whole is None else whole
        self.text = _text(self.raw)
        self.is_edit = False

    @cached_property
    def is_committed(self) -> bool:
        return self._in_git and not self._folder.is_uncommitted(self._file)

    def take_in(self) -> None:
        if self.is_torn and self._found.strip(b"\0") and not self._addition:
            self._keep_copy(f"{self._file} was cut short, and is written again")
        if not self.text.strip():
            return
        shadow, document, base = self._shadow, self._layer.parse(self.text), self._base()
        shadow.crlf = b"\r\n" in self.raw[:_PAGE]
        self.is_edit = base is not None and self.text != base
        before: Document | None = None
        if _stamps(self.text)[-1:] != _stamps(decode(self._last, "replace"))[-1:]:
            shadow.earlier = []
        if base is not None and self.is_edit:
            shadow.earlier.append(short_hash(base, 16))
            before = self._parsed(base)
            # It may have come with another branch, which does not speak for the others.
            document.removes = document.removes and not self.is_committed
        elif base is not None:
            before = document
        lost = self._layer.take_in(document, before)
        self._warn(document, before)
        if lost:
            what = "an edit" if before else "an old or foreign copy"
            self._keep_copy(f"not taken in from {what} of {self._file}: {listed(lost)}")

    def _warn(self, document: Document, before: Document | None) -> None:
        known = set(before.warnings if before else ())
        warnings = [each for each in dict.fromkeys(document.warnings) if each not in known]
        if warnings[10:]:
            warnings[10:] = [f"and {len(warnings) - 10:,} more such places in {self._file}"]
        if before and not document.removes and (kept := self._layer.lacking(document, before)):
            why = " for other branches" if self.is_committed else ""
            warnings.append(f"gone from {self._file}, but kept in the store{why}: {listed(kept)}")
        for warning in warnings:
            self._folder.notify(warning)

    def _parsed(self, base: str) -> Document | None:
        try:
            return self._layer.parse(base)
        except Unreadable:  # We wrote more than we read, and the edit has shortened it.
            return None

    def _whole(self) -> bytes | None:
        """If the file is torn, what it held before, as far as that is known."""
        found = self._found.rstrip(b"\0")  # A crash can leave zeros in place of the end.
        if self._found == self._last:
            return None
        # Every append ends with a stamp, so an addition that does not was never begun.
        if self._addition.rstrip().endswith(b"-->") and found.startswith(self._last):
            added = found[len(self._last) :].partition(b"\0")[0]
            if self._addition.startswith(added) and len(found) <= len(self._last + self._addition):
                return self._last + self._addition
        if not found or _HOLE in found or self._layer.is_cut_short(found):
            return b""
        whole = self._last
        if not whole.startswith(found) and self._bears_current_stamp(decode(found, "replace")):
            whole = self._layer.render(self._layer.revision()).encode(errors="replace")
        if len(found) >= len(whole) or not whole.startswith(found) or not whole.endswith(b"\n"):
            return None
        # People remove whole lines.
        is_in_a_line = not {found[-1], whole[len(found)]} & set(b"\r\n")
        is_torn = is_in_a_line or len(found) % _PAGE == 0 or found != self._found
        return whole if is_torn and not self.is_committed else None

    def _base(self) -> str | None:
        """The text of which the file is an edit, if we know one."""
        if self.is_torn:
            return self.text
        stamps, last = _stamps(self.text), _lines(decode(self._last, "replace"))
        known = _stamps(last)
        if not stamps or short_hash(self.text, 16) in self._shadow.earlier:
            return None
        if stamps[-1:] == known[-1:] and set(stamps) <= set(known):
            return last
        if self._bears_current_stamp(self.text):  # We were killed before the shadow was saved.
            return self._layer.render(stamps[0])
        return None

    def _bears_current_stamp(self, text: str) -> bool:
        return set(_stamps(text)) == {self._layer.revision()}

    def _keep_copy(self, message: str) -> None:
        name = f"{self._file.removesuffix('.md')}-{short_hash(self._found.hex(), 8)}.md"
        path = self._folder / f"conflicts/{name}"
        if not os.path.exists(path):
            os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
            replace_file(path, self._found, durable=True)
        self._folder.notify(f"{message}; kept in {path}")


def without_stamps(text: str) -> list[str]:
    return [line for line in text.split("\n") if not stamp_in(line)]


def _read(path: str, limit: int) -> bytes:
    status = os.lstat(path)
    if not stat.S_ISREG(status.st_mode):  # A link in a clone could point anywhere.
        raise Unreadable(1, "it is a link or a folder, not a plain file")
    if status.st_size > limit:
        raise Unreadable(1, f"it is larger than the limit of {limit // 2**20} MiB")
    with open(path, "rb") as file:
        return file.read()


def _text(raw: bytes) -> str:
    try:
        text = _lines(decode(raw))
    except UnicodeDecodeError as error:
        number = raw.count(b"\n", 0, error.start) + 1
        raise Unreadable(number, "it is not UTF-8; save it as UTF-8") from None
    for mark, cause in (
        ("\n<<<<<<< ", "a merge conflict marker; resolve the conflict"),
        ("\n>>>>>>> ", "a merge conflict marker; resolve the conflict"),
        ("\0", "a NUL byte, as when UTF-16 is added to UTF-8"),
    ):
        if (at := f"\n{text}".find(mark)) >= 0:
            raise Unreadable(text.count("\n", 0, at) + 1, cause)
    return text


def _lines(text: str) -> str:
    return text.replace("\r", "\n")


def _stamps(text: str) -> list[str]:
    return [stamp for line in text.split("\n") if (stamp := stamp_in(line))]
