"""The command that draws a session."""

from __future__ import annotations

import os
import sys
import time
from itertools import islice

from agentmem.cli import output
from agentmem.exceptions import BadInput
from agentmem.steps.queries import all_steps
from agentmem.tree import drawing
from agentmem.tree.outline import Outline

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Annotated

    from rich.console import Console
    from rich.segment import Segments

    from agentmem.cli.call import Call
    from agentmem.project import Project
    from agentmem.tree.drawing import Line

_PAUSE = 0.5
_STYLES = {
    "done": "green",
    "running": "bold cyan",
    "waiting": "bold magenta",
    "unknown": "bold yellow",
    "stale": "yellow",
    "slow": "yellow",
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
    watch: Annotated[bool, "Keep the drawing up to date, until Ctrl-C."] = False,
    format: Annotated[str, "text or mermaid.", "FORMAT"] = "text",
) -> int:
    """Draw the session's steps: what ran, what went wrong, and where work resumes.

    A job's name in place of a session's stands for its newest run.

    Examples:
      agentmem tree
      agentmem tree --session nightly --watch
      agentmem tree --session release-1.4 --format mermaid
    """
    if format not in ("text", "mermaid"):
        raise BadInput(f"--format is text or mermaid, not {format!r}")
    if watch and (all or call.json or format != "text"):
        raise BadInput("--watch draws the folded tree as text, so it takes no other form")
    try:
        if watch:
            _watch(call)
        elif call.json:
            output.write_json_list(all_steps(_meant(call.project).ledger))
        else:
            _draw(call, all=all, format=format)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader has seen enough, as with `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return 0


def paint(outline: Outline, console: Console) -> None:
    lines = drawing.lines(outline, console.width)
    while page := list(islice(lines, 1000)):
        # Uncropped, so that a long command in the closing lines can be copied whole.
        console.print(_coloured(page), crop=False)


def _meant(project: Project, *, or_last_used: bool = False) -> Project:
    """The session to draw. If the one that is asked for has no record, another may be meant."""
    table = project.ledger.table
    if table.session(project.session):
        return project
    if project.ledger.named:
        others = table.runs_of_job(project.session, 1)
    else:
        others = table.recent_sessions(1) if or_last_used else []
    return project.in_session(others[0].name) if others and not others[0].archived else project


def _draw(call: Call, *, all: bool, format: str) -> None:
    project = _meant(call.project)
    if format == "mermaid":
        from agentmem.tree.mermaid import MAX_ROWS, mermaid_lines

        if all and project.ledger.session().last_number > MAX_ROWS:
            project.notify(f"Mermaid draws at most {MAX_ROWS} steps, so the tree is folded")
            all = False
        outline = Outline(project, all=all)
        outline.mask()
        output.write_text("\n".join(mermaid_lines(outline)))
        return
    outline = Outline(project, all=all, word=call.as_command)
    if sys.stdout.isatty():
        paint(outline, output.console())
        return
    for line in drawing.plain_lines(outline):
        output.write_text(line)


def _watch(call: Call) -> None:
    if not sys.stdout.isatty() or os.environ.get("TERM") == "dumb":
        shown = None  # A log gets a drawing for each change, and none for the passing of time.
        for outline in _outlines(call):
            if shown != (
                shown := (outline.session, outline.standing, outline.last_number, outline.totals)
            ):
                output.write_text("\n".join([*drawing.plain_lines(outline), ""]))
                sys.stdout.flush()
        return
    from rich.live import Live

    console = output.console()
    with Live(console=console, auto_refresh=False) as live:
        for outline in _outlines(call):
            lines, room = list(drawing.lines(outline, console.width)), max(console.height - 1, 4)
            if len(lines) > room:  # The latest work and the totals are at the bottom.
                lines[1 : 2 - room] = [[(f"⋮ {len(lines) - room + 1} more lines", drawing.FAINT)]]
            live.update(_coloured(lines), refresh=True)


def _outlines(call: Call) -> Iterator[Outline]:
    while True:
        began = time.monotonic()
        yield Outline(_meant(call.project, or_last_used=True), word=call.as_command)
        # Counting a huge fan-out must not take the machine from the work that is being watched.
        time.sleep(max(_PAUSE, 4 * (time.monotonic() - began)))


def _coloured(lines: Iterable[Line]) -> Segments:
    from rich.segment import Segment, Segments
    from rich.style import Style

    styles = {role: Style.parse(style) for role, style in _STYLES.items()}
    pieces = (piece for line in lines for piece in (*line, ("\n", drawing.PLAIN)))
    return Segments(Segment(text, styles.get(role)) for text, role in pieces)
