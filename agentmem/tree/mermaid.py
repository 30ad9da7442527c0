"""The tree as a Mermaid flowchart."""

from __future__ import annotations

from collections import deque
from itertools import accumulate, islice

from agentmem.steps.model import ABANDONED, DONE, FAILED, RUNNING, WAITING
from agentmem.tree import wording
from agentmem.tree.layout import EARLIER, FAN, FOLD, RETRIED, UNSETTLED
from agentmem.values.text import one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from agentmem.tree.layout import Row
    from agentmem.tree.outline import Outline

# Mermaid refuses a diagram of over 500 edges or 50,000 characters.
MAX_ROWS = 499
_MAX_CHARACTERS = 48_000

# Only outlines are coloured, which suits light and dark pages alike.
_STYLES = {
    DONE: "stroke:#2da44e",
    RUNNING: "stroke:#218bff,stroke-width:3px",
    WAITING: "stroke:#a475f9,stroke-width:3px",
    wording.STALE: "stroke:#d4a72c",
    UNSETTLED: "stroke:#d4a72c,stroke-width:3px",
    FAILED: "stroke:#fa4549,stroke-width:3px",
    RETRIED: "stroke:#fa4549,stroke-dasharray:4",
    **dict.fromkeys((ABANDONED, FAN, FOLD, EARLIER), "stroke:#8c959f,stroke-dasharray:4"),
}


def mermaid_lines(outline: Outline) -> Iterator[str]:
    """If the rows are more than Mermaid draws, the first ones give way to a single node."""
    rows = deque((row for page in outline.pages() for row in page), MAX_ROWS + 1)
    labels = ["<br>".join(map(_escaped, _label(row, outline))) for row in rows]
    sizes = accumulate(len(label.encode("utf-16")) // 2 + 60 for label in reversed(labels))
    fitting = min(sum(1 for size in sizes if size <= _MAX_CHARACTERS), MAX_ROWS)
    yield "flowchart TD"
    yield f'  session(["{_escaped(outline.session)}"])'
    top = "session"
    if left_out := len(rows) - fitting:
        top = "earlier"
        yield f'  session -.-> earlier["⋮ more steps than Mermaid can draw"]:::{EARLIER}'
    latest: dict[int, str] = {}  # the last node at each depth
    drawn = set()
    previous_depth = 0
    for at, row in islice(enumerate(rows), left_out, None):
        node = f"s{row.number}" if row.is_step else f"group{at}"
        yield f'  {node}["{labels[at]}"]:::{wording.look(row)}'
        is_first_at_depth = row.forks or row.depth > previous_depth
        source = latest.get(row.depth - 1 if is_first_at_depth else row.depth, top)
        if source.startswith("group") and f"s{row.parent}" in drawn and not row.forks:
            source = f"s{row.parent}"  # the item of a fan-out from which the work went on
        yield f"  {source} {'-.->' if row.state in (RETRIED, ABANDONED) else '-->'} {node}"
        latest[row.depth], previous_depth = node, row.depth
        drawn.add(node)
    looks = {*map(wording.look, rows), EARLIER if left_out else ""}
    yield from (f"  classDef {look} {style}" for look, style in _STYLES.items() if look in looks)


def _label(row: Row, outline: Outline) -> list[str]:
    number = f"{row.number} " if row.is_step else ""
    facts = [*(text for text, _ in wording.verdict(row)), wording.duration(row.duration)]
    lines = [
        f"{wording.sign(row)} {number}{wording.title(row)}",
        ", ".join(filter(None, facts)),
        row.why,
        row.error or row.stale,
        *row.advice,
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
