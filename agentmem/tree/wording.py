"""The words and signs for a row of the tree, the same in every kind of drawing."""

from __future__ import annotations

from agentmem.steps.model import ABANDONED, DONE, FAILED, RUNNING, WAITING
from agentmem.tree.layout import EARLIER, FAN, FOLD, RETRIED, UNSETTLED
from agentmem.values.checks import MAX_NAME
from agentmem.values.text import inert, one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections import Counter

    from agentmem.tree.layout import Row

STALE, SLOW = "stale", "slow"  # Like a state, each has a colour.

_SIGNS = {
    DONE: "✓",
    STALE: "↻",
    RUNNING: "●",
    WAITING: "◷",
    UNSETTLED: "?",
    FAILED: "✗",
    RETRIED: "✗",
    ABANDONED: "○",
    FAN: "◇",
    FOLD: "⋮",
    EARLIER: "⋮",
}


def look(row: Row) -> str:
    """The state that gives a row its sign and its colour."""
    return STALE if row.stale and row.is_step else row.state


def sign(row: Row) -> str:
    return _SIGNS[look(row)]


def literal(text: str, limit: int = MAX_NAME) -> str:
    """A user's text on one line, with nothing that a terminal or a CI runner would obey."""
    return inert(one_line(text, limit))


def title(row: Row) -> str:
    if row.state == FAN:
        return literal(row.name.partition("/")[0] + "/")
    if row.state == EARLIER:
        return f"steps up to {row.number}"
    if row.tally is not None:
        return f"{row.tally.total():,} more"
    return literal(row.name)


def verdict(row: Row) -> list[tuple[str, str]]:
    """What became of the row, as phrases with the state that colours each."""
    if row.tally is not None:
        phrases = counts(row.tally)
        if row.state == FOLD and len(phrases) == 1:
            state = phrases[0][1]
            return [
                (f"{state} like step {row.like}" if row.like and row.fingerprint else state, state)
            ]
        return [*phrases, ("some stale", STALE)] if row.stale else phrases
    text = row.status
    if row.state == RUNNING and row.host:
        text += f" on {literal(row.host)}"
    elif row.status == FAILED and row.exit_code:
        text += f" (exit {row.exit_code})"
    if row.state in (RETRIED, ABANDONED):
        text = f"{text}, {row.state}" if text else row.state
    phrases = [(text, row.state)] if text else []
    if row.attempts > 1:
        phrases.append((f"attempt {row.attempts}", RETRIED))
    if row.stale:
        phrases.append((STALE, STALE))
    if row.usual:
        phrases.append((f"slow: {duration(row.usual)} in the last good run", SLOW))
    return phrases


def counts(tally: Counter[str]) -> list[tuple[str, str]]:
    states = (DONE, RUNNING, WAITING, UNSETTLED, FAILED, RETRIED, ABANDONED)
    return [(f"{tally[state]:,} {state}", state) for state in states if tally[state]]


def duration(seconds: float | None) -> str:
    if not seconds:  # a checkpoint takes no time of its own
        return ""
    if seconds < 0.9995:
        return f"{max(seconds * 1000, 1):.0f}ms"
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes}m{rest:02}s"
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h{minutes:02}m" if hours < 48 else f"{hours // 24}d{hours % 24:02}h"
