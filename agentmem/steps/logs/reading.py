"""Reads logs back, from the store and from the files of attempts that have not ended well."""

from __future__ import annotations

import os
import re
import time
from contextlib import suppress

from agentmem.redaction import redact, whole_lines
from agentmem.steps.logs import chunks
from agentmem.steps.logs.table import LogTable, key_of
from agentmem.steps.model import CURRENT, RUNNING
from agentmem.values.text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Iterator

    from agentmem.results import LogResult
    from agentmem.steps.ledger import Ledger
    from agentmem.steps.logs.chunks import Chunk
    from agentmem.steps.logs.table import Key
    from agentmem.steps.model import Step
    from agentmem.store.base import Store

_LAST_LINES, _LINE_WIDTH = 10, 300
_LOOKED_AT = 2**16  # bytes; a secret is recognised by what stands before it too
_POLL = 0.2


def read(store: Store, key: Key, after: int = 0) -> list[Chunk]:
    """All that is kept of an attempt from the offset `after` on."""
    # Files first, since they are removed only once the store has their chunks.
    found = [each for path in files_by_key(store).get(key, ()) for each in _in_file(path)]
    found += stored(store, key, after)
    return [
        (max(offset, after), stream, content[max(after - offset, 0) :])
        for offset, stream, content in chunks.joined(found)
        if offset + len(content) > after
    ]


def stored(store: Store, key: Key, after: int = 0) -> list[Chunk]:
    return [chunk for body in LogTable(store).bodies(key, after) for chunk in chunks.unpack(body)]


def files_by_key(store: Store) -> dict[Key, list[str]]:
    """The files of the attempts that are running here, or whose runner was killed."""
    local = store.folder / "local"
    files: dict[Key, list[str]] = {}
    for name in os.listdir(local) if os.path.isdir(local) else ():
        if key := chunks.key_in(name):
            files.setdefault(key, []).append(f"{local}/{name}")
    return files


def _in_file(path: str) -> list[Chunk]:
    with suppress(FileNotFoundError), open(path, "rb") as file:
        return list(chunks.decode(file.read()))
    return []


def attempts(ledger: Ledger, reference: str | int, *, last: bool) -> list[Step]:
    """Every attempt at a name, the oldest first, or the one with this number."""
    session = ledger.session()
    if not (step := ledger.find(session, reference)):
        raise ledger.no_such_step(reference)
    by_name = isinstance(reference, str) and step.name == ledger.scope.full_name(reference)
    return (
        [*ledger.table.attempts_at(session.id, step.name), step] if by_name and not last else [step]
    )


def streams(*, stdout: bool, stderr: bool) -> tuple[int, ...]:
    """Those that are asked for. Neither means both."""
    if stdout == stderr:
        return chunks.STDOUT, chunks.STDERR
    return (chunks.STDOUT,) if stdout else (chunks.STDERR,)


class Cursor:
    """A place in one attempt's log."""

    def __init__(self, step: Step, wanted: Collection[int]) -> None:
        self.step, self._wanted = step, wanted
        self.left_out = 0
        self._offset = 0

    def advance(self, store: Store) -> bytes:
        """What has come since the last call, with a line in place of what was not kept."""
        parts = []
        for offset, stream, content in read(store, key_of(self.step), self._offset):
            if gap := offset - self._offset:
                self.left_out += gap
                parts.append(f"\n[agentmem: {gap:,} bytes were not kept]\n".encode())
            if stream in self._wanted:
                parts.append(content)
            self._offset = offset + len(content)
        return b"".join(parts)


def results(store: Store, steps: Iterable[Step], wanted: Collection[int]) -> list[LogResult]:
    cursors = [Cursor(step, wanted) for step in steps]
    return [
        {
            "number": cursor.step.number,
            "name": cursor.step.name,
            "status": cursor.step.status,
            "text": cursor.advance(store).decode(errors="replace"),
            "left_out": cursor.left_out,
        }
        for cursor in cursors
    ]


def follow(ledger: Ledger, cursor: Cursor) -> Iterator[bytes]:
    """The output of an attempt until it is no longer running."""
    step: Step | None = cursor.step
    while step and step.status == RUNNING:
        yield cursor.advance(ledger.store)
        time.sleep(_POLL)
        step = ledger.table.numbered(step.session, step.number)
    yield cursor.advance(ledger.store)


def later_attempts(ledger: Ledger, step: Step) -> list[Step]:
    newest = ledger.table.newest(step.session, step.name) if step.standing == CURRENT else None
    between = ledger.table.attempts_at(step.session, step.name) if newest else []
    return [each for each in [*between, newest] if each and each.number > step.number]


def last_lines(store: Store, step: Step) -> list[str]:
    """How an attempt's output ends, without secrets and without what a terminal would obey."""
    content = Cursor(step, (chunks.STDOUT, chunks.STDERR)).advance(store)
    text = content[-_LOOKED_AT:].decode(errors="replace")
    lines = redact(_as_shown(whole_lines(text) if len(content) > _LOOKED_AT else text)).split("\n")
    shown = [printable(line.rstrip()) for line in lines if line.strip()][-_LAST_LINES:]
    return [line if len(line) <= _LINE_WIDTH else f"{line[: _LINE_WIDTH - 1]}…" for line in shown]


def without_codes(text: str) -> str:
    """Without the codes that set a terminal's colours, cursor or title."""
    return re.sub(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\))", "", text)


def _as_shown(text: str) -> str:
    """With only the last state of a line that was redrawn."""
    lines = without_codes(text).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)
