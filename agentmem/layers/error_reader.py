"""Reads an edited, merged or cloned ERROR_LOG.md. What it does not recognise is a remark."""

from __future__ import annotations

import re
from datetime import datetime

from agentmem.layers.error_file import GUIDE, TITLE, Shown, fix_id
from agentmem.layers.layer import Document, paragraphs, stamp_in, tidy
from agentmem.redaction import redact
from agentmem.values.text import prose

_FINGERPRINT = r"((?=[a-z]*\d)[0-9a-z]{10,20})"
_HEADING = re.compile(rf"## {_FINGERPRINT} (.+?)(?: \((\d{{4}}-[\d-]+T[\d:]+Z)\))?")
_FIX = re.compile(
    rf"(?i)(?:[-*] +)?\**fix(?: for `?{_FINGERPRINT}`?(?: \(\w{{4}}\))?)?(?:\*\*)?:(?:\*\*)? *(.*)"
)
_QUOTED = re.compile(r"\s+([0-9a-z]{4})\| ?(.*)")


def parse(text: str) -> Document:
    document = Document()
    lines = [line.rstrip() for line in reversed(text.split("\n"))]  # a stack: the next is last
    current = ""  # the error under which we are
    own_heading = None  # someone's own, which becomes an error once it gets a fix
    loose: list[str] = []
    errors: dict[str, Shown] = {}  # after a merge, one may have two headings

    def settle_remarks() -> None:
        document.remarks += paragraphs(current, redact("\n".join(loose)).split("\n"))
        loose.clear()

    while lines:
        line = lines.pop()
        if heading := _HEADING.fullmatch(line):
            settle_remarks()
            current, own_heading, title = heading[1], None, _unwrapped(heading[2])
            if current not in errors:
                errors[current] = Shown(title, title, _seconds(heading[3]))
                document.entries.append((current, errors[current]))
        elif (
            (quoted := _QUOTED.fullmatch(line)) and current[-4:] == quoted[1] and current in errors
        ):
            lines.append(line)
            error, excerpt = errors[current], _take_quoted(lines)
            if error.excerpt == error.title:
                error.excerpt = excerpt
        elif (fix := _FIX.fullmatch(line)) and (fix[1] or current or own_heading):
            if own_heading and not fix[1]:
                loose.remove(own_heading)
                settle_remarks()
                current, own_heading = _add_own_error(own_heading, document), None
            typed = _unwrapped(fix[2]) or _take_quoted(lines)
            if typed := tidy(prose("\n".join([typed, *_take_paragraph(lines)]))):
                document.entries.append((fix_id((fix[1] or current).lower(), typed), typed))
        elif line not in (TITLE, GUIDE) and not stamp_in(line):
            if line.startswith("## "):
                own_heading = line
            if line or (loose and loose[-1]):
                loose.append(line)
    settle_remarks()
    return document


def _add_own_error(heading: str, document: Document) -> str:
    from agentmem.errors.excerpt import digest

    error = digest(_unwrapped(heading[3:].strip()))
    document.entries.append((error.fingerprint, Shown(error.title, error.excerpt, None)))
    return error.fingerprint


def _take_quoted(lines: list[str]) -> str:
    while len(lines) > 1 and not lines[-1]:
        lines.pop()
    quoted = []
    while lines and (match := _QUOTED.fullmatch(lines[-1])):
        quoted.append(match[2])
        lines.pop()
    return "\n".join(quoted)


def _take_paragraph(lines: list[str]) -> list[str]:
    """The further lines of a fix that someone typed."""
    taken = []
    while lines and (line := lines[-1]):
        if line.startswith(("## ", "<!--")) or _FIX.fullmatch(line) or _QUOTED.fullmatch(line):
            break
        taken.append(lines.pop())
    return taken


def _unwrapped(text: str) -> str:
    """The text of a code span, or any other text as it is."""
    ticks = text[: len(text) - len(text.lstrip("`"))]
    inner = text[len(ticks) : -len(ticks)]
    return inner.strip() if ticks and text.endswith(ticks) and ticks not in inner else text


def _seconds(stamp: str | None) -> float | None:
    try:
        return datetime.fromisoformat(stamp or "").timestamp()
    except ValueError:
        return None
