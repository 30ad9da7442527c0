"""Writes ERROR_LOG.md.

Every line of an entry or a fix carries a piece of its hash, in a comment where it is a program's
output. So no text can pass for our own markup, and git's union merge, which shares equal lines
between two sides, cannot mix two entries.
"""

from __future__ import annotations

from agentmem.errors.personal import mask_personal
from agentmem.errors.table import HANDWRITTEN, LOGGED
from agentmem.layers.layer import short_hash, stamp_line, tidy
from agentmem.values.text import code_span
from agentmem.values.times import timestamp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.errors.table import Error

TITLE = "# Error log"
GUIDE = "To record a fix, write `Fix: what worked` right under its heading, or use `agentmem fix`."
_MARKUP = frozenset("<[*\\~&$")


class Shown:
    """An error as its entry shows it. Two machines may first have seen it at different times."""

    def __init__(
        self, title: str, output: str, first_seen: float | None, *, is_handwritten: bool = False
    ) -> None:
        self.title, self.output, self.first_seen = title, output, first_seen
        self.is_handwritten = is_handwritten

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Shown):
            return False
        if self.is_handwritten or other.is_handwritten:
            return True  # Its id says all that we take from it.
        # An earlier release wrote entries without these masks.
        return all(
            ours == theirs or mask_personal(ours) == mask_personal(theirs)
            for ours, theirs in ((self.title, other.title), (self.output, other.output))
        )


def shown(error: Error) -> Shown:
    output = error.excerpt if error.listing == LOGGED else error.cause
    return Shown(
        mask_personal(tidy(error.title)),
        mask_personal(tidy(output)),
        error.first_seen,
        is_handwritten=error.listing == HANDWRITTEN,
    )


def fix_id(fingerprint: str, text: str) -> str:
    return f"{fingerprint} {text}"


def entry(error: Error) -> str:
    fingerprint, view = error.fingerprint, shown(error)
    heading = f"\n## {code_span(view.title)} ({fingerprint}, {timestamp(view.first_seen)})\n"
    if view.output == view.title:
        return heading
    block = _preformatted(fingerprint[-4:], view.output)
    return (
        f"{heading}\n<details><summary>Output of {fingerprint}</summary><pre>\n{block}</details>\n"
    )


def fix(fingerprint: str, text: str) -> str:
    text = mask_personal(text)
    if "\n" in text:
        mark = short_hash(fix_id(fingerprint, text), 4)
        opening = f"<div><strong>Fix for {fingerprint}:</strong><!--{mark}--><pre>"
        return f"\n{opening}\n{_preformatted(mark, text)}</div>\n"
    return f"\n**Fix for {fingerprint}:** {text if _is_plain(text) else code_span(text)}\n"


def closing(revision: str) -> str:
    return f"\n{stamp_line(revision)}\n"


def _is_plain(text: str) -> bool:
    """Whether Markdown would show all of the text, apart from the ticks of its own code spans."""
    parts = text.split("`")
    if text.startswith("`") or "``" in text or len(parts) % 2 == 0:
        return False
    words = " ".join(parts[::2]).split()
    return all(
        _MARKUP.isdisjoint(word) and not word.lstrip("(\"'").startswith("_") for word in words
    )


def _preformatted(mark: str, text: str) -> str:
    escaped = text.replace("&", "&amp;").replace("<", "&lt;")
    return "\n".join(f"<!--{mark}-->{line}" for line in escaped.split("\n")) + "</pre>"
