"""Fitting text to a terminal's width. Rich knows the widths, but is not loaded for ASCII."""

from __future__ import annotations


def cells(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def shortened(text: str, room: int, *, keep_end: bool = False) -> str:
    """`text` with an ellipsis for what does not fit: at its end, or else in its middle."""
    if cells(text) <= room:
        return text
    end = _start(text[::-1], (room - 1) // 2)[::-1] if keep_end else ""
    return f"{_start(text, room - 1 - cells(end))}…{end}" if room > 0 else ""


def wrapped(text: str, room: int) -> list[str]:
    from rich.console import Console
    from rich.text import Text

    return [line.plain.rstrip() for line in Text(text).wrap(Console(), room)]


def _start(text: str, room: int) -> str:
    from rich.cells import set_cell_size

    return set_cell_size(text, max(room, 0)).rstrip()
