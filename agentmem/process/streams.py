"""Carries a command's output to where it would have gone, and keeps a copy in flat memory."""

from __future__ import annotations

import os
import stat

from agentmem.process.spawning import NOWHERE, spawn
from agentmem.process.system import wait_for

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence
    from typing import IO

_PIECE = 2**17


class Spool:
    """Bytes to read again: in memory while they are few, then in a nameless private file."""

    def __init__(self, folder: str, limit: float = float("inf")) -> None:
        self.size = 0
        self.is_whole = True  # it is not, past the limit or on a full disk
        self._folder, self._limit = folder, limit
        self._start = bytearray()
        self._file: IO[bytes] | None = None

    def add(self, chunk: bytes) -> None:
        if self.size + len(chunk) > self._limit:
            self.is_whole = False
        elif self.is_whole:
            try:
                if self._file or self.size + len(chunk) > _PIECE:
                    write_all(self.descriptor(), chunk)
                else:
                    self._start += chunk
                self.size += len(chunk)
            except OSError:
                self.is_whole = False

    def descriptor(self) -> int:
        """Of the file that holds it all."""
        if not self._file:
            from tempfile import TemporaryFile

            folder = self._folder if os.path.isdir(self._folder) else None
            file = TemporaryFile("a+b", buffering=0, dir=folder)  # noqa: SIM115
            write_all(file.fileno(), bytes(self._start))
            self._file = file
        return self._file.fileno()

    def read(self, offset: int, most: int = _PIECE) -> bytes:
        if self._file:
            return os.pread(self._file.fileno(), min(most, self.size - offset), offset)
        return bytes(self._start[offset : offset + most])

    def content(self) -> bytes | Spool:
        return self if self._file else bytes(self._start)

    def __iter__(self) -> Iterator[bytes]:
        return map(self.read, range(0, self.size, _PIECE))


class Stream:
    """A command's stdout or stderr, as a pipe. Each chunk goes to the listeners, then to `sink`."""

    is_terminal = False

    def __init__(self, sink: int | None, listeners: Sequence[Callable[[bytes], object]]) -> None:
        self.sink, self.listeners = sink, listeners
        self.trouble: OSError | None = None  # in writing to the sink
        self.was_cut = False  # the command wrote on after that
        self.left_open = False  # by a background process
        self.source, self.inlet = self._open()

    def copy(self, most: int = 2**16) -> bool:
        """Pass on what has come. False means that no more will."""
        chunk = self._read(most)
        if chunk and self.trouble:  # alone, this write would have failed, so let the next one fail
            self.was_cut = True
            return False
        if chunk:
            for listener in self.listeners:
                listener(chunk)
            if self.sink is not None:
                try:
                    write_all(self.sink, chunk)
                except OSError as error:
                    self.trouble = error
        return bool(chunk)

    def attend(self) -> None:
        """Called often while the command runs."""

    def hand_over(self, inherit: Sequence[int]) -> None:
        """Give a background process another reader, without which its next write would kill it.

        The reader lives just as long as the stream is open, and holds `inherit` meanwhile.
        """
        self.left_open = True
        onward = NOWHERE
        if self.sink is not None and not self.trouble:
            mode = os.fstat(self.sink).st_mode
            if stat.S_ISREG(mode) or stat.S_ISCHR(mode):  # a pipe's reader would wait for its end
                onward = self.sink
        streams = {0: self.source, 1: onward, 2: NOWHERE}
        spawn(["/bin/sh", "-c", "exec cat"], {}, streams, inherit, own_group=True)

    def _open(self) -> tuple[int, int]:
        return os.pipe()

    def _read(self, most: int) -> bytes:
        return os.read(self.source, most)


def stream_to(sink: int | None, listeners: Sequence[Callable[[bytes], object]]) -> Stream:
    """A terminal if `sink` is one, and else a pipe."""
    if sink is not None and os.isatty(sink):
        from agentmem.process.terminal import TerminalStream, TerminalTrouble

        try:
            return TerminalStream(sink, listeners)
        except (OSError, TerminalTrouble):  # the system has no pseudo-terminal to spare
            pass
    return Stream(sink, listeners)


def write_all(descriptor: int, content: bytes) -> None:
    rest = memoryview(content)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:  # another program made the shared descriptor non-blocking
            wait_for(descriptor, None, read=False, write=True)
