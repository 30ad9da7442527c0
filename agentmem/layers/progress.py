"""The block of STATE.md that says where the work stands. Its cost does not grow with the store."""

from __future__ import annotations

from agentmem.layers.layer import size
from agentmem.redaction import redact
from agentmem.steps.ledger import Ledger, select_sessions, select_steps
from agentmem.steps.model import DONE, RUNNING
from agentmem.steps.queries import last_done
from agentmem.values.text import code_span, counted, one_line
from agentmem.values.times import timestamp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.steps.model import Session, Step
    from agentmem.store.base import Store

_LISTED = 5

KNOWN_FIX = """(SELECT text FROM fixes WHERE fixes.fingerprint = errors.fingerprint
    ORDER BY position DESC LIMIT 1)"""


def progress_lines(store: Store, session_name: str) -> list[str]:
    sessions = select_sessions(store, "WHERE name = ?", (session_name,)) or select_sessions(
        store, "WHERE updated = (SELECT max(updated) FROM sessions)"
    )
    lines = ["## Progress"]
    lines += _session(store, sessions[0]) if sessions else ["No steps yet."]
    shown = sessions[0].id if sessions else 0
    unsettled = _not_done(store, "status IN ('running', 'started', 'interrupted')", 100)
    failed = _not_done(store, f"status = 'failed' AND session = {shown}", _LISTED + 1)
    for title, steps in (
        ("Running", [step for step in unsettled if step.status == RUNNING]),
        ("Needs a decision", [step for step in unsettled if step.status not in (RUNNING, DONE)]),
        ("Failed", failed),
    ):
        steps.sort(key=lambda step: step.session != shown)
        items = [_step(store, step, shown) for step in steps[:_LISTED]]
        lines += _section(
            title, items + ["and more: see `agentmem resume`"] * bool(steps[_LISTED:])
        )
    lines += _section("Recent errors", _recent_errors(store))
    if outside := size(store, "notes"):
        lines += ["", f"Out of the prompt, but kept in NOTES.md: {counted(outside, 'older note')}."]
    return lines


def _session(store: Store, session: Session) -> list[str]:
    state = "finished" if session.finished else "open"
    lines = [f"Session {_literal(session.name)} is {state}: {counted(session.done, 'step')} done."]
    ledger = Ledger(store, session.name)
    if last := last_done(ledger, session):
        data = f", with {_literal(masked)}" if (masked := ledger.masked_data(last)) else ""
        lines.append(f"Last: {last.number} {_literal(last.name)} at {timestamp(last.ended)}{data}")
    if session.lost:
        lines.append("A repair may have lost some of its steps: see `agentmem doctor`.")
    return lines


def _not_done(store: Store, condition: str, limit: int) -> list[Step]:
    where = f"status <> 'done' AND standing = 'current' AND {condition} LIMIT {limit}"
    return select_steps(store, where, ())


def _step(store: Store, step: Step, shown_session: int) -> str:
    line = f"{step.number} {_literal(step.name)}: {step.status}"
    if step.session != shown_session:
        name = store.value("SELECT name FROM sessions WHERE id = ?", (step.session,))
        line += f" in session {_literal(name)}"
    return line + (f", {_literal(note)}" if (note := step.error or step.why) else "")


def _recent_errors(store: Store) -> list[str]:
    rows = store.all(
        f"SELECT title, count, {KNOWN_FIX} FROM errors ORDER BY last_seen DESC LIMIT 3"
    )
    return [
        f"{_literal(title)} ({counted(count, 'time')})" + (f"; fix: {_literal(fix)}" if fix else "")
        for title, count, fix in rows
    ]


def _section(title: str, items: list[str]) -> list[str]:
    return ["", f"### {title}", *(f"- {item}" for item in items)] if items else []


def _literal(text: str) -> str:
    return code_span(one_line(redact(text), 120))
