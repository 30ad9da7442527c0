"""Logs as the records of an export: one for each stretch that an attempt wrote to one stream."""

from __future__ import annotations

from itertools import groupby
from typing import TYPE_CHECKING

from agentmem.exceptions import BadInput
from agentmem.steps.logs import chunks, reading
from agentmem.steps.logs.table import LogTable
from agentmem.upkeep.records import Kind, from_base64, to_base64

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from agentmem.steps.logs.chunks import Chunk
    from agentmem.steps.logs.table import Key
    from agentmem.steps.model import Session
    from agentmem.store.base import Store
    from agentmem.values import Record

_LOG = Kind("log", "logs", "", "session:text step:count started:time offset:count stream:text")
_STREAMS = {"stdout": chunks.STDOUT, "stderr": chunks.STDERR}
_NAMES = {number: name for name, number in _STREAMS.items()}
_LONGEST = 3 * chunks.KEPT


def log_records(store: Store, session: Session) -> Iterator[Record]:
    """They follow the session's steps. The files of killed and running attempts are included."""
    if session.archived is not None:
        return
    in_files = {key for key in reading.files_by_key(store) if key[0] == session.id}
    for key in sorted({*LogTable(store).keys(session.id), *in_files}):
        place = {"type": _LOG.name, "session": session.name, "step": key[1], "started": key[2]}
        found = reading.read(store, key) if key in in_files else reading.stored(store, key)
        for offset, stream, content in chunks.joined(found):
            text = _readable(chunks.without_secrets(content))
            yield place | {"offset": offset, "stream": _NAMES[stream]} | text


def add_logs(store: Store, session: int, name: str, records: Iterable[Record]) -> None:
    """Take in what goes beyond the logs that the store has for the session of this id and name."""
    table = LogTable(store)
    for key, parsed in groupby((_parsed(session, name, each) for each in records), lambda p: p[0]):
        had, encoded = table.end_of(key), bytearray()
        for _, (offset, stream, content) in parsed:
            if offset + len(content) > had:
                had = offset + len(content)
                encoded += chunks.encode(offset, stream, content)
            if len(encoded) >= chunks.KEPT:
                table.add(key, had, chunks.pack(bytes(encoded)))
                encoded.clear()
        if encoded:
            table.add(key, had, chunks.pack(bytes(encoded)))


def _readable(content: bytes) -> Record:
    try:
        return {"text": content.decode()}
    except UnicodeDecodeError:
        return {"base64": to_base64(content)}


def _parsed(session: int, name: str, record: Record) -> tuple[Key, Chunk]:
    row, text = _LOG.row(record), record.get("text")
    if row["session"] != name:
        raise BadInput("this log does not follow its session")
    is_text = isinstance(text, str)
    content = str(text).encode(errors="replace") if is_text else from_base64(record.get("base64"))
    if row["stream"] not in _STREAMS or len(content) > _LONGEST or row["offset"] >= 2**47:
        raise BadInput("this log has a malformed stream or offset, or is too long")
    key = (session, row["step"], float(row["started"]))
    return key, (row["offset"], _STREAMS[row["stream"]], content)
