"""The tree as lines of text. Each piece names its role, which a terminal turns into a colour."""

from __future__ import annotations

from agentmem.tree import wording
from agentmem.tree.cells import cells, shortened, wrapped
from agentmem.tree.wording import ABANDONED, DONE, EARLIER, FAILED, FOLD, UNSETTLED, literal
from agentmem.values.text import inert

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import TypeAlias

    from agentmem.tree.layout import Row
    from agentmem.tree.outline import Outline

    Line: TypeAlias = list[tuple[str, str]]  # (text, role); a role is a row's state or one of:

PLAIN, FAINT, STRONG, BAR, FIX, MARK = "plain", "faint", "strong", "bar", "fix", "mark"

_BAR_CELLS = 6
_PIPED_NAMES = 40  # longer ones push their line's other columns aside


def plain_lines(outline: Outline, width: int | None = None) -> Iterator[str]:
    for line in lines(outline, width):
        yield "".join(text for text, _ in line).rstrip()


def lines(outline: Outline, width: int | None = None) -> Iterator[Line]:
    """The whole drawing. Without a `width`, nothing is wrapped and no name is cut."""
    session = literal(outline.session)
    if not outline.rows:
        yield [("Session ", PLAIN), (session, STRONG), (" has no steps yet.", PLAIN)]
        if outline.other_session:
            from shlex import quote

            other = literal(quote(outline.other_session))
            yield [(f"For the one used last: agentmem tree --session {other}", FAINT)]
        else:
            yield [("Record one with: agentmem run NAME -- COMMAND", FAINT)]
        return
    yield [("Session ", PLAIN), (session, STRONG), (" (finished)" * outline.finished, PLAIN)]
    yield []
    yield from _Table(outline, width).lines()
    yield []
    yield from _closing(outline)


def _closing(outline: Outline) -> Iterator[Line]:
    yield _listed(wording.counts(outline.totals)) or [("nothing done", FAINT)]
    if row := outline.resumes:
        place = "after" if row.state == DONE else "at"
        line = [(f"▶ resumes {place} step {row.number}, ", MARK), (literal(row.name), STRONG)]
        yield line + [(", which needs a decision", MARK)] * (row.state == UNSETTLED)
    for way in outline.ways_on:
        yield [("  " + inert(way), PLAIN)]
    if any(row.state in (FOLD, EARLIER) for row in outline.rows):
        yield [("agentmem tree --all unfolds every step", FAINT)]


