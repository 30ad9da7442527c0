"""The block of STATE.md that says where the work stands. Its cost does not grow with the store."""

from __future__ import annotations

from agentmem.layers.layer import size
from agentmem.redaction import redact
from agentmem.steps.ledger import Ledger
from agentmem.steps.model import DONE, FAILED, RUNNING, UNKNOWN
from agentmem.steps.queries import last_done
from agentmem.steps.table import Table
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
    table = Table(store)
    session = table.session(session_name) or table.last_used_session()
    lines = ["## Progress"]
    lines += _session(store, session) if session else ["No steps yet."]
    shown = session.id if session else 0
    unsettled = table.with_status([RUNNING, *UNKNOWN], limit=100)
    failed = table.with_status([FAILED], session=shown, limit=_LISTED + 1)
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


def _step(store: Store, step: Step, shown_session: int) -> str:
    line = f"{step.number} {_literal(step.name)}: {step.status}"
    if step.session != shown_session:
        other = Table(store).session_by_id(step.session)
        line += f" in session {_literal(other.name)}" if other else ""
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
