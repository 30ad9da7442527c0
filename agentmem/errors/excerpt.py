"""Boils raw error output down to what the error log keeps."""

from __future__ import annotations

from agentmem.errors.causes import Report
from agentmem.errors.fingerprint import fingerprint_report
from agentmem.errors.logtext import GAP, read_lines

MAX_TITLE = 200
MAX_LINES = 40
MAX_CHARACTERS = 3_000
_MAX_LINE = 400
# Room for the notes on what was left out: before, between and after three stretches.
_NOTE_LINES, _NOTE_CHARACTERS = 4, 200


class Digest:
    """An error's id, the line that names its cause, and enough of the output to recognise it."""

    __slots__ = ("excerpt", "fingerprint", "title")

    def __init__(self, fingerprint: str, title: str, excerpt: str) -> None:
        self.fingerprint = fingerprint
        self.title = title
        self.excerpt = excerpt

    def __repr__(self) -> str:
        return f"Digest({self.fingerprint!r}, {self.title!r}, {self.excerpt!r})"


def digest(message: str) -> Digest:
    """Reads output of any size and content. No part of the result holds a secret."""
    lines = read_lines(message)
    report = Report(lines)
    cause = report.headline()
    if cause is None:
        cause = max((at for at, line in enumerate(lines) if line), default=0)
        title = lines[cause]
    else:
        title = report.sentence(cause)
    title = _clip(" ".join(title.split()), MAX_TITLE) or "(no message)"
    return Digest(fingerprint_report(report), title, _excerpt(lines, cause))


def most_telling(texts: list[str]) -> str:
    """The first text that says what failed, or else the last."""
    return next((text for text in texts[:-1] if Report(read_lines(text)).failures), texts[-1])


def _excerpt(lines: list[str], cause: int) -> str:
    shown = {at: _clip(lines[at], _MAX_LINE) for at in _choose(lines, cause)}
    parts: list[str] = []
    next_line = 0
    for at in [*sorted(shown), len(lines)]:
        skipped = lines[next_line:at]
        if GAP in skipped:
            parts.append(GAP)
        elif any(skipped):
            parts.append(f"[… {len(skipped):,} line{'s' * (len(skipped) > 1)} left out …]")
        parts.append(shown.get(at, ""))
        next_line = at + 1
    return "\n".join(parts).strip("\n")


def _choose(lines: list[str], cause: int) -> set[int]:
    """The cause with its surroundings, the end and the start, each grown a line at a time."""
    last = len(lines) - 1
    while last > cause and not lines[last]:
        last -= 1
    directions = [
        iter(range(cause, -1, -1)),
        iter(range(cause + 1, last + 1)),
        iter(range(last, cause, -1)),
        iter(range(min(3, cause))),
    ]
    chosen: set[int] = set()
    room = MAX_CHARACTERS - _NOTE_CHARACTERS
    while directions:
        direction = directions.pop(0)
        at = next(direction, None)
        if at is None or at in chosen:
            continue
        size = min(len(lines[at]), _MAX_LINE) + 1
        if size <= room and len(chosen) < MAX_LINES - _NOTE_LINES:
            chosen.add(at)
            room -= size
            directions.append(direction)
    return chosen


def _clip(line: str, limit: int) -> str:
    """Keeps both ends of a long line, and its first mention of an error if that lies between."""
    if len(line) <= limit:
        return line
    third = (limit - 6) // 3
    mention = line.lower().find("error", 2 * third, -third)
    if mention < 0 or "error" in line[: 2 * third].lower():
        return f"{line[: 2 * third]} … {line[-third:]}"
    return f"{line[: third // 2]} … {line[mention - 20 :][: 2 * third]} … {line[-(third // 2) :]}"
