"""Cuts an output down to the part that a person needs to recognise its error."""

from __future__ import annotations

from agentmem.errors.logtext import GAP
from agentmem.values.text import counted

MAX_LINES = 40
MAX_CHARACTERS = 3_000
MAX_LINE = 400
# Room for the notes on what was left out: before, between and after three stretches.
_NOTE_LINES, _NOTE_CHARACTERS = 4, 200


def excerpt(lines: list[str], cause: int) -> str:
    shown = {at: clip(lines[at], MAX_LINE) for at in _choose(lines, cause)}
    parts: list[str] = []
    next_line = 0
    for at in [*sorted(shown), len(lines)]:
        skipped = lines[next_line:at]
        if GAP in skipped:
            parts.append(GAP)
        elif any(skipped):
            parts.append(f"[… {counted(len(skipped), 'line')} left out …]")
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
        size = min(len(lines[at]), MAX_LINE) + 1
        if size <= room and len(chosen) < MAX_LINES - _NOTE_LINES:
            chosen.add(at)
            room -= size
            directions.append(direction)
    return chosen


def clip(line: str, limit: int) -> str:
    """Keeps both ends of a long line, and its first mention of an error if that lies between."""
    if len(line) <= limit:
        return line
    third = (limit - 6) // 3
    mention = line.lower().find("error", 2 * third, -third)
    if mention < 0 or "error" in line[: 2 * third].lower():
        return f"{line[: 2 * third]} … {line[-third:]}"
    return f"{line[: third // 2]} … {line[mention - 20 :][: 2 * third]} … {line[-(third // 2) :]}"
