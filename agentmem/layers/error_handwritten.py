"""Finds errors and fixes in what people write into ERROR_LOG.md, which stays as they wrote it.

An entry is a heading of any level, or a table's row. Its parts are named by labels, such as
`**Fix:**`, or by subheadings, such as `### Solution`.
"""

from __future__ import annotations

import re

from agentmem.layers.error_file import Shown
from agentmem.layers.layer import tidy
from agentmem.values.text import one_line, prose

FIX, ERROR, OTHER = "fix", "error", "other"
_FIX_WORDS = {
    "fix", "fixes", "fixed", "solution", "solutions", "resolution", "workaround", "workarounds",
    "remedy", "solved", "resolved",
}  # fmt: skip
_ERROR_WORDS = {"error", "problem", "symptom", "symptoms", "issue", "message", "output", "failure"}
_OTHER_WORDS = {
    "cause", "context", "date", "status", "summary", "description", "details", "prevention",
    "notes", "note", "metadata", "lesson", "lessons", "impact", "priority", "severity", "files",
    "file", "environment", "references", "why", "logged", "area", "tags", "diagnosis", "reproduce",
    "verification", "related", "location", "reason",
}  # fmt: skip
# Words that may stand beside those in a label: "Suggested fix", "Root cause", "How to fix it".
_BESIDE = {
    "the", "suggested", "proposed", "possible", "quick", "temporary", "permanent", "final", "root",
    "how", "to", "it", "by", "applied", "steps", "or", "and", "learned", "what", "exact", "known",
    "recommended",
}  # fmt: skip
_NO_FIX_YET = {"", "-", "—", "?", "tbd", "todo", "none", "n/a", "unknown", "none yet", "pending"}
_NEEDS_A_FIX = "has no Fix, Solution, Resolution or Workaround"

_HEADING = re.compile(r" {0,3}(#{1,6})\s(.*)")
_LABEL = re.compile(r"\s{0,8}(?:[-*+>]\s+|\d{1,3}\.\s+)?([^:]{1,50}):(?:\*\*|__)?(.*)")
_NUMBERING = re.compile(r"(?:#?\d{1,4}[.):]|\[?\d{4}-\d\d-\d\d\]?:?)(?:\s+[-–—])?\s+")


class _Entry:
    def __init__(self, heading: str = "", level: int = 0, fingerprint: str = "") -> None:
        self.heading, self.level = heading, level
        self.fingerprint = fingerprint  # if the heading is one of ours
        self.is_after_stamp = False
        self.body: list[str] = []
        self.error: list[str] = []
        self.fixes: list[tuple[int, bool, list[str]]] = []  # its line, whether after a stamp, text


