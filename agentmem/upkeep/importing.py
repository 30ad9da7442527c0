"""`import`: adds exports and archives to the store in one transaction."""

from __future__ import annotations

import os
import re
import shutil
from collections import Counter
from contextlib import ExitStack
from itertools import groupby
from operator import itemgetter
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING

from agentmem.exceptions import BadInput
from agentmem.recall.memories import Memories
from agentmem.steps.table import Table
from agentmem.store.archive import SUFFIX
from agentmem.store.base import EVERYTHING
from agentmem.upkeep.archiving import archives_of
from agentmem.upkeep.exporting import all_archives
from agentmem.upkeep.lines import Reader
from agentmem.upkeep.merge_errors import ERROR_KINDS, ErrorMerge
from agentmem.upkeep.merge_layers import LayerMerge
from agentmem.upkeep.merge_steps import SessionMerge, add_payload
from agentmem.upkeep.records import from_base64
from agentmem.values.text import printable

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from agentmem.layers.files import Files
    from agentmem.results import TransferResult
    from agentmem.store.base import Store
    from agentmem.values import Progress, Record


def import_(
    store: Store, files: Files, file: str | os.PathLike[str] | IO[bytes], progress: Progress | None
) -> TransferResult:
    """Returns how much of each kind was new."""
    with ExitStack() as stack:
        readers = _readers(store, file, stack)
        job = _Import(store, files, progress)
        job.look_at(readers[0])  # what is no export at all must not even create the folder
        files.write(lambda: job.run(readers), *files.synced)
    job.layers.name_what_was_kept()
    added = job.added
    return {
        "sessions": added["sessions"],
        "steps": added["steps"],
        "keys": added["keys"],
        "notes": added["notes"],
        "errors": added["errors"],
        "memories": added["memories"],
        "archives": added["archives"],
    }


class _Import:
    def __init__(self, store: Store, files: Files, progress: Progress | None) -> None:
        self.added: Counter[str] = Counter()
        self.layers = LayerMerge(store, files, self.added)
        self._errors = ErrorMerge(store, files, self.added)
        self._store, self._progress = store, progress
        self._session: SessionMerge | None = None
        self._new_archives: list[str] = []

    def look_at(self, reader: Reader) -> None:
        try:
            next(iter(reader), None)
        except BadInput as fault:
            raise _located(fault, reader) from None

    def run(self, readers: list[Reader]) -> None:
        with self._store.write(EVERYTHING):
            for reader in readers:
                try:
                    for kind, records in groupby(self._with_progress(reader), itemgetter("type")):
                        self._take(kind, records)
                    self._end_session()
                    self._errors.finish()
                    self.layers.finish()
                except BadInput as fault:
                    for name in self._new_archives:  # in a folder, no rollback reaches them
                        self._store.archive.delete(name)
                    raise _located(fault, reader) from None

    def _take(self, kind: str, records: Iterable[Record]) -> None:
        store = self._store
        if kind == "session":
            for record in records:
                self._end_session()
                self._session = SessionMerge(store, record, self.added)
        elif kind == "step":
            for record in records:
                if not self._session or record.get("session") != self._session.name:
                    raise BadInput("this step does not follow its session")
                self._session.add(record)
        elif kind == "log":
            if not self._session:
                raise BadInput("this log does not follow its session")
            self._session.add_logs(records)
        elif kind == "payload":
            for record in records:
                add_payload(store, record)
        elif kind == "memory":
            self.added["memories"] += Memories(store).restore(records)
        elif kind == "archive":
            self._add_archives(records)
        elif kind == "loss":
            Table(store).note_lost_sessions()
        elif kind in ERROR_KINDS:
            self._errors.take(kind, records)
        else:
            self.layers.take(kind, records)

    def _end_session(self) -> None:
        if self._session:
            self._session.finish()
        self._session = None

    def _add_archives(self, records: Iterable[Record]) -> None:
        held = self._store.archive.sizes()
        for name, parts in groupby(records, lambda record: record.get("name")):
            if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]{,200}", name, re.ASCII):
                raise BadInput("this archive has a missing or malformed 'name'")
            if name not in held and name.endswith(SUFFIX):
                with TemporaryFile() as content:
                    content.writelines(from_base64(part.get("part")) for part in parts)
                    content.seek(0)
                    self._store.archive.write(name, content)
                self._new_archives.append(name)
                self.added["archives"] += 1

    def _with_progress(self, reader: Reader) -> Iterator[Record]:
        for number, record in enumerate(reader, 1):
            if self._progress and not number % 1000:
                self._progress(reader.position(), reader.size)
            yield record


def _readers(
    store: Store, file: str | os.PathLike[str] | IO[bytes], stack: ExitStack
) -> list[Reader]:
    if not isinstance(file, str | os.PathLike):
        return [Reader(_seekable(file, stack), "the input")]
    path = os.fspath(file)
    try:
        opened = stack.enter_context(open(path, "rb"))  # noqa: SIM115
    except OSError as error:
        places = all_archives(store)
        names = [path] if path in places else archives_of(store, printable(path))
        if not names:
            raise BadInput(
                f"cannot read {path}: {error.strerror}",
                "no archive or archived session has that name",
            ) from None
        return [Reader(stack.enter_context(places[name].open(name)), name) for name in names]
    return [Reader(_seekable(opened, stack), path)]


def _seekable(file: IO[bytes], stack: ExitStack) -> IO[bytes]:
    """A pipe is emptied before any lock is taken: its writer may be slow, or need the store."""
    if file.seekable():
        return file
    copy = stack.enter_context(TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(file, copy)
    copy.seek(0)
    return copy


def _located(fault: BadInput, reader: Reader) -> BadInput:
    return BadInput(f"{reader.place}: {fault.message}", *fault.hints, "nothing was imported")
