"""The commands of long-term memory."""

from __future__ import annotations

from agentmem.cli import output
from agentmem.cli.reading import text_or_stdin
from agentmem.exceptions import BadInput
from agentmem.memory import CONTEXT_BUDGET
from agentmem.project import to_stderr
from agentmem.values.text import counted, one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Annotated, Final

    from agentmem.cli.call import Call
    from agentmem.results import Remembered, RememberedDocument

_CHANGES: Final = ("added", "updated", "removed", "unchanged")


def remember(
    call: Call,
    text: Annotated[str | None, "A fact, decision or preference, or - for stdin."] = None,
    *,
    file: Annotated[str | None, "A Markdown or text document instead.", "PATH"] = None,
    key: Annotated[str | None, "Supersedes the memory with this key.", "KEY"] = None,
    kind: Annotated[str | None, "Such as fact, decision or preference.", "KIND"] = None,
    source: Annotated[str | None, "The conversation or document it is from.", "NAME"] = None,
    tag: Annotated[Sequence[str], "A label to filter by; may be repeated.", "TAG"] = (),
    at: Annotated[str | None, "When it happened, if not now.", "TIME"] = None,
    expires: Annotated[str | None, "Stop recalling it then: 7d, 2030-03-31.", "TIME"] = None,
) -> None:
    """Keep something for later sessions.

    A repeat adds nothing. A document is split by section; giving it again updates what changed.

    Examples:
      agentmem remember "We deploy on Tuesdays" --kind decision --key deploy-day
      agentmem remember "Staging is down for the migration" --expires 3d
      agentmem remember --file resume.md
    """
    if file is not None:
        if text is not None or key is not None:
            raise BadInput("give either a text, which may have a key, or a file")
        with output.ProgressBar("remembering") as progress:
            document = call.memory.remember(
                file="/dev/stdin" if file == "-" else file,
                kind=kind,
                source=source,
                tag=tag,
                at=at,
                expires=expires,
                progress=progress,
            )
        call.confirm(document, _document_outcome(document))
        return
    text = text_or_stdin(text, "the text")
    saved = call.memory.remember(
        text, key=key, kind=kind, source=source, tag=tag, at=at, expires=expires
    )
    for other in saved["similar"]:
        to_stderr(f"similar to memory {other['id']}, which is kept too: {one_line(other['text'])}")
    call.confirm(saved, _memory_outcome(saved))


def recall(
    call: Call,
    query: Annotated[str, "Any text."],
    *,
    limit: Annotated[int, "At most this many.", "N"] = 10,
    kind: Annotated[str | None, "Only this kind; notes are of kind note.", "KIND"] = None,
    tag: Annotated[Sequence[str], "Only with this tag; may be repeated.", "TAG"] = (),
    source: Annotated[str | None, "Only from this source.", "NAME"] = None,
    since: Annotated[str | None, "From this time on: 2025-03-31, yesterday, 7d.", "TIME"] = None,
    until: Annotated[str | None, "Up to and including this time.", "TIME"] = None,
) -> None:
    """Search memories and notes, best match first.

    By keywords, and with the semantic extra by meaning too.

    Examples:
      agentmem recall "which package manager?"
      agentmem recall deploy --kind decision --since 30d --json
    """
    from agentmem.recall.budget import whole_text

    with output.ProgressBar("indexing") as progress:
        found = call.memory.recall(
            query,
            limit=limit,
            kind=kind,
            tag=tag,
            source=source,
            since=since,
            until=until,
            progress=progress,
        )
    if not found and not call.json:
        to_stderr("nothing matches")
    rows = ((hit["id"], f"{hit['score']:.2f}", hit["source"], whole_text(hit)) for hit in found)
    call.answer(found, lambda: output.table(("id", "score", "source", "text"), rows))


def forget(
    call: Call,
    name: Annotated[str, "An id, a key, or the source of a document.", "WHAT"],
) -> None:
    """Remove a memory or a note for good, with its history.

    It leaves the indexes, the archive and the bytes of the database.

    Examples:
      agentmem forget 12
      agentmem forget deploy-day
    """
    gone = call.memory.forget(name)
    call.confirm(
        gone, "\n".join(f"forgot {each['id']}: {one_line(each['text'], 70)}" for each in gone)
    )


def context(
    call: Call,
    task: Annotated[str | None, "Adds the memories that bear on it; - for stdin."] = None,
    *,
    budget: Annotated[int, "The most characters to print.", "CHARS"] = CONTEXT_BUDGET,
) -> None:
    """Print what an agent should read at the start of a task.

    The notes, where to resume, the state, pitfalls with their fixes, and relevant memories.

    Example:
      agentmem context "upgrade the database" --budget 4000
    """
    task = task and text_or_stdin(task, "the task")
    with output.ProgressBar("indexing") as progress:
        fitted = call.memory.context(task, budget=budget, progress=progress)
    call.answer(fitted, lambda: output.write(fitted["text"]))


def _memory_outcome(saved: Remembered) -> str:
    if saved["superseded"]:
        return f"memory {saved['id']} supersedes {saved['superseded']}"
    return f"memory {saved['id']}" + ("" if saved["new"] else " already says so")


def _document_outcome(saved: RememberedDocument) -> str:
    changes = [f"{saved[change]:,} {change}" for change in _CHANGES if saved[change]]
    summary = ", ".join(changes) or "nothing new"
    return f"{saved['source']}, {counted(saved['sections'], 'section')}: {summary}"
