"""Reads as much of a session as a folded tree needs: its newest steps, and what needs attention.

Of a large fan-out, only a few items are read. The database counts the others.
"""

from __future__ import annotations

from collections import Counter

from agentmem.steps.model import (
    ABANDONED,
    CURRENT,
    DONE,
    FAILED,
    INTERRUPTED,
    RUNNING,
    STARTED,
    WAITING,
)
from agentmem.steps.table import ALL
from agentmem.tree.folding import ERRORS_SHOWN, TROUBLE
from agentmem.tree.layout import EARLIER, FOLD, RETRIED, UNSETTLED, state_of, summary_row

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from agentmem.steps.model import Session, Step
    from agentmem.steps.table import Siblings, Table
    from agentmem.store.base import Row as Group
    from agentmem.tree.layout import Row

WINDOW = 500
_SAMPLE = 60  # of a fan-out's items
HUGE = 50_000  # Reading the row of each of so many items would take too long.
_FAILED = 2000  # that are read, to group them by their errors
_MOST_FANS = 30  # that the reading goes past


def siblings_of(step: Step | Row) -> Siblings | None:
    prefix, slash, _ = step.name.partition("/")
    return (prefix, step.enclosing or -(step.parent or 0)) if slash else None


class Window:
    def __init__(self, table: Table, session: Session, row_of: Callable[[Step], Row]) -> None:
        self._table, self._session, self._row_of = table, session, row_of
        self._rows: dict[float, Row] = {}
        self._current: set[int] = set()  # the numbers of the rows that are the newest of a name
        self._counted: list[Siblings] = []  # those of which only some are read
        self._start = self._read_newest()
        self.is_whole = not self._start and not self._counted

    def steps(self) -> list[Row]:
        """By number. A fold stands for siblings that were only counted."""
        for row in sorted(self._rows.values(), key=lambda row: row.number):
            # What is nested in an item that was not read has no place.
            is_in_fan = any(
                row.name.startswith(f"{name}/") for name, at in self._counted if at <= 0
            )
            if is_in_fan and row.enclosing and row.enclosing not in self._rows:
                del self._rows[row.number]
        return sorted(self._rows.values(), key=lambda row: row.number)

    def _read_newest(self) -> int:
        """Returns the number below which nothing was read, or 0 if the first step was reached."""
        before = self._session.last_number + 1
        room = WINDOW
        seen: Counter[Siblings] = Counter()
        while room > 0 and len(self._counted) < _MOST_FANS:
            page = self._table.latest(self._session.id, before, min(room, 100), self._counted)
            if not page:
                return 0
            for step in page:
                self._rows[step.number] = self._row_of(step)
                if step.standing == CURRENT:
                    self._current.add(step.number)
                before, room = step.number, room - 1
                if step.standing != ABANDONED and (siblings := siblings_of(step)):
                    seen[siblings] += 1
                    if seen[siblings] == _SAMPLE:
                        before = self._count_rest(siblings, before)
                        room += _SAMPLE
                        break
        for siblings in seen.keys() - self._counted:
            if abs(siblings[1]) < before:  # The fan-out may have begun before the window.
                before = self._count_rest(siblings, before)
        return before if self._table.latest(self._session.id, before, 1, self._counted) else 0

    def _count_rest(self, siblings: Siblings, before: int) -> int:
        """Add the siblings below a number. Returns the number below which to read on."""
        table, session = self._table, self._session.id
        leased = table.with_status(
            [RUNNING, STARTED, INTERRUPTED, WAITING], session=session, before=before, leased=True
        )
        leased = [step for step in leased if siblings_of(step) == siblings]
        groups = self._groups(siblings, before, len(leased))
        if not groups and not leased:
            return before
        self._counted.append(siblings)
        self._rows |= {step.number: self._row_of(step) for step in leased}
        groups.sort(key=lambda group: (group[0] != CURRENT, group[1] == FAILED, -group[3]))
        first_stop = min(
            (group[4] for group in groups if group[:2] == (CURRENT, FAILED)), default=0
        )
        rest: Counter[str] = Counter()
        example = None
        # Where each error names its own item, only the rows show that they are alike.
        failed = self._failed(before) if len(groups) > ERRORS_SHOWN else {}
        for at, (standing, status, _, count, number, _, _) in enumerate(groups):
            is_shown = (standing == CURRENT and at < ERRORS_SHOWN + 4) or number == first_stop
            step = failed.get(number)
            if not step and (is_shown or not example):
                step = table.numbered(session, number)
            if step:
                example = self._rows[number] = self._row_of(step)
                if status != DONE and standing == CURRENT:
                    example.alike = count - 1
                    continue
                count -= 1
            rest[state_of(standing, status)] += count
        if example and rest.total():
            # It takes the place of a step that it stands for, just before those that were read.
            fold = summary_row(FOLD, +rest, before - 0.5)
            fold.name, fold.parent, fold.enclosing = example.name, example.parent, example.enclosing
            fold.started = min(group[5] for group in groups)
            fold.duration = max(group[6] or group[5] for group in groups) - fold.started
            self._rows[fold.number] = fold
        count = sum(group[3] for group in groups) + len(leased)
        first = min([*(group[4] for group in groups), *(step.number for step in leased)])
        return first if before - first == count else before  # Nothing else lies among them.

    def _failed(self, before: int) -> dict[int, Step]:
        steps = self._table.with_status(
            [FAILED], session=self._session.id, before=before, limit=_FAILED
        )
        return {step.number: step for step in steps}

    def _groups(self, siblings: Siblings, before: int, leased: int) -> list[Group]:
        """As `Table.sum_up`. In a huge fan-out that looks plain, each name counts as an item."""
        table, session, prefix = self._table, self._session.id, f"{siblings[0]}/"
        names = table.count_names(session, prefix)
        first = table.first_of_fan(session, siblings[0]) if names > HUGE else None
        if not first:
            return table.sum_up(session, siblings, before)
        oldest = list(
            table.by_number(session, after=first.number - 1, until=first.number + _SAMPLE)
        )
        newest = table.latest(session, max(self._numbers_under(prefix)) + 1, _SAMPLE)
        sample = [step for step in oldest + newest if step.name.startswith(prefix)]
        done = next((s for s in sample if (s.standing, s.status) == (CURRENT, DONE)), None)
        if not done or done.number >= before or any(siblings_of(s) != siblings for s in sample):
            return table.sum_up(session, siblings, before)
        groups = table.sum_up(session, siblings, before, with_done=False)
        others = sum(group[3] for group in groups if group[0] == CURRENT) + leased
        count = names - others - len(self._numbers_under(prefix) & self._current)
        return [*groups, (CURRENT, DONE, None, count, done.number, done.started, done.ended)]

    def _numbers_under(self, prefix: str) -> set[int]:
        return {int(n) for n, row in self._rows.items() if row.name.startswith(prefix)}

    def earlier(self) -> list[Row]:
        """A row for the steps before the window, and under it those that need attention."""
        if not self._start:
            return []
        # Only its lease tells whether such a step is running or interrupted, so all are read.
        rows = self._with_status([RUNNING, STARTED, INTERRUPTED], True, ALL)
        for state, status, leased in (
            (FAILED, FAILED, None),
            (WAITING, WAITING, None),
            (UNSETTLED, STARTED, False),
            (UNSETTLED, INTERRUPTED, False),
        ):
            rows += (first := self._with_status([status], leased, TROUBLE[0]))
            if first and (left := self._count([status], leased) - len(first)) > 0:
                rows += self._with_status([status], leased, min(left, TROUBLE[1]), newest=True)
                if (left := left - TROUBLE[1]) > 0:
                    rows.append(summary_row(FOLD, Counter({state: left}), first[-1].number))
        tally: Counter[str] = Counter()
        for row in rows:
            row.depth, row.forks = 1, True
            tally.update(row.stands_for())
        tally[RETRIED] = self._count([FAILED, STARTED, INTERRUPTED], None, "superseded")
        head = summary_row(EARLIER, tally, self._start - 1)
        return [head, *sorted(rows, key=lambda row: row.number)]

    def _with_status(
        self, statuses: list[str], leased: bool | None, limit: int, *, newest: bool = False
    ) -> list[Row]:
        steps = self._table.with_status(
            statuses,
            session=self._session.id,
            before=self._start,
            leased=leased,
            newest_first=newest,
            limit=limit,
            apart_from=self._counted,
        )
        return list(map(self._row_of, steps))

    def _count(self, statuses: list[str], leased: bool | None, standing: str = CURRENT) -> int:
        return self._table.count_with_status(
            statuses,
            session=self._session.id,
            standing=standing,
            before=self._start,
            leased=leased,
            apart_from=self._counted,
        )
