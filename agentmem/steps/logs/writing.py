"""Keeps an attempt's output as it arrives."""

from __future__ import annotations

import os
import threading
from contextlib import suppress

from agentmem.exceptions import AgentmemError
from agentmem.steps.logs import chunks
from agentmem.steps.logs.table import LogTable, key_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.steps.ledger import Ledger
    from agentmem.steps.model import Step


class _Segment:
    """`KEPT` bytes of a log, or its last few. It has a file of its own, to be dropped whole."""

    def __init__(self, start: int, path: str) -> None:
        self.start = self.end = start
        self.path = path
        self.encoded = bytearray()
        self.saved = 0  # how much of `encoded` its file has
        self.sent = 0  # how much of `encoded` a server has

    def remove_file(self) -> None:
        if self.saved:
            with suppress(OSError):
                os.unlink(self.path)


class LogWriter:
    """Keeps the first segment and the last two."""

    def __init__(self, ledger: Ledger, step: Step) -> None:
        self._ledger, self._step = ledger, step
        self._segments: list[_Segment] = []
        self._file: int | None = None
        self._sender: threading.Thread | None = None

    def add(self, stream: int, content: bytes, *, may_wait: bool = False) -> None:
        """With `may_wait`, a first chunk is left for `save`: a short command then needs no file."""
        may_wait = may_wait and not self._segments
        while content:
            if not self._segments or not self._room:
                self._begin_segment()
            segment, room = self._segments[-1], self._room
            part, content = content[:room], content[room:]
            segment.encoded += chunks.encode(segment.end, stream, part)
            segment.end += len(part)
            if not may_wait:
                self.save()

    def save(self) -> None:
        segment = self._segments[-1]
        with suppress(OSError):  # a full disk must not stop the command
            if self._file is None:
                self._file = os.open(segment.path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
            if segment.saved < len(segment.encoded):
                segment.saved += os.write(self._file, segment.encoded[segment.saved :])

    def share(self) -> None:
        """Send a server what is new. A thread does it, so that no outage stalls the command."""
        if self._ledger.store.is_remote and not (self._sender and self._sender.is_alive()):
            news = [
                (segment, segment.end, bytes(segment.encoded[segment.sent :]))
                for segment in self._segments
                if len(segment.encoded) > segment.sent
            ]
            if news:
                dropped = (chunks.KEPT, self._segments[-2:][0].start)
                self._sender = threading.Thread(
                    target=self._send, args=(news, dropped), daemon=True
                )
                self._sender.start()

    def close(self) -> None:
        self._close_file()
        if self._sender:
            self._sender.join()

    def record(self) -> None:
        """Move the log to the store. Call in a write."""
        store, key = self._ledger.store, key_of(self._step)
        table = LogTable(store)
        if self._sender:
            table.delete([key])
        for segment in self._segments:
            table.add(key, segment.end, chunks.pack(bytes(segment.encoded)))
        store.after_commit(self._remove_files)

    @property
    def _room(self) -> int:
        return self._segments[-1].start + chunks.KEPT - self._segments[-1].end

    def _begin_segment(self) -> None:
        self._close_file()
        start = self._segments[-1].end if self._segments else 0
        path = self._ledger.store.folder / f"local/{chunks.file_name(key_of(self._step), start)}"
        self._segments.append(_Segment(start, path))
        if len(self._segments) > 3:
            self._segments.pop(1).remove_file()

    def _close_file(self) -> None:
        if self._file is not None:
            os.close(self._file)
            self._file = None

    def _remove_files(self) -> None:
        for segment in self._segments:
            segment.remove_file()

    def _send(self, news: list[tuple[_Segment, int, bytes]], dropped: tuple[int, int]) -> None:
        store, key = self._ledger.store, key_of(self._step)
        with suppress(AgentmemError):  # the next beat tries again
            with store.write("logs", part=str(key)):
                LogTable(store).delete_between(key, *dropped)
                for _, end, encoded in news:
                    LogTable(store).add(key, end, chunks.pack(encoded))
            for segment, _, encoded in news:
                segment.sent += len(encoded)
