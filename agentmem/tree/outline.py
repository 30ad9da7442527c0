"""A session as the tree shows it."""

from __future__ import annotations

from agentmem.errors.advice import advice_lines
from agentmem.layers.progress import running_jobs
from agentmem.redaction import redact
from agentmem.steps.model import ABANDONED, DONE, FAILED, RUNNING, UNKNOWN, WAITING
from agentmem.steps.queries import last_done, stale_because
from agentmem.tree.folding import arranged, folded
from agentmem.tree.health import count_states, described, other_sessions
from agentmem.tree.layout import RETRIED, UNSETTLED, laid_out, step_row, without
from agentmem.tree.resuming import ANSWER_A_THREAD, Advisor
from agentmem.tree.window import Window
from agentmem.ways import Way

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from agentmem.project import Project
    from agentmem.steps.model import Step
    from agentmem.tree.layout import Row

# A step is much slower than before if it takes this many times as long, and this much longer.
_SLOWER_TIMES, _SLOWER_SECONDS = 2, 1
_RUNS_SEARCHED = 100
_JOB_RUNS = "its job is running"


class Outline:
    """`word` turns a way on into a command. With `all`, `pages` gives every step, unfolded."""

    def __init__(
        self, project: Project, *, all: bool = False, word: Callable[[Way], str] = Way.as_command
    ) -> None:
        self._ledger, self._table = project.ledger, project.ledger.table
        self._session = session = self._ledger.session()
        self._advisor, self._all, self._masked = Advisor(project), all, False
        runs = (
            self._table.runs_of_job(session.job, _RUNS_SEARCHED, passed=True) if session.job else []
        )
        self._good_run = next((run for run in runs if run.id < session.id), None)

        window = Window(self._table, session, self._row_of)
        steps = window.steps()
        internal = {row.name for row in steps if self._is_internal(row)}
        steps = without(steps, self._is_internal)
        rows = window.earlier() + laid_out(steps, arranged)
        stop = None if session.finished else _first_stop(rows)

        self.session = session.name
        self.last_number = session.last_number
        self.standing = self._standing(project)
        self.rows = self._completed(folded(rows, stop))
        self.is_whole = window.is_whole  # whether every step was looked at
        self.stale = sum(1 for row in steps if row.stale)
        # By state, for the whole session.
        self.totals = count_states(self._table, (FAILED, RUNNING, WAITING, *UNKNOWN), session.id)[
            session.id
        ]
        self.totals[DONE] = session.done - len(internal)
        self.totals[ABANDONED] = sum(1 for row in steps if row.state == ABANDONED)
        self.totals[RETRIED] = self._table.count_with_status(
            (FAILED, *UNKNOWN), session=session.id, standing="superseded"
        )
        if self.totals[RETRIED] and not self.is_whole:
            self._count_attempts()
        if stop and stop.state == FAILED and self.standing == _JOB_RUNS:
            stop = None  # Nothing has stopped yet.
        self.resumes = stop  # Work goes on at this step or, if it is done, after it.
        if not (stop or session.finished or self.totals[RUNNING] or self.standing == _JOB_RUNS):
            last = last_done(self._ledger, session)
            self.resumes = step_row(last) if last else None
        ways = self._ways_past(stop) if steps else self._other_sessions(project)
        # What one can do next: a purpose and a command.
        self.ways_on = [(way.purpose, word(way)) for way in ways]
        if session.managed and stop and stop.state == WAITING:
            self.ways_on = [("answer it", ANSWER_A_THREAD)]

    def pages(self) -> Iterator[list[Row]]:
        """The rows to draw. The totals are final once all pages are read."""
        if not self._all:
            yield self.rows
            return
        from agentmem.tree.pages import pages

        self.stale = self.totals[ABANDONED] = 0
        for rows in pages(self._table, self._session, self._row_of, self._is_internal):
            self.stale += sum(1 for row in rows if row.stale and row.is_step)
            self.totals[ABANDONED] += sum(1 for row in rows if row.state == ABANDONED)
            yield self._completed(rows)
        self.is_whole = True

    def mask(self) -> None:
        """Take secrets out, for a drawing that leaves the terminal."""
        self._masked = True
        self.session = redact(self.session)
        self.ways_on = [(redact(purpose), redact(command)) for purpose, command in self.ways_on]
        _mask([*self.rows, self.resumes] if self.resumes else self.rows)

    def _row_of(self, step: Step) -> Row:
        row = step_row(step)
        if step.call and (causes := stale_because(self._ledger, self._session, step)):
            row.stale = causes[0]
        seconds = row.duration or 0
        if self._good_run and seconds > _SLOWER_SECONDS and row.state in (DONE, RUNNING):
            then = self._table.newest(self._good_run.id, step.name)
            if then and then.status == DONE and then.ended and then.ended > then.started:
                usual = then.ended - then.started
                # A question takes as long as the person does.
                is_work = then.called.get("kind") in ("command", "function")
                if is_work and seconds >= max(usual * _SLOWER_TIMES, usual + _SLOWER_SECONDS):
                    row.usual = usual
        return row

    def _count_attempts(self) -> None:
        """The earlier attempts at a fan-out's items may be among the steps that were not read."""
        for row in self.rows:
            if (
                row.is_step
                and row.forks
                and "/" in row.name
                and row.state not in (RETRIED, ABANDONED)
            ):
                earlier = self._table.attempts_at(self._session.id, row.name)
                row.attempts = 1 + sum(1 for step in earlier if step.status != DONE)

    def _is_internal(self, row: Row) -> bool:
        """LangGraph's saver records steps at which no node of the user's has run."""
        is_start = f"/{row.name}".endswith("/__start__") or row.name.endswith("/input")
        return bool(self._session.managed) and row.state == DONE and is_start

    def _completed(self, rows: list[Row]) -> list[Row]:
        for row in rows:
            if row.state in (FAILED, UNSETTLED):
                row.advice = advice_lines(self._advisor.advice(row.fingerprint, row.name))
        if self._masked:
            _mask(rows)
        return rows

    def _standing(self, project: Project) -> str:
        session = self._session
        if session.job and running_jobs(project.store, [session]):
            return _JOB_RUNS
        if session.job and session.exit_code:
            end = "was given up after" if session.finished else "ended with"
            return f"its job {end} exit {session.exit_code}"
        if session.finished:
            return "finished"
        return "its job was killed" if session.job and session.exit_code is None else ""

    def _ways_past(self, stop: Row | None) -> list[Way]:
        if not stop or stop.state == FAILED or self._session.managed:
            return []
        from agentmem.steps.refusals import ways_to_settle

        step = self._ledger.numbered(self._session, int(stop.number))
        return ways_to_settle(self._ledger, step) if step else []

    def _other_sessions(self, project: Project) -> list[Way]:
        others = {
            each["name"]: described(each) for each in other_sessions(project.store, self.session)
        }
        for last in self._table.recent_sessions(1):
            if last.name != self.session and not last.archived:
                others.setdefault(last.name, "used last")
        return [Way(purpose, "tree", session=name) for name, purpose in others.items()]


def outline(project: Project, *, all: bool = False) -> Outline:
    return Outline(project, all=all)


def _mask(rows: list[Row]) -> None:
    for row in rows:
        row.advice = [redact(line) for line in row.advice]
        for field in ("name", "why", "error", "stale"):
            if text := getattr(row, field):
                setattr(row, field, redact(text))


def _first_stop(rows: list[Row]) -> Row | None:
    """The first failed, unknown or waiting step that the main line of work has not gone past."""
    stops = []
    for row in reversed(rows):
        if row.state in (FAILED, UNSETTLED, WAITING):
            stops.append(row)
            if row.state != FAILED and not row.depth:  # The line has got as far as this.
                break
        elif not row.depth and row.state in (DONE, RUNNING):
            # What failed inside a done step is skipped along with it.
            stops = [stop for stop in stops if row.state != DONE or stop.enclosing != row.number]
            break
    # A step fails when one inside it waits, and it is the answer that lets work go on.
    outer = {stop.enclosing for stop in stops if stop.state == WAITING}
    return min((s for s in stops if s.number not in outer), key=lambda s: s.number, default=None)
