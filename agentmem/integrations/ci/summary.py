"""A job's summary: the tree and the errors, as Markdown."""

from __future__ import annotations

import re

from agentmem.exceptions import Archived
from agentmem.integrations.ci.decisions import how_to_decide
from agentmem.memory import memory_of
from agentmem.redaction import redact
from agentmem.tree.drawing import plain_lines
from agentmem.tree.mermaid import mermaid_lines
from agentmem.tree.outline import outline as outline_of
from agentmem.values.text import code_span, counted, inert, one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from agentmem.project import Project
    from agentmem.results import ErrorResult

_WIDTH = 110
_ERRORS = 20
_DIAGRAM_ROWS = 60
_TREE_BYTES = 400_000  # with the errors, well under the 1 MiB past which GitHub drops a summary


def summary(project: Project, *, diagram: bool = False) -> str:
    """The tree and the session's errors as Markdown. Users' text appears only as code."""
    memory = memory_of(project)
    parts = ["## agentmem", *_tree(project, diagram=diagram)]
    if errors := memory.errors(session=memory.session, limit=_ERRORS + 1):
        parts += ["### Errors", *(part for error in errors[:_ERRORS] for part in _error(error))]
    if errors[_ERRORS:]:
        parts.append(f"These are the {_ERRORS} most recent; `agentmem errors` lists all.")
    if advice := how_to_decide():
        parts.append(_details("Settling a step for the next attempt", _block(advice)))
    return "\n\n".join(parts)


def _tree(project: Project, *, diagram: bool) -> list[str]:
    try:
        outline = outline_of(project)
    except Archived:
        return [
            f"The steps of session {code_span(one_line(redact(project.session)))} are archived."
        ]
    outline.mask()
    parts = [_block(_last(plain_lines(outline, _WIDTH), _TREE_BYTES))]
    if diagram and 0 < len(outline.rows) <= _DIAGRAM_ROWS:
        parts.append(_details("Diagram", _block("\n".join(mermaid_lines(outline)), "mermaid")))
    return parts


def _error(error: ErrorResult) -> list[str]:
    title = code_span(one_line(redact(error["title"])))
    parts = [f"**Error** {title} ({counted(error['count'], 'time')})"]
    if error["fix"]:
        parts += ["Known fix:", _block(_excerpt(error["fix"]))]
    else:
        record = code_span(f'agentmem fix {one_line(error["fingerprint"])} "what worked"')
        parts.append(f"No known fix. To record one: {record}")
    if error["message"] != error["title"]:
        parts.append(_details("Output", _block(_excerpt(error["message"]))))
    return parts


def _excerpt(text: str) -> str:
    text = inert(redact(text))
    return text if len(text) <= 3000 else f"{text[:1500]}\n…\n{text[-1500:]}"


def _last(lines: Iterable[str], size: int) -> str:
    content = "\n".join(lines).encode()
    if len(content) > size:
        content = "…\n".encode() + content[-size:].partition(b"\n")[2]
    return content.decode()


def _block(text: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return f"{fence}{language}\n{inert(text)}\n{fence}"


def _details(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"
