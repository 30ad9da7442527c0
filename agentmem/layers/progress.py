"""The block of STATE.md that says where the work stands. Its cost does not grow with the store."""

from __future__ import annotations

from agentmem.errors.table import ErrorTable
from agentmem.layers.layer import size
from agentmem.redaction import redact
from agentmem.steps.ledger import Ledger
from agentmem.steps.model import DONE, FAILED, RUNNING, UNKNOWN, WAITING
from agentmem.steps.queries import last_done
from agentmem.steps.table import Table
from agentmem.store.base import ALIVE
from agentmem.values.text import code_span, counted, one_line
from agentmem.values.times import timestamp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.steps.model import Session, Step
    from agentmem.store.base import Store

_LISTED = 5
_READ = 100
_RECENT_SESSIONS = 500


def progress_lines(store: Store, session_name: str) -> list[str]:
    table = Table(store)
    session = table.session(session_name) or table.last_used_session()
    lines = ["## Progress"]
    lines += _session(store, session) if session else ["No steps yet."]
    shown = session.id if session else 0
    steps = table.with_status([RUNNING, WAITING, *UNKNOWN], limit=_READ)
    own = [step for step in steps if step.session == shown]
    if len(steps) == _READ:  # Those of other sessions may have taken up the room.
        own = table.with_status([RUNNING, WAITING, *UNKNOWN], session=shown, limit=_READ)
    own += table.with_status([FAILED], session=shown, limit=_LISTED + 1)
    for title, statuses in (
        ("Running", [RUNNING]),
        ("Waiting for an answer", [WAITING]),
        ("Needs a decision", UNKNOWN),
        ("Failed", [FAILED]),
    ):
        found = [step for step in own if step.status in statuses][: _LISTED + 1]
        lines += _section(title, list(map(_step, found)), "agentmem resume")
    others = _other_sessions(store, [step for step in steps if step.status != DONE], shown)
    lines += _section("Other sessions: `agentmem tree --session NAME`", others, "agentmem sessions")
    lines += _section("Recent errors", _recent_errors(store), "agentmem errors")
    if outside := size(store, "notes"):
        lines += ["", f"Out of the prompt, but kept in NOTES.md: {counted(outside, 'older note')}."]
    return lines


def running_jobs(store: Store, sessions: list[Session]) -> set[int]:
    """The ids of those whose job is at work now."""
    leased = {session.lease: session.id for session in sessions if session.lease}
    states = store.leases.states(list(leased)) if leased else {}
    return {leased[token] for token, state in states.items() if state == ALIVE}


def stopped_jobs(store: Store) -> list[Session]:
    """The recent runs that ended badly or were killed, and have not been resumed. Newest first."""
    runs = [run for run in Table(store).unfinished_jobs(_RECENT_SESSIONS) if run.exit_code != 0]
    running = running_jobs(store, runs)
    return [run for run in runs if run.id not in running and not run.archived]


def _other_sessions(store: Store, steps: list[Step], shown: int) -> list[str]:
    """A line for each, with its most pressing step."""
    pressing = {step.session: step for step in steps if step.status == RUNNING}
    pressing |= {step.session: step for step in steps if step.status != RUNNING}
    lines: dict[int, str] = {}
    for id in sorted(pressing, key=lambda id: (pressing[id].status == RUNNING, -id)):
        session = Table(store).session_by_id(id) if id != shown and len(lines) <= _LISTED else None
        if session and not (session.finished or session.archived):
            step = pressing[id]
            needs = " needs a decision" if step.status in UNKNOWN else ""
            lines[id] = f"{_literal(session.name)}{needs}: step {_step(step)}"
    for run in stopped_jobs(store):
        if run.id != shown:
            end = "was killed" if run.exit_code is None else f"ended with exit {run.exit_code}"
            lines.setdefault(run.id, f"{_literal(run.name)}: its job {end}")
    return list(lines.values())


def _session(store: Store, session: Session) -> list[str]:
    state = "finished" if session.finished else "open"
    lines = [f"Session {_literal(session.name)} is {state}: {counted(session.done, 'step')} done."]
    ledger = Ledger(store, session.name)
    if last := last_done(ledger, session):
        masked = None if session.managed else ledger.masked_data(last)  # There it is only ids.
        data = f", with {_literal(masked)}" if masked else ""
        lines.append(f"Last: {last.number} {_literal(last.name)} at {timestamp(last.ended)}{data}")
    if session.lost:
        lines.append("Some of its steps may be missing from the record: see `agentmem doctor`.")
    return lines


def _step(step: Step) -> str:
    line = f"{step.number} {_literal(step.name)}: {step.status}"
    return f"{line}, {_literal(note)}" if (note := step.error or step.why) else line


def _recent_errors(store: Store) -> list[str]:
    return [
        f"{_literal(title)} ({counted(count, 'time')})" + (f"; fix: {_literal(fix)}" if fix else "")
        for title, count, fix in ErrorTable(store).recent(3)
    ]


def _section(title: str, items: list[str], command: str) -> list[str]:
    if items[_LISTED:]:
        items = [*items[:_LISTED], f"and more: see `{command}`"]
    return ["", f"### {title}", *(f"- {item}" for item in items)] if items else []


def _literal(text: str) -> str:
    return code_span(one_line(redact(text), 120))
