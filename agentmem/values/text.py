"""Users' text: decoded on the way in, and made harmless on the way out."""

from __future__ import annotations

import json
import re

from agentmem.redaction import MASK, redact

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.values import Notify


def decode(raw: bytes, errors: str = "strict") -> str:
    """Text saved as UTF-8, -16 or -32, with or without a BOM, and with any line ending."""
    return raw.decode(encoding_of(raw), errors).replace("\r\n", "\n")


def encoding_of(start: bytes) -> str:
    return json.detect_encoding(start) if b"\0" in start else "utf-8-sig"


def encode(text: str) -> bytes:
    """UTF-8, in which bytes that came in as something else go out as they came."""
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:  # half a surrogate pair, from JSON
        return text.encode(errors="backslashreplace")


def prose(text: str) -> str:
    """Free text as it is stored: without secrets, and without what a database would refuse."""
    return redact(_storable(text)).strip()


def typed_prose(text: str, what: str, notify: Notify) -> str:
    """`prose` for what a person typed, who is told if a mask changed it. `what` is "the note"."""
    plain = _storable(text).strip()
    masked = redact(plain).strip()
    if masked != plain:
        typed = set(plain.split("\n"))
        line = next((line for line in masked.split("\n") if line not in typed), masked)
        start = max(0, line.find(MASK) - 60)
        shown = one_line(f"…{line[start:]}" if start else line, 120)
        notify(f"masked what looks like a secret in {what}: {shown}")
    return masked


def _storable(text: str) -> str:
    text = text.encode(errors="replace").decode().replace("\0", "").replace("\r\n", "\n")
    return without_colours(text)


def without_colours(text: str) -> str:
    """A colour code would stick to the next word, and hide it from search and from redaction."""
    return re.sub(r"\x1b\[[\d;]*m", "", text) if "\x1b" in text else text


def printable(text: str) -> str:
    """`text` with what a terminal would obey spelt out. Newlines and tabs stay."""
    if text.isprintable():
        return text
    controls = {char for char in set(text) if char not in "\n\t" and is_control(char)}
    return text.translate({ord(char): ascii(char)[1:-1] for char in controls}) if controls else text


def inert(text: str) -> str:
    """`text` with nothing left in it that a terminal or a CI runner would obey."""
    text = printable(text).replace("##[", "#\\#[")
    if "::" not in text:
        return text
    return re.sub(r"(?m)^(?=[^\S\n]*::)", r"\\", text)


def one_line(text: str, width: int = 200) -> str:
    line = printable(" ".join(text.split()))
    return line if len(line) <= width else line[: width - 1] + "…"


def code_span(text: str) -> str:
    """One line of text as Markdown that shows it literally."""
    ticks = "`"
    while ticks in text:
        ticks += "`"
    return f"`{text}`" if ticks == "`" else f"{ticks} {text} {ticks}"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def is_control(char: str) -> bool:
    return (
        char < " "
        or "\x7f" <= char <= "\x9f"
        or "\u2028" <= char <= "\u202e"  # line separators and direction overrides
        or "\u2066" <= char <= "\u2069"
        or "\ud800" <= char <= "\udfff"  # bytes that were not UTF-8
    )
