"""Fitting text to a terminal's cells, of which a Korean syllable takes two."""

from __future__ import annotations

from unicodedata import category, east_asian_width


def cells(text: str) -> int:
    return len(text) if text.isascii() else sum(map(_cells, text))


def shortened(text: str, room: int, *, keep_end: bool = False) -> str:
    """`text` with an ellipsis for what does not fit: at its end, or else in its middle."""
    if cells(text) <= room:
        return text
    end = _start(text[::-1], (room - 1) // 2)[::-1] if keep_end else ""
    return f"{_start(text, room - 1 - cells(end))}…{end}" if room > 0 else ""


def wrapped(text: str, room: int) -> list[str]:
    lines = []
    while cells(text) > room:
        line = _start(text, room)
        if text[len(line)] != " " and line.rfind(" ") > len(line) // 2:
            line = line.rpartition(" ")[0]
        lines.append(line)
        text = text[len(line) :].lstrip(" ")
    return [*lines, text]


def _start(text: str, room: int) -> str:
    for at, char in enumerate(text):
        if (room := room - _cells(char)) < 0:
            return text[:at]
    return text


def _cells(char: str) -> int:
    if category(char) in ("Mn", "Me", "Cf") or "\u1160" <= char <= "\u11ff":  # joins the one before
        return 0
    return 2 if east_asian_width(char) in "WF" else 1
