"""Gives a command our stdin through a pipe of its own, and takes from ours only what it reads.

So we learn what it read, and the list of a `while read` loop around it stays where it is. Each
batch is *offered*: copied without being taken out. Once the command has read the batch, it is
taken out of our stdin too. Only Linux can copy so.
"""

from __future__ import annotations

import fcntl
import os
import select
import stat
import sys
import time

from agentmem.process import listing
from agentmem.process.family import Family
from agentmem.process.spawning import Standby

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from agentmem.process.streams import Spool

_BATCH = 2**20
_USUAL_PIPE = 2**16
_SOONEST, _LATEST = 0.001, 0.05  # nothing signals that a pipe is empty, so we look now and then
_NEVER = 3600.0
_IN_DOUBT = -1
_FIONREAD = 0x541B if sys.platform == "linux" else 0x4004667F


class Feed:
    """The command gets `backlog`, which was taken earlier, and then what comes from `source`.

    `on_read` is given all that the command reads, and told whether that is newly taken.
    """

    def __init__(
        self, source: int, backlog: Spool | None, on_read: Callable[[bytes, bool], object]
    ) -> None:
        self.source, self._on_read = source, on_read
        self._is_socket = stat.S_ISSOCK(os.fstat(source).st_mode)
        self._backlog = backlog.descriptor() if backlog and backlog.size else None
        self._backlog_size = backlog.size if backlog else 0
        self._position = 0  # how much the command is known to have read
        self._offered, self._offered_at = 0, 0.0
        self._outlet: int | None = None
        self._inlet: int | None = None
        self._standby: Standby | None = None
        self._note: int | None = None  # tells the standby where we stand

    def start(self, family: Family) -> int:
        """The descriptor that is to be the command's stdin."""
        self._outlet, self._inlet = os.pipe()
        os.set_blocking(self._inlet, False)
        self.advance()
        if self._inlet is not None:
            self._call_standby(self._inlet, family)
        return self._outlet

    def advance(self) -> float | None:
        """Returns how soon to call again, or None for when `source` has more."""
        if self._inlet is None:
            return _NEVER
        if self._offered and not unread_in(self._inlet):
            self._take(self._offered)
        if not self._offered:
            try:
                self._offer(self._inlet)
            except BlockingIOError:
                return None
        return min(max((time.monotonic() - self._offered_at) / 8, _SOONEST), _LATEST)

    def finish(self) -> bool:
        """The command has ended: take what it read. True if that was all there is."""
        if self._outlet is None:
            return False
        self._close_inlet()
        self._take(self._offered - unread_in(self._outlet))
        os.close(self._outlet)
        return self._position >= self._backlog_size and has_ended(self.source)

    def _offer(self, inlet: int) -> None:
        is_backlog = self._position < self._backlog_size
        self._write_note(_IN_DOUBT)
        try:
            if is_backlog:
                self._offered = os.write(inlet, self._read_backlog(_BATCH))
            else:
                self._offered = self._copy_ahead(inlet)
        finally:
            self._write_note(self._offered)
        self._offered_at = time.monotonic()
        is_last = is_closed(self.source) and unread_in(self.source) == self._offered
        if not self._offered or (is_last and not is_backlog):
            self._close_inlet()
        elif self._offered == _USUAL_PIPE and self._position:  # the command reads in bulk
            for pipe in (inlet, self.source):
                _enlarge(pipe)

    def _copy_ahead(self, inlet: int) -> int:
        if not _poll(self.source, select.POLLIN):
            raise BlockingIOError
        if not self._is_socket:
            from agentmem.process.linux import tee

            return tee(self.source, inlet, _BATCH)
        import socket

        with socket.socket(fileno=os.dup(self.source)) as copy:
            try:
                start = copy.recv(_BATCH, socket.MSG_PEEK | socket.MSG_DONTWAIT)
            except ConnectionError:
                return 0
        return os.write(inlet, start)

    def _take(self, count: int) -> None:
        self._write_note(_IN_DOUBT)
        if self._position < self._backlog_size:
            self._on_read(self._read_backlog(count), False)
        elif there := min(count, unread_in(self.source)):  # another reader may have been quicker
            self._on_read(os.read(self.source, there), True)
        self._position += count
        self._offered = 0
        self._write_note(0)

    def _read_backlog(self, most: int) -> bytes:
        assert self._backlog is not None
        most = min(most, self._backlog_size - self._position)
        return os.pread(self._backlog, most, self._position)

    def _close_inlet(self) -> None:
        if self._standby:
            self._standby.dismiss()
        for descriptor in (self._inlet, self._note):
            if descriptor is not None:
                os.close(descriptor)
        self._standby = self._inlet = self._note = None

    def _call_standby(self, inlet: int, family: Family) -> None:
        """If we were killed, the command would take the end of our pipe for that of its input."""
        self._note = os.memfd_create("feed")
        self._write_note(self._offered)
        backlog = [] if self._backlog is None else [self._backlog]
        program = [sys.executable, "-Pm", __name__, family.name, str(self._backlog_size)]
        self._standby = Standby(
            lambda places: [*program, *map(str, places)],
            os.environ,
            [self.source, inlet, self._note, *backlog],
        )

    def _write_note(self, offered: int) -> None:
        if self._note is not None:
            os.pwrite(self._note, b"%20d %20d" % (self._position, offered), 0)

    @classmethod
    def carry_on(cls, family: str, backlog_size: int, descriptors: list[int]) -> None:
        """In the standby: feed the command from where the runner left off."""
        source, inlet, note, *backlog = descriptors
        feed = cls(source, None, lambda *_: None)
        feed._inlet, feed._backlog, feed._backlog_size = (
            inlet,
            min(backlog, default=0),
            backlog_size,
        )
        feed._position, feed._offered = map(int, os.pread(note, 64, 0).split())
        if feed._offered == _IN_DOUBT:  # better no result than one from wrong input
            Family(family).end()
            return
        feed._offered_at = time.monotonic()
        while feed._inlet is not None and not _poll(inlet, select.POLLERR):
            if (delay := feed.advance()) is None:
                _poll(source, select.POLLIN, _LATEST)
            elif feed._inlet is not None:
                time.sleep(delay)


def is_possible() -> bool:
    """It takes Linux, and a Python that was built with ctypes."""
    return listing.HAS_PROC and any(finder.find_spec("_ctypes", None) for finder in sys.meta_path)


def unread_in(pipe: int) -> int:
    try:
        return int.from_bytes(fcntl.ioctl(pipe, _FIONREAD, bytes(4)), sys.byteorder)
    except OSError:  # a socket that is not connected
        return 0


def is_closed(pipe: int) -> bool:
    """Whether nobody can write to it any more."""
    hung_up = select.POLLHUP | getattr(select, "POLLRDHUP", 0)
    return bool(_poll(pipe, select.POLLIN | hung_up) & hung_up)


def has_ended(pipe: int) -> bool:
    return is_closed(pipe) and not unread_in(pipe)


def _poll(descriptor: int, events: int, seconds: float = 0) -> int:
    waiting = select.poll()
    waiting.register(descriptor, events)
    return dict(waiting.poll(seconds * 1000)).get(descriptor, 0)


def _enlarge(pipe: int) -> None:
    try:
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _BATCH)
    except OSError:  # a socket, or more than this user may have
        pass


if __name__ == "__main__":
    Feed.carry_on(sys.argv[1], int(sys.argv[2]), list(map(int, sys.argv[3:])))
