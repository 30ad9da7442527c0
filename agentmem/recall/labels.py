"""A memory's text and labels: checked, and rid of secrets, on the way in."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable
from itertools import islice

from agentmem.exceptions import BadInput
from agentmem.recall.rows import Row, digest
from agentmem.redaction import redact
from agentmem.values.checks import check_name
from agentmem.values.text import typed_prose

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.recall.dates import When
    from agentmem.values import Notify

DEFAULT_KIND = "fact"
MAX_TEXT = 20_000
MAX_TAGS = 50


class Labels:
    """What was given with a text, as it is stored. None stands for not given."""

    def __init__(
        self,
        *,
        key: str | None = None,
        kind: str | None = None,
        source: str | None = None,
        tag: str | Iterable[str] | None = None,
        at: When | None = None,
        expires: When | None = None,
    ) -> None:
        self.key = None if key is None else label(key, "key")
        self.kind = None if kind is None else label(kind, "kind").lower()
        self.source = None if source is None else label(source, "source")
        self.tags = _tag_list(tag)
        self.at: float | None = None
        self.expires: float | None = None
        if at is not None or expires is not None:
            from agentmem.recall.dates import expiry, period

            self.at = None if at is None else period(at, "--at")[0]
            self.expires = None if expires is None else expiry(expires)

    def tell_masked(self, notify: Notify) -> None:
        labels = [("key", self.key), ("kind", self.kind), ("source", self.source)]
        for what, name in labels + [("tag", tag) for tag in self.tags]:
            if name and name[-7:-6] == "~" and "[redacted]" in name:
                notify(f"the {what} looked like a secret, and is stored as {name}")

    def new_row(self, text: str, section: str | None = None) -> Row:
        """A memory with these labels, or the section of a document that has this key."""
        now = time.time()
        row = Row(())
        row.id = 0
        row.uid = f"{int(now):x}{os.urandom(8).hex()}"  # time first, so its index grows at one end
        row.text, row.key, row.section = text, section or self.key, 1 if section else 0
        row.kind, row.source, row.tags = self.kind or DEFAULT_KIND, self.source, self.tags
        row.at = now if self.at is None else self.at
        row.created, row.superseded, row.expires = now, None, self.expires
        return row


def check_text(text: str, notify: Notify) -> str:
    if len(text) > MAX_TEXT:
        raise BadInput(
            f"the text is longer than a memory's limit of {MAX_TEXT:,} characters",
            "agentmem remember --file splits a document into sections",
        )
    if not (text := typed_prose(text, "the memory", notify)):
        raise BadInput("the text is empty")
    return text


def label(name: str, what: str) -> str:
    name = check_name(name, what)
    masked = redact(name)
    # Names that differ only in what was masked must stay apart, or one would supersede the other.
    return name if masked == name else f"{masked}~{digest(name)[:6]}"


def _tag_list(tags: str | Iterable[str] | None) -> list[str]:
    if tags is None or tags == "":
        return []
    if isinstance(tags, str | bytes) or not isinstance(tags, Iterable):
        return [label(tags, "tag")]
    if len(given := list(islice(tags, MAX_TAGS + 1))) > MAX_TAGS:
        raise BadInput(f"a memory takes at most {MAX_TAGS} tags")
    return sorted({label(tag, "tag") for tag in given})