class Handwritten:
    """Give it the lines that are not ours, in order."""

    def __init__(self) -> None:
        self.errors: list[tuple[str, Shown]] = []
        self.fixes: list[tuple[int, str, str]] = []  # each with its line and its error
        self.loose_fixes: list[tuple[int, str, str]] = []  # typed below the end of our entry
        self.warnings: list[str] = []
        self._entry = _Entry()
        self._part = self._entry.body  # where further lines go
        self._part_level = 0  # of the subheading that began that part; 0 for a label
        self._columns: list[str | None] = []  # of the table that is being read
        self._previous = ""

    def enter(self, fingerprint: str) -> None:
        self._begin(_Entry(level=2, fingerprint=fingerprint))

    def pass_stamp(self) -> None:
        self._entry.is_after_stamp = True

    def end_paragraph(self) -> None:
        self._part, self._part_level, self._columns = self._entry.body, 0, []

    def finish(self) -> None:
        self._begin(_Entry())

    def read(self, at: int, line: str, *, in_fence: bool) -> None:
        previous, self._previous = self._previous, "" if in_fence else line
        if "|" not in line:
            self._columns = []
        if in_fence:
            self._part.append(line)
        elif heading := _HEADING.fullmatch(line):
            self._read_heading(at, len(heading[1]), heading[2].rstrip("#").strip())
        elif self._columns:
            self._read_row(at, _cells(line))
        elif "|" in previous and "-" in line and not line.strip("|-: "):
            self._begin_table(previous)
        elif len(line) > 2 and len(set(line)) == 1 and line[0] in "=-*_":
            if line[0] in "=-" and self._part[-2:] in ([previous], ["", previous]) and previous:
                self._part.pop()
                self._read_heading(at, 1 if line[0] == "=" else 2, previous.strip())
            else:
                self.end_paragraph()
        elif (label := _LABEL.fullmatch(line)) and (kind := _kind(label[1])):
            if self._part_level and kind == OTHER:
                self._part.append(line)
            else:
                self._begin_part(at, kind, label[2].strip(), 0)
        elif line.startswith("**") and line.endswith("**") and (kind := _kind(line)):
            self._begin_part(at, kind, "", 0)
        elif self._ends_part(line, previous):
            self.end_paragraph()
            self._part.append(line)
        else:
            self._part.append(line)

    def _ends_part(self, line: str, previous: str) -> bool:
        """A label's text ends with its paragraph, and the lists and code that follow that."""
        if self._part_level or previous or not line or not any(self._part):
            return False
        is_introduced = next(each for each in reversed(self._part) if each).endswith(":")
        is_block = line.startswith((" ", "\t", "```", "~~~", "- ", "* ")) or line[0].isdigit()
        return not (is_introduced or is_block)

    def _read_heading(self, at: int, level: int, text: str) -> None:
        label, _, rest = text.partition(":")
        kind, entry = _kind(label), self._entry
        # "### Error: disk full" begins an entry, and "### Error" a part of one.
        if kind == FIX or (kind and not rest.strip() and (entry.heading or entry.fingerprint)):
            self._begin_part(at, kind, rest.strip(), level)
        elif 0 < self._part_level < level and entry.fixes and self._part is entry.fixes[-1][2]:
            self._part.append(text)
        else:
            self._begin(_Entry(text, level))

    def _begin_part(self, at: int, kind: str, text: str, level: int) -> None:
        entry = self._entry
        if kind == ERROR and entry.fixes:  # Several errors stand under one heading.
            entry.heading = "" if entry.error else entry.heading
            self._begin(entry := _Entry(level=entry.level))
        elif kind == ERROR and entry.fingerprint and entry.is_after_stamp:
            self._begin(entry := _Entry())
        if kind == FIX:
            entry.fixes.append((at, entry.is_after_stamp, []))
            self._part = entry.fixes[-1][2]
        else:
            self._part = entry.error if kind == ERROR else []
        self._part.append(text)
        self._part_level = level

    def _begin_table(self, header: str) -> None:
        columns = [_kind(cell) for cell in _cells(header)]
        if self._part:
            self._part.pop()
        if FIX in columns:
            self._columns = columns
        else:
            self._part.append(header)

    def _read_row(self, at: int, cells: list[str]) -> None:
        named = [*zip(self._columns, cells, strict=False)]
        errors = [cell for kind, cell in named if kind == ERROR and cell]
        others = [cell for kind, cell in named if kind is None and any(map(str.isalpha, cell))]
        fixes = [cell.replace("<br>", "\n") for kind, cell in named if kind == FIX]
        message = next((cell for cell in errors if "`" in cell), [*errors, *others, ""][0])
        if any(cells):
            self._add(at, "", _message([message]), [_fix_text([fix]) for fix in fixes])

    def _begin(self, following: _Entry) -> None:
        entry = self._entry
        self._entry = following
        self.end_paragraph()
        fixes = [_fix_text(lines) for _, _, lines in entry.fixes]
        if entry.fingerprint:
            for (at, is_loose, _), text in zip(entry.fixes, fixes, strict=True):
                if text:
                    found = self.loose_fixes if is_loose else self.fixes
                    found.append((at, entry.fingerprint, text))
            return
        heading = entry.heading
        if numbering := _NUMBERING.match(heading):
            heading = heading[numbering.end() :]
        heading = unwrapped(heading.strip("* "))
        if entry.fixes:
            is_title = entry.level == 1 and not entry.error and "log" in heading.lower().split()
            message = _message(entry.error) or _fenced(entry.body) or ("" if is_title else heading)
            self._add(entry.fixes[0][0], heading, message, fixes)
        elif any(entry.error) or (any(entry.body) and entry.level > 1):
            name = heading or _message(entry.error)
            self.warnings.append(f"{one_line(name, 60)!r} is not read, since it {_NEEDS_A_FIX}")
        elif item := next((line for line in entry.body if line.startswith(("- ", "* ", "|"))), ""):
            self.warnings.append(
                f"{one_line(item, 60)!r} is not read: give each error a heading and a line `Fix: …`"
            )

    def _add(self, at: int, heading: str, message: str, fixes: list[str]) -> None:
        from agentmem.errors.digest import MAX_TITLE, Digest

        fix = "\n".join(dict.fromkeys(filter(None, fixes)))
        if not fix:
            name = one_line(heading or message, 60)
            self.warnings.append(f"{name!r} is not read, since it {_NEEDS_A_FIX}")
        elif not message.strip():
            self.warnings.append(f"the fix {one_line(fix, 60)!r} is not read: it names no error")
        else:
            digest = Digest(message)
            title = one_line(prose(heading), MAX_TITLE) or digest.title
            error = Shown(title, digest.excerpt, None, is_handwritten=True)
            self.errors.append((digest.fingerprint, error))
            self.fixes.append((at, digest.fingerprint, fix))


