"""Reads an edited, merged or cloned ERROR_LOG.md, and tells our own lines from a person's."""

from __future__ import annotations

import re
from datetime import datetime

from agentmem.layers.error_file import GUIDE, TITLE, Shown, fix_id
from agentmem.layers.error_handwritten import Handwritten, fence_of, unwrapped
from agentmem.layers.layer import Document, paragraphs, stamp_in, tidy
from agentmem.redaction import MASK, redact
from agentmem.values.text import prose, without_colours

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_FINGERPRINT = r"(?P<id>(?=[a-z]{0,19}\d)[0-9a-z]{10,20})"
_TIME = r"(?P<time>\d{4}-\d\d-\d\dT[\d:]{8}Z)"
_HEADING = re.compile(rf"## (?P<title>.+) \({_FINGERPRINT}, {_TIME}\)")
_OUTPUT = re.compile(rf"<details><summary>Output of {_FINGERPRINT}</summary><pre>")
_LONG_FIX = re.compile(rf"<div><strong>Fix for {_FINGERPRINT}:</strong><!--\w{{4}}--><pre>")
_FIX = re.compile(
    rf"(?i)(?:[-*] +)?\*{{0,2}}fix for `?{_FINGERPRINT}`?(?: \(\w{{4}}\))?(?:\*\*)?:(?:\*\*)?(.*)"
)
_MARKED = re.compile(r"<!--(\w{4})-->(.*)")
# Format 1 put the fingerprint first, and output behind a mark and a bar.
_OLD_HEADING = re.compile(rf"## (?P<id>a[0-9a-f]{{13}}) (?P<title>.+?)(?: \({_TIME}\))?")
_OLD_MARKED = re.compile(r"(?: {2,8}|\t)([0-9a-z]{4})\| ?(.*)")


