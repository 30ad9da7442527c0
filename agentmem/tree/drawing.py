"""The tree as lines of text. Each piece names its role, which a terminal turns into a colour."""

from __future__ import annotations

from itertools import chain, pairwise

from agentmem.steps.model import ABANDONED, DONE, FAILED, WAITING
from agentmem.tree import wording
from agentmem.tree.fitting import cells, shortened, wrapped
from agentmem.tree.layout import EARLIER, FOLD, UNSETTLED
from agentmem.tree.wording import STALE, literal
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
    title = [("Session ", PLAIN), (literal(outline.session), STRONG)]
    if outline.standing:
        title.append((f" ({outline.standing})", PLAIN))
    if not outline.rows:
        yield [*title, (" has no steps yet.", PLAIN)]
        if outline.ways_on:
            yield [("Other sessions:", PLAIN)]
            yield from _ways(outline)
        else:
            yield [("Record one with: agentmem run NAME -- COMMAND", FAINT)]
        return
    yield title
    yield []
    table, is_folded = _Table(outline, width), False
    for rows, following in pairwise(chain(outline.pages(), [[]])):
        is_folded = is_folded or any(row.state in (FOLD, EARLIER) for row in rows)
        yield from table.lines(rows, following)
    yield []
    yield from _closing(outline)
    if is_folded:
        yield [("agentmem tree --all unfolds every step", FAINT)]


def _closing(outline: Outline) -> Iterator[Line]:
    counts = wording.counts(outline.totals)
    if outline.stale:
        some = f"{outline.stale:,}" if outline.is_whole else "some"
        counts[0] = (f"{counts[0][0]} ({some} stale)", STALE)
    yield _listed(counts) or [("nothing done", FAINT)]
    if row := outline.resumes:
        place = "after" if row.state == DONE else "at"
        line = [(f"▶ resumes {place} step {row.number}, ", MARK), (literal(row.name), STRONG)]
        needs = {UNSETTLED: ", which needs a decision", WAITING: ", which waits for an answer"}
        yield [*line, (needs.get(row.state, ""), MARK)]
    yield from _ways(outline)


def _ways(outline: Outline) -> Iterator[Line]:
    width = max((len(purpose) for purpose, _ in outline.ways_on), default=0) + 3
    for purpose, command in outline.ways_on:
        yield [(inert(f"  {purpose + ':':{width}}{command}"), PLAIN)]


class _Table:
    """Columns: the mark, the number, the branches with the name, the time, and remarks."""

    def __init__(self, outline: Outline, width: int | None) -> None:
        self._width = width
        self._resumes = outline.resumes.number if outline.resumes else None
        self._digits = len(str(outline.last_number))
        self._margin = " " * (self._digits + 3)
        self._names, self._longest = 0, 0.0  # From page to page, these only grow.
        self._explained: dict[object, float] = {}  # the step at which each error is spelt out

    def lines(self, rows: list[Row], following: list[Row]) -> Iterator[Line]:
        """A page of rows, of which there are more if any are `following`."""
        self._explained.clear()
        times = [row.duration or 0 for row in rows if row.is_step and row.state != WAITING]
        self._longest = max([self._longest, *times])
        widest = max(2 * row.depth + 2 + cells(wording.title(row)) for row in rows)
        room = self._room_for_names(rows, self._width) if self._width else _PIPED_NAMES
        self._names = max(self._names, min(widest, room))
        for row, (branches, rails) in zip(rows, _branches(rows + following[:1]), strict=False):
            if row.set_apart:
                yield [(f"{self._margin}{branches[:-2]}│", FAINT)]
            yield from self._row(row, branches, rails)

    def _room_for_names(self, rows: list[Row], width: int) -> int:
        remarks = max(cells(_text(_remarks(row))) for row in rows)
        free = width - len(self._margin) - cells(_text(self._time(rows[0]))) - 2
        return max(free - min(remarks, free * 2 // 5), 12)

    def _row(self, row: Row, branches: str, rails: str) -> Iterator[Line]:
        name, room, look = wording.title(row), self._names - len(branches) - 2, wording.look(row)
        if self._width:
            name = shortened(name, max(room, 8), keep_end=True)
        line = [
            ("▶ " if row.is_step and row.number == self._resumes else "  ", MARK),
            (f"{row.number if row.is_step else '':>{self._digits}} {branches}", FAINT),
            (wording.sign(row) + " ", look),
            (name + " " * (room - cells(name)), PLAIN if look == DONE else look),
            *self._time(row),
            ("  ", PLAIN),
        ]
        details: Line = []
        remarks = _remarks(row)
        if _cause(row) and (first := self._first_with_cause(row)) != row.number:
            remarks = _listed([*wording.verdict(row), (f"as step {first}", FAINT)])
            remarks += [(f"  {literal(row.why)}", FAINT)] if row.why else []
        else:
            details += [(literal(cause), look)] if (cause := _cause(row)) else []
            details += [(literal(line), FIX) for line in row.advice]
        if self._width:
            room = self._width - cells(_text(line))
            if (look not in (DONE, ABANDONED) or row.usual) and cells(_text(remarks)) > room:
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

    def _first_with_cause(self, row: Row) -> float:
        return self._explained.setdefault((_cause(row), *row.advice), row.number)

    def _time(self, row: Row) -> Line:
        if not self._longest:
            return []
        bar = ""
        if row.is_step and row.duration and row.state != WAITING:  # Those would dwarf the rest.
            halves = max(round(row.duration / self._longest * _BAR_CELLS * 2), 1)
            bar = "━" * (halves // 2) + ("╸" if halves % 2 else "")
        time = "" if row.state == FOLD else wording.duration(row.duration)
        return [(f" {time:>6} ", FAINT), (bar.ljust(_BAR_CELLS), BAR)]


def _remarks(row: Row) -> Line:
    after = [(f"after step {row.after}", FAINT)] if row.after else []
    line = _listed(wording.verdict(row) + after)
    if not row.why:
        return line
    return [*line, (f"  {literal(row.why)}" if line else literal(row.why), FAINT)]


def _cause(row: Row) -> str | None:
    return (row.error or row.stale) if row.is_step else None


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
