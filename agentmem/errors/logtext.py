"""Turns raw output of any size into a bounded list of clean, redacted lines."""

from __future__ import annotations

import re

from agentmem.redaction import redact, redact_key_blocks
from agentmem.values.text import decode, encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

GAP = "[… part of a long output left out …]"

# Sizes in bytes. A longer text is read at its start, at its end and around its failures.
_READ_WHOLE = 64_000
_START, _END, _AROUND = 2_000, 24_000, 4_000
_MOST_PLACES = 16
_MARGIN = 500

_STRONG_CUES = (b"error:", b"error[", b"error]", b"error ", b"exception", b"fatal", b"panic")
_CUES = (
    b"error", b"exception", b"fatal", b"panic", b"fail", b"traceback", b"denied", b"refused",
    b"cannot", b"not ", b"no such", b"no space", b"timed out", b"killed", b"fault", b"unable",
    b"undefined", b"invalid", b"critical", b"abort", b"out of memory",
)  # fmt: skip
_HEX_DIGITS = b"0123456789abcdef"
_ESCAPE = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*\x07?|[ -/]*[0-~])"


def read_lines(message: str | bytes) -> list[str]:
    """The message as a terminal would show it, without secrets; GAP stands for skipped parts."""
    # Bytes of a legacy encoding are spelt out, as in \xe9, so that different words stay different.
    if isinstance(message, bytes):
        message = decode(message, "backslashreplace")
    elif not message.isascii():
        message = encode(message).decode(errors="backslashreplace")
    if len(message) <= _READ_WHOLE:
        return _clean(message).split("\n")
    # NULs go first, so that UTF-16 read as UTF-8 is still searchable.
    data = redact_key_blocks(message.replace("\0", "")).encode(errors="replace")
    return f"\n{GAP}\n".join(_read_span(data, *span) for span in _spans(data)).split("\n")


def _clean(text: str) -> str:
    if "\x1b" in text:
        text = re.sub(_ESCAPE, "", text)
    if not text.isascii():
        from unicodedata import normalize

        text = normalize("NFC", text)
    lines = []
    for line in text.split("\n"):
        if not line.isprintable():
            line = _printable(_last_drawn(line.replace("\0", "")))
        lines.append(line.rstrip())
    # Only now: a colour code or a control character could have hidden a secret from the patterns.
    return redact("\n".join(lines))


def _last_drawn(line: str) -> str:
    """Drops what carriage returns overwrote, but for any report of a failure."""
    *overwritten, last = line.rstrip("\r").split("\r")
    kept = [part for part in overwritten if _holds(part.lower().encode(errors="replace"), _CUES)]
    return "\n".join([*kept, last])


def _printable(text: str) -> str:
    return "".join(
        char if char.isprintable() or char in "\t\n" else " " if char.isspace() else ""
        for char in text
    )


def _holds(data: bytes, cues: tuple[bytes, ...]) -> bool:
    return any(cue in data for cue in cues)


def _spans(data: bytes) -> list[list[int]]:
    """The stretches worth reading, in order and apart."""
    wanted = [(0, _START), (len(data) - _END, len(data))]
    for places in _failures(data):
        if len(places) > _MOST_PLACES:
            del places[_MOST_PLACES // 2 : -_MOST_PLACES // 2]
        wanted += [(place - _AROUND, place + _AROUND) for place in places]
    spans = [[0, 0]]
    for start, end in sorted(wanted):
        if start > spans[-1][1]:
            spans.append([start, end])
        spans[-1][1] = min(max(spans[-1][1], end), len(data))
    return spans


def _failures(data: bytes) -> tuple[list[int], list[int]]:
    """Offsets of lines that surely, and that maybe, report a failure: one for each wording."""
    sure: list[int] = []
    maybe: list[int] = []
    seen: set[bytes] = set()
    for offset, block in _blocks(data):
        cues = [cue for cue in _CUES if cue in block]
        if not cues:
            continue
        # Without digits, a line repeated 100,000 times is looked at once and hides nothing.
        wordings = block.translate(None, _HEX_DIGITS).split(b"\n")
        lines = dict(zip(wordings, block.split(b"\n"), strict=True))
        new = [line for wording, line in lines.items() if wording not in seen]
        seen.update(lines)
        strong = [cue for cue in _STRONG_CUES if cue in block]
        for places, wanted in ((sure, strong), (maybe, cues)):
            hits = {line: cue for cue in wanted for line in new if cue in line}
            ends = [*hits.items()][:_MOST_PLACES] + [*hits.items()][_MOST_PLACES:][-_MOST_PLACES:]
            places += sorted(offset + block.find(line) + line.find(cue) for line, cue in ends)
    return sure, maybe


def _blocks(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Lower-cased pieces that end with a line, or overlap where a line is too long."""
    start = 0
    while start < len(data):
        limit = start + _READ_WHOLE
        end = data.rfind(b"\n", limit - _AROUND, limit) + 1 or limit
        yield start, data[start : end + 20 if end == limit else end].lower()
        start = end


def _read_span(data: bytes, start: int, end: int) -> str:
    text = _clean(data[start:end].decode(errors="replace"))
    # An edge may fall inside a secret, or between a secret and its name. So the broken line goes,
    # or, of a very long one, a margin and the rest of the word that the margin ends in.
    if start > 0:
        text = _without_broken_start(text)
    if end < len(data):
        text = _without_broken_start(text[::-1])[::-1]
    return text


def _without_broken_start(text: str) -> str:
    if 0 <= (line_end := text.find("\n")) < _AROUND // 2:
        return text[line_end + 1 :]
    return re.sub(r"\A[\w+/=.%~-]*", "", text[_MARGIN:])
