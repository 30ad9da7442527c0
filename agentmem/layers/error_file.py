"""Writes ERROR_LOG.md.

Every line of an entry or a fix carries a piece of its hash. So no text can pass for our own
markup, and git's union merge, which shares equal lines between two sides, cannot mix two entries.
"""

from __future__ import annotations

from agentmem.layers.layer import by_place, short_hash, stamp_line
from agentmem.values.text import code_span
from agentmem.values.times import timestamp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.layers.layer import Remark

TITLE = "# Error log"
GUIDE = "To record a fix, write `Fix: what worked` right under its heading, or use `agentmem fix`."


class Shown:
    """An error as its entry shows it. Two machines may first have seen it at different times."""

    def __init__(self, title: str, excerpt: str, first_seen: float | None) -> None:
        self.title, self.excerpt, self.first_seen = title, excerpt, first_seen

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Shown) and (self.title, self.excerpt) == (
            other.title,
            other.excerpt,
        )


def fix_id(fingerprint: str, text: str) -> str:
    return f"{fingerprint} {text}"


def entry(fingerprint: str, title: str, excerpt: str, first_seen: float) -> str:
    heading = f"\n## {fingerprint} {code_span(title)} ({timestamp(first_seen)})\n"
    return heading if excerpt == title else heading + _quoted(fingerprint[-4:], excerpt)


def fix(fingerprint: str, text: str) -> str:
    if "\n" in text:
        mark = short_hash(fix_id(fingerprint, text), 4)
        return f"\nFix for {fingerprint} ({mark}):\n{_quoted(mark, text)}"
    return f"\nFix for {fingerprint}: {code_span(text)}\n"


def closing(revision: str) -> str:
    return f"\n{stamp_line(revision)}\n"


def render(
    revision: str,
    errors: list[tuple[str, str, str, float]],
    fixes: dict[str, list[str]],
    remarks: list[Remark],
) -> str:
    texts = by_place(remarks, {error[0] for error in errors})
    parts = [f"{TITLE}\n\n{GUIDE}\n", *(f"\n{text}\n" for text in texts.get("", []))]
    for fingerprint, title, excerpt, first_seen in errors:
        parts.append(entry(fingerprint, title, excerpt, first_seen))
        parts += [fix(fingerprint, text) for text in fixes.pop(fingerprint, [])]
        parts += [f"\n{text}\n" for text in texts.get(fingerprint, [])]
    parts += [fix(fingerprint, text) for fingerprint, left in fixes.items() for text in left]
    return "".join(parts) + closing(revision)


def _quoted(mark: str, text: str) -> str:
    lines = (f"    {mark}| {line}".rstrip() for line in text.split("\n"))
    return "\n" + "\n".join(lines) + "\n"