class Log(Document):
    """`is_committed` says whether git has a line already, which a merge may then have moved."""

    def __init__(self, text: str, is_committed: Callable[[str], bool]) -> None:
        super().__init__()
        self.lines = text.split("\n")
        # For each line of ours, the id of its entry or fix, or "" for a stamp.
        self.owners: dict[int, str] = {}
        self.errors: dict[str, Shown] = {}
        # The fixes that stand where no merge can move them, in the file's order.
        self.anchored: list[tuple[str, str]] = []
        self._fixes: list[tuple[int, str, str]] = []  # each with its line and its error
        self._at = self._start = 0  # the next line, and the first of what is being read
        self._handwritten = Handwritten()
        self._read_lines()
        self._take_handwritten(is_committed)

    def _read_lines(self) -> None:
        place, fence = "", ""
        remark: list[str] = []
        while self._at < len(self.lines):
            start = self._start = self._at
            line = self._next()
            self._at += 1
            heading = _HEADING.fullmatch(line) or _OLD_HEADING.fullmatch(line)
            if heading:
                self._add_remark(place, remark)
                place, remark, fence = heading["id"], [], ""
                title = unwrapped(heading["title"])
                self.errors.setdefault(place, Shown(title, title, _seconds(heading["time"])))
                self._handwritten.enter(place)
                owner: str | None = place
            elif stamp_in(line):
                self._handwritten.pass_stamp()
                owner, fence = "", ""  # A fence that was left open must not hide what we append.
            else:
                owner = None if fence else self._read_ours(line, place)
            if owner is not None:
                self.owners.update(dict.fromkeys(range(start, self._at), owner))
                self._handwritten.end_paragraph()
            elif line != GUIDE and (line != TITLE or start):
                self._handwritten.read(start, without_colours(line), in_fence=bool(fence))
                fence = fence_of(line, fence)
                if line or fence or (remark and remark[-1]):
                    remark.append(line)
        self._add_remark(place, remark)

    def _read_ours(self, line: str, place: str) -> str | None:
        """Reads the output or the fix that begins with this line, and returns its id."""
        if opening := _OUTPUT.fullmatch(line):
            return self._set_output(opening["id"], self._take_marked())
        if (marked := _OLD_MARKED.fullmatch(line)) and marked[1] == place[-4:]:
            self._at -= 1
            return self._set_output(place, self._take_old_marked())
        if opening := _LONG_FIX.fullmatch(line):
            return self._add_fix(opening["id"], self._take_marked())
        if fix := _FIX.fullmatch(line):
            text = unwrapped(fix[2].strip()) or self._take_old_marked()
            return self._add_fix(fix["id"].lower(), "\n".join([text, *self._take_paragraph()]))
        return None

    def _set_output(self, fingerprint: str, output: str) -> str:
        error = self.errors.get(fingerprint)
        if error and output and error.output == error.title:
            error.output = output
        return fingerprint

    def _add_fix(self, fingerprint: str, text: str) -> str | None:
        if not (text := tidy(prose(text))):
            return None
        self._fixes.append((self._start, fingerprint, text))
        return fix_id(fingerprint, text)

    def _take(self, pattern: re.Pattern[str]) -> list[str]:
        taken = []
        while self._at < len(self.lines) and (match := pattern.fullmatch(self._next())):
            taken.append(match[2])
            self._at += 1
        return taken

    def _take_marked(self) -> str:
        text = "\n".join(self._take(_MARKED)).partition("</pre>")[0]
        return text.replace("&lt;", "<").replace("&amp;", "&")

    def _take_old_marked(self) -> str:
        if self._at + 1 < len(self.lines) and not self._next():
            self._at += 1
        return "\n".join(self._take(_OLD_MARKED))

    def _take_paragraph(self) -> list[str]:
        """The further lines of a fix that someone typed."""
        taken = []
        while self._at < len(self.lines) and (line := self._next()):
            is_ours = line.startswith(("#", "<")) or _OLD_MARKED.fullmatch(line)
            if is_ours or line.lstrip("-* ").lower().startswith(("fix:", "fix*", "fix for ")):
                break
            taken.append(line)
            self._at += 1
        return taken

    def _next(self) -> str:
        return self.lines[self._at].rstrip()

    def _add_remark(self, place: str, lines: list[str]) -> None:
        if any(lines):
            self.remarks += paragraphs(place, redact("\n".join(lines)).split("\n"))

    def _take_handwritten(self, is_committed: Callable[[str], bool]) -> None:
        found = self._handwritten
        found.finish()
        for fingerprint, error in found.errors:
            self.errors.setdefault(fingerprint, error)
        self._fixes += found.fixes
        self.anchored = [(fingerprint, text) for _, fingerprint, text in sorted(self._fixes)]
        anchored_texts = {text for _, text in self.anchored}
        warnings = found.warnings
        self.has_loose_fixes = bool(found.loose_fixes)
        for at, fingerprint, text in found.loose_fixes:
            if text in anchored_texts:
                continue
            # Two branches that both add to the end of the file are merged in either order.
            if next(iter(self.errors)) != fingerprint and is_committed(self.lines[at].rstrip()):
                warnings.append(
                    f"the fix {text[:60]!r} is not read, since a merge may have put it under "
                    "another error; move it right under its error's heading"
                )
            else:
                self._fixes.append((at, fingerprint, text))
        # Where the file has no mask, its author typed what we took for a secret.
        for at, _, text in self._fixes:
            if MASK in text and MASK not in "".join(self.lines[at : at + text.count("\n") + 4]):
                warnings.append(f"masked what looks like a secret in the fix {text[:60]!r}")
        self.warnings = [f"ERROR_LOG.md: {redact(warning)}" for warning in warnings]
        self.entries += self.errors.items()
        self.entries += [(fix_id(error, text), text) for _, error, text in sorted(self._fixes)]


def _seconds(stamp: str | None) -> float | None:
    try:
        seconds = datetime.fromisoformat(stamp or "").timestamp()
    except ValueError:
        return None
    return seconds if 0 < seconds < 1e11 else None
