"""A memory's text and labels: checked, and rid of secrets, on the way in."""

from __future__ import annotations

import os
import time

from agentmem.exceptions import BadInput
from agentmem.recall.dates import period
from agentmem.recall.rows import digest
from agentmem.redaction import redact
from agentmem.values.checks import check_name
from agentmem.values.text import prose

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from agentmem.recall.dates import When
    from agentmem.values import Record

DEFAULT_KIND = "fact"
MAX_TEXT = 20_000
MAX_TAGS = 50


def check_text(text: str) -> str:
    if not isinstance(text, str):
        raise BadInput(f"a memory must be text, not {type(text).__name__}")
    if len(text) > MAX_TEXT:
        raise BadInput(
            f"the text is longer than a memory's limit of {MAX_TEXT:,} characters",
            "agentmem remember --file splits a document into sections",
        )
    if not (text := prose(text)):
        raise BadInput("the text is empty")
    return text


def label(name: str, what: str) -> str:
    name = check_name(name, what)
    masked = redact(name)
    # Names that differ only in what was masked must stay apart, or one would supersede the other.
    return name if masked == name else f"{masked}~{digest(name)[:6]}"


def tag_list(tags: str | Iterable[str] | None) -> list[str]:
    given: list[Any] = (
        list(tags) if isinstance(tags, list | tuple | set) else [tags] if tags else []
    )
    if len(given) > MAX_TAGS:
        raise BadInput(f"a memory takes at most {MAX_TAGS} tags")
    return sorted({label(tag, "tag") for tag in given})


def given_labels(
    kind: str | None, source: str | None, tags: str | Iterable[str] | None, at: When | None
) -> Record:
    """Those of the labels that were given, as they are stored."""
    labels = {
        "kind": None if kind is None else label(kind, "kind").lower(),
        "source": None if source is None else label(source, "source"),
        "tags": tag_list(tags) or None,
        "at": None if at is None else period(at, "--at")[0],
    }
    return {name: value for name, value in labels.items() if value is not None}


def new_row(text: str, labels: Record) -> Record:
    now = time.time()
    return {
        "uid": f"{int(now):x}{os.urandom(8).hex()}",  # time first, so its index grows at one end
        "key": None,
        "kind": DEFAULT_KIND,
        "source": None,
        "tags": [],
        "at": now,
        "created": now,
        "superseded": None,
        "section": 0,
        "text": text,
        **labels,
    }
