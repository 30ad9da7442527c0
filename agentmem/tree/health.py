"""How each session is going, and which ones need someone to look at them."""

from __future__ import annotations

import time
from collections import Counter, defaultdict

from agentmem.layers.progress import running_jobs, stopped_jobs
from agentmem.steps.model import FAILED, RUNNING, UNKNOWN, WAITING
from agentmem.steps.table import ALL, Table
from agentmem.values.checks import row_limit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from agentmem.results import SessionHealth
    from agentmem.steps.model import Session
    from agentmem.store.base import Store

UNSETTLED = "unknown"  # stands for both of the statuses in UNKNOWN
STOPPED = "stopped"

_OPEN = (RUNNING, WAITING, *UNKNOWN)
_POINTED_TO = 5


def sessions(store: Store, limit: int | None, *, problems: bool) -> list[SessionHealth]:
    """The most recently used first."""
    table, limit = Table(store), row_limit(limit)
    listed = table.recent_sessions(ALL if problems else limit)
    counts, running = count_states(table, (FAILED, *_OPEN)), running_jobs(store, listed)
    found = (_health(each, counts[each.id], each.id in running) for each in listed)
    return [each for each in found if each["problem"] or not problems][:limit]


def other_sessions(store: Store, own: str) -> list[SessionHealth]:
    """The newest sessions with a step that needs a decision, or with a job that has stopped."""
    table = Table(store)
    counts = count_states(table, _OPEN)
    found = {each.id: each for each in stopped_jobs(store) if each.name != own}
    undecided = (id for id, states in counts.items() if states[UNSETTLED] or states[WAITING])
    wanted = len(found) + _POINTED_TO
    for id in sorted(undecided, reverse=True):
        session = table.session_by_id(id)
        if session and session.name != own and not (session.finished or session.archived):
            found[id] = session
        if len(found) == wanted:
            break
    newest = sorted(found.values(), key=lambda each: -each.updated)[:_POINTED_TO]
    running = running_jobs(store, newest)
    for each in newest:
        counts[each.id][FAILED] = table.count_with_status([FAILED], session=each.id)
    return [_health(each, counts[each.id], each.id in running) for each in newest]


def count_states(
    table: Table, statuses: Sequence[str], session: int | None = None
) -> defaultdict[int, Counter[str]]:
    """For each session's id, how many names are failed, unknown, running or waiting."""
    counts: defaultdict[int, Counter[str]] = defaultdict(Counter)
    leased = table.with_status(_OPEN, session=session, leased=True)
    rows = [*table.count_by_status(statuses, session), *((s.session, s.status, 1) for s in leased)]
    for id, status, count in rows:
        counts[id][UNSETTLED if status in UNKNOWN else status] += count
    return counts


def described(session: SessionHealth) -> str:
    """What is the matter with it, in a few words."""
    counts = {
        UNSETTLED: session["unknown"],
        FAILED: session["failed"],
        WAITING: session["waiting"],
        RUNNING: session["running"],
    }
    if words := ", ".join(f"{count:,} {state}" for state, count in counts.items() if count):
        return words
    if session["health"] != STOPPED:
        return ""
    return "killed" if session["exit_code"] is None else f"exit {session['exit_code']}"


def _health(session: Session, counts: Counter[str], job_runs: bool) -> SessionHealth:
    is_running = job_runs or counts[RUNNING] > 0
    if session.finished or session.archived:
        health = "given up" if session.job and session.exit_code else "ok"
    elif counts[UNSETTLED]:
        health = UNSETTLED
    elif counts[FAILED]:
        health = FAILED
    elif counts[WAITING]:
        health = WAITING
    elif is_running:
        health = RUNNING
    else:
        health = STOPPED if session.job and session.exit_code != 0 else "ok"
    end = time.time() if is_running else session.updated
    return {
        **session.result(),
        "health": health,
        "problem": health in (UNSETTLED, FAILED, STOPPED),
        "duration": round(max(end - session.created, 0), 3),
        "failed": counts[FAILED],
        "unknown": counts[UNSETTLED],
        "running": counts[RUNNING],
        "waiting": counts[WAITING],
        "exit_code": session.exit_code,
    }
