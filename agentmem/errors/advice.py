"""Words what is known about an error, for every front end."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.results import Advice


def advice_lines(advice: Advice) -> list[str]:
    """The fix, or else a similar error's fix, and the hint. A fix may hold line breaks."""
    lines = []
    if advice["fix"]:
        lines.append(f"known fix: {advice['fix']}")
    elif similar := advice["similar"]:
        lines.append(f"similar to error {similar['fingerprint']}: {similar['title']}")
        lines.append(f"fix for that similar error: {similar['fix']}")
    if advice["hint"]:
        lines.append(advice["hint"])
    return lines
