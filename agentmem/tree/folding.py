"""Shortens a long tree. What needs attention stays, and a fold counts all that it stands for."""

from __future__ import annotations

from collections import Counter

from agentmem.steps.model import FAILED, RUNNING
from agentmem.tree.layout import FAN, FOLD, RETRIED, UNSETTLED, summary_row

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.tree.layout import Row

_SCREEN = 50
# How many of the first and of the last are drawn.
TROUBLE = (10, 40)  # of the failed steps, of the unknown ones, and of the running ones
_RETRIES = (0, 10)
_TRUNK = (3, 15)
_BRANCH = (2, 2)
_SHORTEST_FOLD = 3


def folded(rows: list[Row], keep: Row | None) -> list[Row]:
    if len(rows) <= _SCREEN:
        return rows
    shown = _worth_showing(rows, keep)
    result: list[Row] = []
    run: list[Row] = []
    for row in rows:
        if run and (row in shown or row.depth < run[0].depth):
            result += _fold(run)
            run = []
        (result if row in shown else run).append(row)
    return result + _fold(run)


def _worth_showing(rows: list[Row], keep: Row | None) -> set[Row]:
    owners: dict[Row, Row | None] = {}  # the row that each is indented under
    under: dict[Row | None, list[Row]] = {}
    latest: dict[int, Row] = {}
    for row in rows:
        latest[row.depth] = row
        owners[row] = latest.get(row.depth - 1)
        under.setdefault(owners[row], []).append(row)

    wanted = _ends(under.get(None, []), *_TRUNK) + ([keep] if keep else [])
    for state in (FAILED, UNSETTLED, RUNNING, RETRIED):
        steps = sorted((row for row in rows if row.state == state), key=lambda row: row.number)
        wanted += _ends(steps, *(_RETRIES if state == RETRIED else TROUBLE))
    shown: set[Row] = set()
    while wanted:
        if (row := wanted.pop()) not in shown and row.state != FOLD:
            shown.add(row)
            wanted += _ends(under.get(row, []), *_BRANCH)
            wanted += [owner] if (owner := owners[row]) else []
    return shown


def _ends(rows: list[Row], first: int, last: int) -> list[Row]:
    return rows[:first] + rows[first:][-last:]


def _fold(run: list[Row]) -> list[Row]:
    if len(run) < _SHORTEST_FOLD and all(row.state != FOLD for row in run):
        return run
    tally: Counter[str] = Counter()
    for row in run:
        if row.state != FAN:  # its items count for themselves
            tally.update(row.tally or [row.state])
    fold = summary_row(FOLD, tally)
    fold.depth, fold.forks = run[0].depth, run[0].forks
    return [fold]
