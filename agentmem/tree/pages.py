"""Every step of a session, laid out a page at a time, so that memory stays flat."""

from __future__ import annotations

from collections import Counter
from functools import lru_cache
from itertools import islice, pairwise

from agentmem.steps.model import ABANDONED, DONE, INTERRUPTED, RUNNING, STARTED
from agentmem.steps.table import ALL
from agentmem.tree.layout import FAN, laid_out, state_of, without
from agentmem.tree.window import siblings_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from agentmem.steps.model import Session, Step
    from agentmem.steps.table import Siblings, Table
    from agentmem.tree.layout import Row

PAGE = 10_000


def pages(
    table: Table, session: Session, row_of: Callable[[Step], Row], is_hidden: Callable[[Row], bool]
) -> Iterator[list[Row]]:
    @lru_cache(64)
    def totals(siblings: Siblings) -> tuple[Counter[str], float]:
        groups = table.sum_up(session.id, siblings, ALL)
        tally: Counter[str] = Counter()
        for standing, status, _, count, *_ in groups:
            tally[state_of(standing, status)] += count
        leased = table.with_status([RUNNING, STARTED, INTERRUPTED], session=session.id, leased=True)
        tally.update(state_of(s.standing, s.status) for s in leased if siblings_of(s) == siblings)
        times = [time for group in groups for time in group[5:] if time] or [0]
        return tally, max(times) - min(times)

    last: Row | None = None  # the row of the flat line that the page before ended on
    for steps in _pieces(map(row_of, table.by_number(session.id, until=session.last_number))):
        rows = laid_out(without(steps, is_hidden))
        if last or steps[-1].number < session.last_number:
            for fan in rows:
                siblings = siblings_of(fan) if fan.state == FAN else None
                if siblings and fan.tally and not fan.tally[ABANDONED]:
                    fan.tally, fan.duration = totals(siblings)
        flat = [row for row in rows if not row.depth]
        if last:
            _name_distant_parents(steps, last)
            if last.state == rows[0].state == FAN and siblings_of(last) == siblings_of(rows[0]):
                del rows[0]  # The fan-out goes on.
        last = flat[-1] if flat else last
        yield rows


def _pieces(rows: Iterator[Row]) -> Iterator[list[Row]]:
    """Each ends, where it can, on a done step and what is nested in it."""
    page = list(islice(rows, PAGE + 1))
    while len(page) > PAGE:
        tops = [at for at in range(PAGE // 2, PAGE + 1) if not page[at].enclosing]
        ends = [end for top, end in pairwise(tops) if page[top].state == DONE]
        end = ends[-1] if ends else PAGE
        yield page[:end]
        page = page[end:] + list(islice(rows, end))
    if page:
        yield page


def _name_distant_parents(steps: list[Row], last: Row) -> None:
    """A branch cannot be drawn back to an earlier page, so the step says where it belongs."""
    for step in steps:
        is_item = last.state == FAN and siblings_of(step) == siblings_of(last)
        if step.parent and step.parent < steps[0].number and not is_item:
            step.after = None if step.parent == last.number else step.parent
