"""Shortens a long tree. What needs attention stays, and a fold counts all that it stands for."""

from __future__ import annotations

import re
from collections import Counter

from agentmem.steps.model import FAILED, RUNNING, WAITING
from agentmem.tree.layout import FAN, FOLD, RETRIED, UNSETTLED, summary_row

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.tree.layout import Row

_SCREEN = 50
# How many of the first and of the last are drawn.
TROUBLE = (10, 40)  # of each: failed, unknown, waiting and running steps
_RETRIES = (0, 10)
_NOTABLE = (3, 3)  # of the stale steps, and of the slow ones
_TRUNK = (3, 15)
_BRANCH = (2, 2)
_SHORTEST_FOLD = 3
ERRORS_SHOWN = 10  # of a fan-out's errors, the commonest
_WITH_ONE_ERROR = 3


def arranged(items: list[Row], needed: list[Row]) -> list[Row]:
    """A fan-out's items without their earlier attempts, and with many failures grouped by error."""
    attempts = Counter(item.name for item in items if item.state == RETRIED)
    rows: list[Row] = []
    for item in items:
        if item.tally is not None:
            del item.tally[RETRIED]  # The fan-out's own row counts them.
            if item.tally:
                rows.append(item)
        elif item.state != RETRIED:
            item.attempts += attempts[item.name]
            rows.append(item)
        elif item in needed:
            rows.append(item)
    stopped = [row for row in rows if row.state == FAILED or row.alike]
    if len(stopped) <= _WITH_ONE_ERROR + 1 and not any(row.alike for row in stopped):
        return rows
    rows = [row for row in rows if row.state != FAILED and not row.alike]
    others: Counter[str] = Counter()
    for at, group in enumerate(_by_error(stopped)):
        first, size = group[0], sum(1 + item.alike for item in group)
        is_shown = at < ERRORS_SHOWN or first is stopped[0] or first.state != FAILED
        examples = group[:_WITH_ONE_ERROR] if is_shown else []
        shown = [item for item in group if item in examples or item in needed]
        rows += shown
        if not is_shown:
            others[FAILED] += size - len(shown)
        elif size > len(shown):
            rows.append(fold := summary_row(FOLD, Counter({first.state: size - len(shown)})))
            fold.like, fold.fingerprint = first.number, first.fingerprint
    for item in stopped:
        item.alike = 0
    return [*rows, summary_row(FOLD, others)] if others.total() else rows


def _by_error(items: list[Row]) -> list[list[Row]]:
    """The commonest first. Errors that differ only in naming their own item count as one."""
    by_fingerprint: dict[tuple[str, str | None], list[Row]] = {}
    for item in items:
        by_fingerprint.setdefault((item.state, item.fingerprint), []).append(item)
    groups: dict[object, list[Row]] = {}
    for key, (first, *rest) in by_fingerprint.items():
        name = re.escape(first.name.partition("/")[2])
        around = re.split(rf"(?<![^\W_]){name}(?![^\W_])", first.error or "")
        is_own = len(around) > 1 and not rest and not first.alike
        groups.setdefault((first.state, None, *around) if is_own else key, []).extend(
            [first, *rest]
        )
    return sorted(groups.values(), key=lambda group: -sum(1 + item.alike for item in group))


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
    for state in (FAILED, UNSETTLED, WAITING, RUNNING, RETRIED):
        steps = sorted((row for row in rows if row.state == state), key=lambda row: row.number)
        wanted += _ends(steps, *(_RETRIES if state == RETRIED else TROUBLE))
    wanted += _ends([row for row in rows if row.stale and not row.depth], *_NOTABLE)
    wanted += _ends([row for row in rows if row.usual], *_NOTABLE)
    numbers = {row.number for row in wanted}
    wanted += [row for row in rows if row.like in numbers]
    shown: set[Row] = set()
    while wanted:
        if (row := wanted.pop()) not in shown and (row.state != FOLD or row.like):
            shown.add(row)
            # The failures at the end of a fan-out are shown on their own account.
            below = [each for each in under.get(row, []) if each.state != FAILED and not each.like]
            wanted += _ends(below, *_BRANCH)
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
            tally.update(row.stands_for())
    fold = summary_row(FOLD, tally)
    fold.depth, fold.forks = run[0].depth, run[0].forks
    return [fold]
