"""What a CI job needs at its start, a session and a cache key, and at its end, a summary."""

from __future__ import annotations

import json
import os
import re
from hashlib import sha256

from agentmem.exceptions import BadInput
from agentmem.memory import memory_of
from agentmem.redaction import redact
from agentmem.tree.drawing import plain_lines
from agentmem.tree.mermaid import mermaid_lines
from agentmem.tree.outline import outline as outline_of
from agentmem.values.json import parse_json
from agentmem.values.text import code_span, counted, inert, one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from agentmem.memory import Memory
    from agentmem.project import Project
    from agentmem.results.errors import ErrorResult
    from agentmem.values import Json

_WIDTH = 110
_ERRORS = 20
_DIAGRAM_ROWS = 60
_TREE_BYTES = 400_000  # with the errors, well under the 1 MiB past which GitHub drops a summary


def job_variables(memory: Memory, matrix: str, label: str, *, cache: bool) -> dict[str, str]:
    """The environment for the rest of a GitHub Actions job."""
    session = leg_session(memory.session, parse_json(matrix or "null", "--matrix"), label)
    variables = {"AGENTMEM_SESSION": session, "AGENTMEM_DIR": memory.dir}
    if not memory.dir.isprintable():
        raise BadInput(f"the folder {memory.dir!r} has a control character in its name")
    if not cache or os.environ.get("AGENTMEM_URL"):
        return variables
    if os.path.exists(f"{memory.dir}/memory.db"):
        raise BadInput(
            f"{memory.dir} already holds a database, which the cache would overwrite",
            "restore before the job's first agentmem command; on a lasting disk, set cache: false",
        )
    job = [os.environ.get(name, "") for name in ("GITHUB_RUN_ID", "GITHUB_JOB")]
    # A cache is found only under the same spelling of its path, and workspaces differ by runner.
    workspace = os.path.realpath(os.environ.get("GITHUB_WORKSPACE", "."))
    return variables | {
        "AGENTMEM_CACHE_KEY": f"agentmem-{job[0]}-{_digest([*job, session])}-",
        "AGENTMEM_CACHE_DIR": os.path.realpath(memory.dir).removeprefix(f"{workspace}/"),
    }


def leg_session(session: str, matrix: Json, label: str) -> str:
    """A session for each matrix leg. Its words are for people; its hash tells the legs apart."""
    if not matrix and not label:
        return session
    values = list(matrix.values()) if isinstance(matrix, dict) else [matrix] * bool(matrix)
    spelt = " ".join(str(value) for value in [label, *values] if not isinstance(value, dict | list))
    words = "-".join(re.findall(r"[\w.]+", redact(spelt)))[:60].rstrip("-")
    return "-".join(filter(None, (session, words, _digest([matrix, label])[:8])))


def _digest(value: Json) -> str:
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def summary(project: Project, *, diagram: bool = False) -> str:
    """The tree and the session's errors as Markdown. Users' text appears only as code."""
    memory, outline = memory_of(project), outline_of(project)
    outline.mask()
    parts = ["## agentmem", _block(_last(plain_lines(outline, _WIDTH), _TREE_BYTES))]
    if diagram and 0 < len(outline.rows) <= _DIAGRAM_ROWS:
        parts.append(_details("Diagram", _block("\n".join(mermaid_lines(outline)), "mermaid")))
    if errors := memory.errors(session=memory.session, limit=_ERRORS + 1):
        parts += ["### Errors", *(part for error in errors[:_ERRORS] for part in _error(error))]
    if errors[_ERRORS:]:
        parts.append(f"These are the {_ERRORS} most recent; `agentmem errors` lists all.")
    return "\n\n".join(parts)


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
