"""A session as the tree shows it. Only its newest steps and its troubles are read."""

from __future__ import annotations

from collections import Counter

from agentmem.redaction import redact
from agentmem.steps.model import DONE, FAILED, INTERRUPTED, RUNNING, STARTED
from agentmem.steps.queries import last_done
from agentmem.steps.refusals import ways_to_settle
from agentmem.tree.folding import TROUBLE, folded
from agentmem.tree.layout import (
    EARLIER,
    FOLD,
    RETRIED,
    UNSETTLED,
    laid_out,
    step_row,
    summary_row,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from agentmem.project import Project
    from agentmem.steps.ledger import Ledger
    from agentmem.steps.model import Session
    from agentmem.tree.layout import Row

WINDOW = 500


class Outline:
    def __init__(self, session: Session, rows: list[Row], totals: Counter[str]) -> None:
        self.session = session.name
        self.finished = session.finished is not None
        self.rows = rows
        self.totals = totals  # by state, for the whole session
        self.resumes: Row | None = None  # work goes on at this step or, if it is done, after it
        self.ways_on: list[str] = []  # if that step needs a decision
        self.other_session: str | None = None  # the one used last, if this one is empty

    def mask(self) -> None:
        """Take secrets out, for a drawing that leaves the terminal."""
        self.session = redact(self.session)
        self.other_session = self.other_session and redact(self.other_session)
        self.ways_on = [redact(way) for way in self.ways_on]
        for row in {*self.rows, self.resumes}:
            for field in ("name", "why", "error", "fix"):
                if text := getattr(row, field, None):
                    setattr(row, field, redact(text))


def outline(project: Project, *, all: bool = False) -> Outline:
    """The tree as it is drawn: laid out in rows and, unless `all`, folded."""
    project.files.read("errors")
    ledger, known_fix = project.ledger, project.files.errors.known_fix
    session = ledger.session()
    steps = list(_newest(ledger, session, all=all))[::-1]
    totals = Counter(step.state for step in steps)
    rows = laid_out(steps)
    if len(steps) == WINDOW and steps[0].number > 1 and not all:
        earlier = _earlier(ledger, session, steps[0].number)
        totals.update(earlier[0].tally)
        rows = earlier + rows
    else:
        for row in rows:
            row.partial = False
    totals[DONE] = session.done

    stop = None if session.finished else _first_stop(rows)
    result = Outline(session, rows if all else folded(rows, stop), totals)
    for row in result.rows:
        if row.state in (FAILED, UNSETTLED):
            row.fix = known_fix(row.fingerprint, session.name, row.name)
    if stop:
        result.resumes = stop
        if stop.state == UNSETTLED and (step := ledger.numbered(session, stop.number)):
            result.ways_on = [
                f"{way.purpose + ':':24}{way.as_command()}" for way in ways_to_settle(ledger, step)
            ]
    elif not session.finished and not totals[RUNNING] and (last := last_done(ledger, session)):
        result.resumes = step_row(last)
    if not rows:
        for other in ledger.table.recent_sessions(1):
            result.other_session = None if other.name == session.name else other.name
    return result


def _newest(ledger: Ledger, session: Session, *, all: bool) -> Iterator[Row]:
    before = session.last_number + 1
    while page := ledger.table.latest(session.id, before, WINDOW):
        yield from map(step_row, page)
        before = page[-1].number if all else 0


def _earlier(ledger: Ledger, session: Session, before: int) -> list[Row]:
    """A row for the steps before the window, and under it those of them that need attention."""
    table = ledger.table

    def read(statuses: list[str], leased: bool | None, limit: int, newest_first: bool) -> list[Row]:
        steps = table.with_status(
            statuses,
            session=session.id,
            before=before,
            leased=leased,
            newest_first=newest_first,
            limit=limit,
        )
        return list(map(step_row, steps))

    # Only its lease tells whether such a step is running or interrupted, so all are read.
    rows = read([RUNNING, INTERRUPTED], True, before, False)
    for state, status, leased in (
        (FAILED, FAILED, None),
        (UNSETTLED, STARTED, None),
        (UNSETTLED, INTERRUPTED, False),
    ):
        rows += (first := read([status], leased, TROUBLE[0], False))
        total = first and table.count_with_status(
            [status], session=session.id, before=before, leased=leased
        )
        if total and (left := total - len(first)) > 0:
            rows += read([status], leased, min(left, TROUBLE[1]), True)
            if left > TROUBLE[1]:
                rows.append(
                    summary_row(FOLD, Counter({state: left - TROUBLE[1]}), first[-1].number)
                )

    tally: Counter[str] = Counter()
    for row in rows:
        row.depth, row.forks = 1, True
        tally.update(row.tally or [row.state])
    tally[RETRIED] = table.count_with_status(
        [FAILED, STARTED, INTERRUPTED], session=session.id, standing="superseded", before=before
    )
    return [summary_row(EARLIER, tally, before - 1), *sorted(rows, key=lambda row: row.number)]


def _first_stop(rows: list[Row]) -> Row | None:
    """The first failed or unknown step that the main line of work has not gone past."""
    stops = []
    for row in reversed(rows):
        if row.state in (FAILED, UNSETTLED):
            stops.append(row)
        elif not row.depth and row.state in (DONE, RUNNING):
            # What failed inside a done step is skipped along with it.
            stops = [stop for stop in stops if row.state != DONE or stop.enclosing != row.number]
            break
    return min(stops, key=lambda row: row.number, default=None)
