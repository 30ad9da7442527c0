"""The tree as a Mermaid flowchart."""

from __future__ import annotations

from agentmem.tree import wording
from agentmem.tree.wording import (
    ABANDONED,
    DONE,
    EARLIER,
    FAILED,
    FAN,
    FOLD,
    RETRIED,
    RUNNING,
    UNSETTLED,
)
from agentmem.values.text import one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from agentmem.tree.layout import Row
    from agentmem.tree.outline import Outline

# Only outlines are coloured, which suits light and dark pages alike.
_STYLES = {
    DONE: "stroke:#2da44e",
    RUNNING: "stroke:#218bff,stroke-width:3px",
    UNSETTLED: "stroke:#d4a72c,stroke-width:3px",
    FAILED: "stroke:#fa4549,stroke-width:3px",
    RETRIED: "stroke:#fa4549,stroke-dasharray:4",
    **dict.fromkeys((ABANDONED, FAN, FOLD, EARLIER), "stroke:#8c959f,stroke-dasharray:4"),
}


def mermaid_lines(outline: Outline) -> Iterator[str]:
    yield "flowchart TD"
    yield f'  session(["{_escaped(outline.session)}"])'
    latest = {-1: "session", 0: "session"}  # the last node at each depth
    drawn = set()
    previous_depth = 0
    for at, row in enumerate(outline.rows):
        node = f"s{row.number}" if row.is_step else f"group{at}"
        yield f'  {node}["{"<br>".join(map(_escaped, _label(row, outline)))}"]:::{row.state}'
        source = latest[row.depth - (row.forks or row.depth > previous_depth)]
        if source.startswith("group") and f"s{row.parent}" in drawn and not row.forks:
            source = f"s{row.parent}"  # the item of a fan-out from which the work went on
        yield f"  {source} {'-.->' if row.state in (RETRIED, ABANDONED) else '-->'} {node}"
        latest[row.depth], previous_depth = node, row.depth
        drawn.add(node)
    states = {row.state for row in outline.rows}
    yield from (f"  classDef {state} {_STYLES[state]}" for state in _STYLES if state in states)


def _label(row: Row, outline: Outline) -> list[str]:
    number = f"{row.number} " if row.is_step else ""
    facts = [*(text for text, _ in wording.verdict(row)), wording.duration(row.duration)]
    lines = [
        f"{wording.SIGNS[row.state]} {number}{wording.title(row)}",
        ", ".join(filter(None, facts)),
        row.why,
        row.error,
        row.fix and f"fix: {row.fix}",
    ]
    if outline.resumes and row.is_step and row.number == outline.resumes.number:
        lines.append("▶ resumes after this" if row.state == DONE else "▶ resumes here")
    return [line for line in lines if line]


def _escaped(text: str) -> str:
    """Mermaid reads Markdown, HTML, maths and icons even in quotes, but not in entity codes."""
    return "".join(
        char if char.isalnum() or char in " ,/()-" or not char.isascii() else f"#{ord(char)};"
        for char in one_line(text, 100)
    )
