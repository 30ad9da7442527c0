"""`export`: the whole memory, as of one moment, as records."""

from __future__ import annotations

import os
from contextlib import ExitStack
from itertools import takewhile
from typing import IO, TYPE_CHECKING

from agentmem.exceptions import BadInput
from agentmem.recall.memories import Memories
from agentmem.steps.model import PACKED
from agentmem.steps.payloads import Payloads, hashes_in
from agentmem.steps.table import Table
from agentmem.store.archive import Archive, private_file
from agentmem.store.walk import walk
from agentmem.upkeep import lines
from agentmem.upkeep.archived_memories import shared_archives
from agentmem.upkeep.counts import count_all
from agentmem.upkeep.merge_errors import ERROR_KINDS
from agentmem.upkeep.merge_layers import LAYER_KINDS
from agentmem.upkeep.progress import RowProgress
from agentmem.upkeep.records import SESSION, step_record, to_base64
from agentmem.upkeep.transfer_logs import log_records

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from agentmem.layers.files import Files
    from agentmem.results import TransferResult
    from agentmem.steps.model import Session, Step
    from agentmem.store.base import Store
    from agentmem.store.folder import Folder
    from agentmem.values import Progress, Record

_PART = 3 * 2**18
_REMEMBERED = 200_000  # hashes of written payloads; writing one twice does no harm


def export(
    store: Store, files: Files, file: str | os.PathLike[str] | IO[bytes], progress: Progress | None
) -> TransferResult:
    files.read(*files.synced)
    with ExitStack() as stack:
        compress = False
        if isinstance(file, str | os.PathLike):
            compress = os.fspath(file).endswith(".gz")
            file = _opened(os.fspath(file), store.folder, stack)
        with store.snapshot():
            counts = count_all(store, files)
            # Listed after the snapshot began, so it has whatever compact has taken from that.
            archives = all_archives(store)
            rows_done = RowProgress(
                progress, counts["steps"] + counts["errors"] + counts["memories"]
            )
            lines.write(file, _everything(store, archives, rows_done), compress=compress)
        file.flush()
    return {**counts, "archives": len(archives)}


class SessionWriter:
    """Sessions as records. A payload comes as it is stored, before the first step to use it."""

    def __init__(self, store: Store, rows_done: RowProgress) -> None:
        self._store, self._rows_done = store, rows_done
        self._payloads = Payloads(store)
        self._written: set[bytes] = set()

    def whole(self, session: Session) -> Iterator[Record]:
        yield SESSION.record(vars(session))
        if session.archived is None:  # else any steps left are only waiting to be deleted
            yield from self._steps(session, Table(self._store).stored_steps(session.id))

    def part(self, session: Session, numbers: Iterable[int]) -> Iterator[Record]:
        """Some of a session's steps, which can only go back into that session."""
        wanted = set(numbers)
        last = max(wanted)
        stored = Table(self._store).stored_steps(session.id, after=min(wanted) - 1)
        steps = takewhile(lambda step: step.number <= last, stored)
        yield SESSION.record(vars(session)) | {"partial": True}
        yield from self._steps(session, (step for step in steps if step.number in wanted))

    def _steps(self, session: Session, steps: Iterable[Step]) -> Iterator[Record]:
        for row in map(vars, steps):
            for field in PACKED:
                for digest in hashes_in(row[field]):
                    yield from self._payload(digest)
            yield step_record(session.name, row)
            self._rows_done.advance()

    def _payload(self, digest: bytes) -> Iterator[Record]:
        if len(self._written) > _REMEMBERED:
            self._written.clear()
        unwritten = []
        link: bytes | None = digest
        while link and link not in self._written:
            self._written.add(link)
            base, generation, length, body = self._payloads.stored(link)
            record = {"type": "payload", "hash": link.hex()} | (
                {"base": base.hex()} if base else {}
            )
            unwritten.append(
                record | {"generation": generation, "size": length, "body": to_base64(body)}
            )
            link = base
        return reversed(unwritten)


def all_archives(store: Store) -> dict[str, Archive]:
    """Each archive's name, and where it lies: a git worktree shares those of its memories."""
    return shared_archives(store) | dict.fromkeys(store.archive.sizes(), store.archive)


def _everything(
    store: Store, archives: dict[str, Archive], rows_done: RowProgress
) -> Iterator[Record]:
    writer = SessionWriter(store, rows_done)
    for session in Table(store).all_sessions():
        yield from writer.whole(session)
        yield from log_records(store, session)
    if Table(store).has_lost_sessions():
        yield {"type": "loss"}
    for kind in (*LAYER_KINDS.values(), *ERROR_KINDS.values()):
        for row in walk(store, kind.table, kind.order, kind.columns):
            yield kind.record(row)
            rows_done.advance()
    for memory in Memories(store).records():
        yield {"type": "memory"} | memory
        rows_done.advance()
    for name, place in archives.items():
        with place.open(name) as archive:
            while part := archive.read(_PART):
                yield {"type": "archive", "name": name, "part": to_base64(part)}


def _opened(path: str, folder: Folder, stack: ExitStack) -> IO[bytes]:
    real = os.path.realpath(path)
    inside = os.path.relpath(real, os.path.realpath(folder.path))
    if not inside.startswith("../") and not inside.endswith((".jsonl", ".jsonl.gz", "..")):
        raise BadInput(f"{path} is in the memory's own folder, so its name must end in .jsonl")
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device
            return stack.enter_context(open(path, "wb"))
        return stack.enter_context(private_file(real))
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from None