def fence_of(line: str, fence: str) -> str:
    """The fence of the code block that is open after `line`, if `fence` was open before it."""
    text = line.strip()
    if fence:
        return "" if text.startswith(fence) and not text.strip(fence[0]) else fence
    if not text.startswith(("```", "~~~")):
        return ""
    rest = text.lstrip(text[0])
    return "" if "`" in rest else text[: len(text) - len(rest)]


def unwrapped(text: str) -> str:
    """The text of a code span, or any other text as it is."""
    ticks = text[: len(text) - len(text.lstrip("`"))]
    inner = text[len(ticks) : -len(ticks)]
    is_span = ticks and inner.strip() and text.endswith(ticks) and ticks not in inner
    return inner.strip() if is_span else text


def _kind(label: str) -> str | None:
    """Which part of an entry these words name, if they are a label."""
    words = set(re.findall(r"[^\W\d_]+", label[:60].lower())) - _BESIDE
    if not words or not words <= _FIX_WORDS | _ERROR_WORDS | _OTHER_WORDS:
        return None
    if words <= _FIX_WORDS | {"notes", "cause"} and words & _FIX_WORDS:
        return FIX
    return ERROR if words <= _ERROR_WORDS else OTHER


def _cells(row: str) -> list[str]:
    cells = row.strip().replace("\\|", "\0").removeprefix("|").removesuffix("|").split("|")
    return [cell.replace("\0", "|").strip() for cell in cells]


def _fenced(lines: list[str]) -> str:
    """The text of the first block of code."""
    fence, code = "", []
    for line in lines:
        was_open, fence = fence, fence_of(line, fence)
        if was_open and not fence:
            break
        if was_open:
            code.append(line)
    return "\n".join(code)


def _message(lines: list[str]) -> str:
    """What a program said, which people set as code."""
    text = "\n".join(lines).strip()
    spans = [span for span in text.split("`")[1:-1:2] if " " in span.strip()]
    is_quoted = spans and (text.startswith("`") or 2 * len(spans[0]) > len(text))
    return _fenced(lines) or (spans[0] if is_quoted else unwrapped(text))


def _fix_text(lines: list[str]) -> str:
    text = "\n".join(lines).strip()
    is_only_code = text.startswith("```") and text.endswith("```") and text.count("```") == 2
    text = tidy(prose((_fenced(lines) if is_only_code else "") or unwrapped(text)))
    return "" if text.lower().strip("._*") in _NO_FIX_YET else text
