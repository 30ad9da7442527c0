"""Carries a command's output to where it would have gone, and keeps a copy in flat memory."""

from __future__ import annotations

import os
import select
import stat
import threading
import time

from agentmem.values.checks import MAX_BYTES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import IO

_PIECE = 2**19
_TAIL = 2**18
_GRACE = 1  # for a filter such as `tee` that writes the last lines just after the command ends


class Recording:
    """Output to replay: in memory while it is small, then in a nameless private file."""

    def __init__(self, folder: str) -> None:
        self.whole = True
        self._folder = folder
        self._start = bytearray()
        self._file: IO[bytes] | None = None
        self._size = 0

    def add(self, chunk: bytes) -> None:
        self._size += len(chunk)
        if self._size <= _PIECE:
            self._start += chunk
        elif self._size > MAX_BYTES:
            self.whole = False
        elif self.whole:
            from tempfile import TemporaryFile

            try:
                if not self._file:
                    self._file = TemporaryFile(dir=self._folder)  # noqa: SIM115
                    self._file.write(self._start)
                self._file.write(chunk)
                self._file.flush()
            except OSError:
                self.whole = False

    def content(self) -> bytes | Recording:
        return self if self._file else bytes(self._start)

    def __iter__(self) -> Iterator[bytes]:
        assert self._file
        self._file.seek(0)
        while piece := self._file.read(_PIECE):
            yield piece


class Pump(threading.Thread):
    """Copies one pipe to the descriptor `sink`. A thread, so that a slow reader stalls only it."""

    def __init__(self, sink: int | None, recording: Recording | None = None) -> None:
        super().__init__(daemon=True)
        self.source, self.inlet = os.pipe()
        self.tail = bytearray()
        self.trouble: OSError | None = None
        self.left_open = False  # by a background process
        self._sink, self._recording = sink, recording
        self._ended, self._signal_end = os.pipe()

    @staticmethod
    def finish(*pumps: Pump) -> None:
        """The command has ended: deliver what it wrote, but wait for no background process."""
        for pump in pumps:
            os.close(pump._signal_end)
        for pump in pumps:
            pump.join()
            os.close(pump._ended)

    def run(self) -> None:
        waiting = select.poll()
        waiting.register(self.source, select.POLLIN)
        waiting.register(self._ended, select.POLLIN)
        try:
            while self._ended not in dict(waiting.poll()):
                if self.trouble:  # alone, this next write would have failed: let it fail
                    if os.read(self.source, 1) and self._recording:
                        self._recording.whole = False
                    return
                if not self._copy():
                    return
            waiting.unregister(self._ended)
            deadline = time.monotonic() + _GRACE
            while (left := deadline - time.monotonic()) > 0 and waiting.poll(left * 1000):
                if not self._copy(2**20):  # at once all that the largest pipe holds
                    return
            # A slow reader may have used up the grace, with the pipe's end still unseen.
            if not waiting.poll(0) or self._copy(2**20):
                self._hand_over()
        finally:
            os.close(self.source)

    def _copy(self, most: int = 2**16) -> bool:
        chunk = os.read(self.source, most)
        if self._recording:
            self._recording.add(chunk)
        self.tail += chunk
        del self.tail[:-_TAIL]
        if self._sink is not None and not self.trouble:
            try:
                write_all(self._sink, chunk)
            except OSError as error:
                self.trouble = error
        return bool(chunk)

    def _hand_over(self) -> None:
        """A background process has the pipe. Without a reader, its next write would kill it."""
        self.left_open = True
        actions: list[tuple[object, ...]] = [(os.POSIX_SPAWN_DUP2, self.source, 0)]
        onward: tuple[object, ...] = (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)
        if self._sink is not None and not self.trouble:
            mode = os.fstat(self._sink).st_mode
            if stat.S_ISREG(mode) or stat.S_ISCHR(mode):  # a pipe's reader would wait for its end
                onward = (os.POSIX_SPAWN_DUP2, self._sink, 1)
        actions += [onward, (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0)]
        os.posix_spawn("/bin/sh", ["sh", "-c", "exec cat"], {}, file_actions=actions)


def write_all(descriptor: int, content: bytes) -> None:
    rest = memoryview(content)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:  # another program made the shared descriptor non-blocking
            select.select([], [descriptor], [])
