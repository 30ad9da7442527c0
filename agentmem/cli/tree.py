"""The command that draws a session."""

from __future__ import annotations

import sys
from itertools import islice

from agentmem.cli import output
from agentmem.exceptions import BadInput
from agentmem.steps.queries import all_steps
from agentmem.tree import drawing
from agentmem.tree.mermaid import mermaid_lines
from agentmem.tree.outline import outline as outline_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated

    from rich.console import Console

    from agentmem.cli.call import Call
    from agentmem.tree.outline import Outline

_STYLES = {
    "done": "green",
    "running": "bold cyan",
    "unknown": "bold yellow",
    "failed": "bold red",
    "retried": "dim red",
    "abandoned": "dim",
    "fold": "dim",
    "earlier": "dim",
    drawing.FAINT: "dim",
    drawing.STRONG: "bold",
    drawing.BAR: "blue",
    drawing.FIX: "green",
    drawing.MARK: "bold magenta",
}


def tree(
    call: Call,
    *,
    all: Annotated[bool, "Draw every step, with nothing folded."] = False,
    format: Annotated[str, "text or mermaid.", "FORMAT"] = "text",
) -> None:
    """Draw the session's steps: what ran, what went wrong, and where work resumes.

    Examples:
      agentmem tree
      agentmem tree --session release-1.4 --format mermaid
    """
    if format not in ("text", "mermaid"):
        raise BadInput(f"--format is text or mermaid, not {format!r}")
    if call.json:
        output.write_json_list(all_steps(call.project.ledger))
        return
    outline = outline_of(call.project, all=all)
    if format == "mermaid":
        outline.mask()
    elif sys.stdout.isatty():
        paint(outline, output.console())
        return
    for line in mermaid_lines(outline) if format == "mermaid" else drawing.plain_lines(outline):
        output.write_text(line)


def paint(outline: Outline, console: Console) -> None:
    from rich.segment import Segment, Segments
    from rich.style import Style

    styles = {role: Style.parse(style) for role, style in _STYLES.items()}
    lines = drawing.lines(outline, console.width)
    while page := list(islice(lines, 1000)):
        pieces = (piece for line in page for piece in (*line, ("\n", drawing.PLAIN)))
        # Uncropped, so that a long command in the closing lines can be copied whole.
        console.print(
            Segments(Segment(text, styles.get(role)) for text, role in pieces), crop=False
        )