class _Table:
    """Columns: the mark, the number, the branches with the name, the time, and remarks."""

    def __init__(self, outline: Outline, width: int | None) -> None:
        self._rows, self._resumes, self._width = outline.rows, outline.resumes, width
        self._digits = len(str(max(row.number for row in self._rows)))
        self._margin = " " * (self._digits + 3)
        widest = max(2 * row.depth + 2 + cells(wording.title(row)) for row in self._rows)
        self._longest = max((row.duration or 0) * row.is_step for row in self._rows)
        self._names = min(widest, self._room_for_names(width) if width else _PIPED_NAMES)
        self._explained: dict[tuple[str, str | None], int] = {}  # where each error is spelt out

    def _room_for_names(self, width: int) -> int:
        remarks = max(cells(_text(_remarks(row))) for row in self._rows)
        free = width - len(self._margin) - cells(_text(self._time(self._rows[0]))) - 2
        return max(free - min(remarks, free * 2 // 5), 12)

    def lines(self) -> Iterator[Line]:
        for row, (branches, rails) in zip(self._rows, _branches(self._rows), strict=True):
            if row.set_apart:
                yield [(f"{self._margin}{branches[:-2]}│", FAINT)]
            yield from self._row(row, branches, rails)

    def _row(self, row: Row, branches: str, rails: str) -> Iterator[Line]:
        name, room = wording.title(row), self._names - len(branches) - 2
        if self._width:
            name = shortened(name, max(room, 8), keep_end=True)
        line = [
            ("▶ " if row is self._resumes else "  ", MARK),
            (f"{row.number if row.is_step else '':>{self._digits}} {branches}", FAINT),
            (wording.SIGNS[row.state] + " ", row.state),
            (name + " " * (room - cells(name)), PLAIN if row.state == DONE else row.state),
            *self._time(row),
            ("  ", PLAIN),
        ]
        details: Line = []
        remarks = _remarks(row)
        if row.error and (first := self._first_with_error(row)) != row.number:
            remarks = _listed([*wording.verdict(row), (f"as step {first}", FAINT)])
            remarks += [(f"  {literal(row.why)}", FAINT)] if row.why else []
        else:
            details += [(literal(row.error), row.state)] if row.error else []
            details += [(f"fix: {literal(row.fix)}", FIX)] if row.fix else []
        if self._width:
            room = self._width - cells(_text(line))
            if row.state not in (DONE, ABANDONED) and cells(_text(remarks)) > room:
                # What went wrong is worth more lines; the reason for a done step is not.
                remarks, details = _spill(row, remarks, details, room)
            remarks = _cut(remarks, room)
        yield line + remarks
        margin = self._margin + rails
        for text, role in details:
            for part in (
                wrapped(text, max(self._width - len(margin), 20)) if self._width else [text]
            ):
                yield [(margin, FAINT), (inert(part), role)]

    def _first_with_error(self, row: Row) -> int:
        return self._explained.setdefault((row.error or "", row.fix), row.number)

    def _time(self, row: Row) -> Line:
        if not self._longest:
            return []
        bar = ""
        if row.is_step and row.duration:  # a fan-out's bar would dwarf those of its items
            halves = max(round(row.duration / self._longest * _BAR_CELLS * 2), 1)
            bar = "━" * (halves // 2) + "╸" * (halves % 2)
        return [(f" {wording.duration(row.duration):>6} ", FAINT), (bar.ljust(_BAR_CELLS), BAR)]


def _remarks(row: Row) -> Line:
    after = [(f"after step {row.after}", FAINT)] if row.after else []
    line = _listed(wording.verdict(row) + after)
    return [*line, ("  " * bool(line) + literal(row.why), FAINT)] if row.why else line


def _spill(row: Row, remarks: Line, details: Line, room: int) -> tuple[Line, Line]:
    """Move to lines of their own the reason and, if that is not enough, the other remarks."""
    if row.why:
        remarks, details = remarks[:-1], [(literal(row.why, 300), FAINT), *details]
    if cells(_text(remarks)) > room:
        worst = FAILED if row.tally and row.tally[FAILED] else row.state
        return [], [(_text(remarks), worst), *details]
    return remarks, details


def _branches(rows: list[Row]) -> list[tuple[str, str]]:
    """For each row, the lines to the left of it, and those to the left of text below it."""
    drawn = []
    known: dict[tuple[str, str], tuple[str, str]] = {}  # a million rows share a few of them
    goes_on: list[bool] = []  # for each depth, whether its line is needed further down
    for row in reversed(rows):
        goes_on = (goes_on + [False] * (row.depth + 1))[: row.depth + 1]
        rails = "".join("│ " if needed else "  " for needed in goes_on)
        branches = rails[:-2]
        goes_on[-1] = not row.forks
        if row.forks:
            branches = rails[:-4] + ("├─" if goes_on[-2] else "╰─")
            goes_on[-2] = True
        drawn.append(known.setdefault((branches, rails), (branches, rails)))
    return drawn[::-1]


def _listed(phrases: Line) -> Line:
    return [piece for phrase in phrases for piece in ((", ", FAINT), phrase)][1:]


def _cut(line: Line, room: int) -> Line:
    kept = []
    for text, role in line:
        kept.append((shortened(text, room), role))
        room -= cells(text)
    return kept


def _text(line: Line) -> str:
    return "".join(text for text, _ in line)
