"""The list that `each` reads, and the progress bar that it draws."""

from __future__ import annotations

import os
import stat
import sys
import threading
import time
from contextlib import contextmanager

from agentmem.cli import output
from agentmem.cli.reading import arriving_lines
from agentmem.project import to_stderr
from agentmem.steps.lists.tally import Display
from agentmem.values.checks import check_size
from agentmem.values.text import one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from rich.progress import Progress

    from agentmem.steps.lists.tally import Tally

_CHUNK = 2**18
_FIRST_DRAWN, _REDRAWN = 0.3, 0.1  # seconds


def items_of_stdin(*, null: bool) -> Iterator[list[str]]:
    """Lines come without their surrounding spaces, as for `pending`. NUL-ended items are exact."""
    if not null:
        yield from (list(filter(None, map(str.strip, lines))) for lines in arriving_lines())
        return
    rest = b""
    while chunk := os.read(0, _CHUNK):
        *items, rest = (rest + chunk).split(b"\0")
        check_size(len(rest), "an item of stdin")
        yield [os.fsdecode(item) for item in items if item]
    yield [os.fsdecode(rest)] if rest else []


@contextmanager
def display_for(prefix: str, *, null: bool) -> Iterator[Plain]:
    display = _Bar(prefix, _count_items(null=null)) if sys.stderr.isatty() else Plain()
    try:
        yield display
    finally:
        display.close()


class Plain(Display):
    def say(self, message: str) -> None:
        to_stderr(message)

    def close(self) -> None:
        pass


class _Bar(Plain):
    """A line at the foot of the terminal, which gives way to whatever else is written."""

    def __init__(self, prefix: str, total: int | None) -> None:
        self._prefix, self._total = one_line(prefix, 30), total
        self._due = time.monotonic() + _FIRST_DRAWN
        self._began, self._skipped = time.monotonic(), 0
        self._bar: Progress | None = None
        self._lock = threading.Lock()

    def output(self, content: bytes) -> None:
        if not sys.stdout.isatty():
            return super().output(content)
        with self._lock:
            self._erase()
            return super().output(content if content.endswith(b"\n") else content + b"\n")

    def error_output(self, lines: bytes) -> None:
        with self._lock:
            self._erase()
            super().error_output(lines)

    def say(self, message: str) -> None:
        with self._lock:
            self._erase()
            super().say(message)

    def progress(self, tally: Tally) -> None:
        now = time.monotonic()
        tried = tally.ran + tally.failed + tally.undecided
        if not tried and tally.skipped > self._skipped:  # skips say nothing of the time left
            self._began, self._skipped = now, tally.skipped
        if now < self._due:
            return
        self._due = now + _REDRAWN
        total, ended = tally.total or self._total, tried + tally.skipped
        parts = [f"{ended:,}/{total:,}" if total else f"{ended:,}"]
        if troubled := tally.failed + tally.undecided:
            parts.append(f"{troubled:,} failed")
        if total and tried:
            left = round(max(total - ended, 0) * (now - self._began) / tried)
            parts.append(f"{left // 3600}:{left // 60 % 60:02}:{left % 60:02} left")
        with self._lock:
            bar = self._bar = self._bar or self._new_bar()
            bar.update(bar.task_ids[0], completed=ended, total=total, counts=", ".join(parts))
            bar.refresh()

    def close(self) -> None:
        if self._bar:
            self._bar.stop()

    def _new_bar(self) -> Progress:
        from rich.progress import BarColumn, Progress, TextColumn

        bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.fields[counts]}"),
            console=output.console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        bar.add_task(self._prefix, total=None, counts="")
        bar.start()
        return bar

    def _erase(self) -> None:
        if self._bar:
            super().error_output(b"\r\x1b[2K")


def _count_items(*, null: bool) -> int | None:
    """Near enough for a progress bar, if stdin is a file that can be read twice."""
    if not stat.S_ISREG(os.fstat(0).st_mode):
        return None
    start, count = os.lseek(0, 0, os.SEEK_CUR), 0
    while chunk := os.read(0, _CHUNK):
        count += chunk.count(b"\0" if null else b"\n")
    os.lseek(0, start, os.SEEK_SET)
    return count
