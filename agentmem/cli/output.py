"""Writing to stdout. Rich is for terminals, and is loaded only for them."""

from __future__ import annotations

import json
import sys
from itertools import islice

from agentmem.values.text import encode, inert, one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from rich.console import Console
    from rich.progress import Progress

    from agentmem.values import Json

_BLOCK = 2**20
_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


def write(text: str) -> None:
    for start in range(0, len(text), _BLOCK):  # A large value is not copied whole.
        sys.stdout.buffer.write(encode(text[start : start + _BLOCK]))


def write_text(text: str) -> None:
    """Lines for people."""
    write(inert(text))
    write("\n")


def as_json(value: Json) -> str:
    text = _encode(value)
    # Escaping more keeps a value on its line for every reader, and from commanding a terminal.
    return text if text.isascii() or text.isprintable() else json.dumps(value)


def write_json(value: Json) -> None:
    write(as_json(value))
    write("\n")


def write_json_list(values: Iterable[Json]) -> None:
    """A JSON list of any length, in flat memory."""
    opening, rest = "[", iter(values)
    while page := list(islice(rest, 1000)):
        write(opening + as_json(page)[1:-1])
        opening = ", "
    write("[]\n" if opening == "[" else "]\n")


def console(*, stderr: bool = False) -> Console:
    """A console that reads nothing into text. Escape codes still need `values.printable`."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A table at a terminal; in a pipe, a line of tab-separated cells a row."""
    cells = (["" if cell is None else one_line(str(cell), 10_000) for cell in row] for row in rows)
    if not sys.stdout.isatty():
        for line in cells:
            write_text("\t".join(line))
        return
    from rich.table import Table

    grid = Table(box=None, header_style="bold", pad_edge=False)
    lines = list(cells)
    for at, header in enumerate(headers):
        short = all(len(line[at]) <= 20 for line in lines)  # ids and dates stay whole
        grid.add_column(one_line(header), overflow="fold", no_wrap=short and len(headers) < 7)
    for line in lines:
        grid.add_row(*line)
    if lines:
        console().print(grid)


class ProgressBar:
    """A `progress` callback. It draws on stderr if that is a terminal, from its first call on."""

    def __init__(self, description: str) -> None:
        self._description = description
        self._bar: Progress | None = None

    def __enter__(self) -> ProgressBar:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def __call__(self, done: int, total: int | None) -> None:
        if not self._bar and sys.stderr.isatty():
            from rich.progress import Progress

            self._bar = Progress(
                console=console(stderr=True), transient=True, redirect_stdout=False
            )
            self._bar.add_task(self._description, total=total)
            self._bar.start()
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=done, total=total)
