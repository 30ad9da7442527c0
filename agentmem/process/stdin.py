"""What counts of a command's stdin, how to compare that later, and how to give it again.

A reading is what counted: `size` bytes with this salted `hash`, whether the input `ended` there,
and how far the command had got (`left`).
"""

from __future__ import annotations

import os
import stat
import sys
from itertools import chain

from agentmem.process import listing
from agentmem.process.spawning import NOWHERE
from agentmem.process.streams import Spool
from agentmem.process.system import wait_for

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from hashlib import blake2b
    from typing import TypedDict

    from agentmem.process.feed import Feed

    class Reading(TypedDict):
        size: int
        salt: str
        hash: str
        ended: bool
        left: int


MOST_KEPT = 2**30  # of a pipe, to give to a retry
_PIECE = 2**20
_PATIENCE = 2  # seconds for a pipe that was empty to show whether it still is


class Stdin:
    """A terminal or a device: the command has it to itself, and nothing of it counts."""

    can_be_given = True  # from its start, to the next attempt

    def differs(self, recorded: Reading) -> bool:
        return recorded["size"] > 0

    def skip(self, recorded: Reading) -> None:
        """Leave it as the command did."""

    def prepare(self) -> None:
        """Do the slow part of `at_start`."""

    def at_start(self, salt: str) -> Reading | None:
        """What counts whatever the command does with it."""
        return None

    def begin(self, *, may_retry: bool) -> int | Feed | None:
        """What the command is to get, or None for our own stdin."""
        return None

    def end(self, salt: Callable[[], str]) -> Reading | None:
        return None


class NoStdin(Stdin):
    def begin(self, *, may_retry: bool) -> int:
        return NOWHERE


def our_stdin(folder: str, *, whole: bool) -> Stdin:
    """`whole` reads all of it now. Spools go to `folder`."""
    if whole:
        return _Spooled(folder)
    try:
        mode = os.fstat(0).st_mode
    except OSError:
        return Stdin()
    if stat.S_ISREG(mode):
        return _File(0, is_for_command=_is_redirected())
    if stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode):
        return _Pipe(folder)
    return Stdin()


class _File(Stdin):
    def __init__(self, descriptor: int, *, is_for_command: bool) -> None:
        self._descriptor = self._given = descriptor
        self._start = os.lseek(descriptor, 0, os.SEEK_CUR)
        self._always_counts = is_for_command and not self._start
        self._watcher: int | None = None
        self._before: os.stat_result | None = None
        self._digests: dict[tuple[int, int], blake2b] = {}  # by size and time of change

    def differs(self, recorded: Reading) -> bool:
        size = self._size() if recorded["ended"] else min(self._size(), recorded["size"])
        return size != recorded["size"] or self._hash(size, recorded["salt"]) != recorded["hash"]

    def skip(self, recorded: Reading) -> None:
        os.lseek(self._descriptor, self._start + recorded["left"], os.SEEK_SET)

    def prepare(self) -> None:
        self.at_start("")

    def at_start(self, salt: str) -> Reading | None:
        return self._reading(self._size(), salt, self._size()) if self._always_counts else None

    def begin(self, *, may_retry: bool) -> int:
        if self._start:
            # Under `command &` a loop reads on meanwhile, so the command needs its own offset.
            self._given = _open_again(self._descriptor) or self._descriptor
        elif not self._always_counts:
            self._watcher = self._watch()
        if self._before or self._given != self._descriptor:
            os.lseek(self._given, self._start, os.SEEK_SET)
        self._before = os.fstat(self._descriptor)
        return self._given

    def end(self, salt: Callable[[], str]) -> Reading | None:
        before, after = self._before, os.fstat(self._descriptor)
        assert before
        left = max(os.lseek(self._given, 0, os.SEEK_CUR) - self._start, 0)
        if self._given != self._descriptor:
            os.close(self._given)
            if left:
                os.lseek(self._descriptor, self._start + left, os.SEEK_SET)
        # Mapping a file into memory shows only in its time of access.
        was_used = self._stop_watching() or after.st_atime_ns != before.st_atime_ns
        if not (left or self._always_counts or (was_used and not self._start and after.st_size)):
            return None
        self.can_be_given = after.st_mtime_ns == before.st_mtime_ns
        return self._reading(min(left, self._size()) if self._start else self._size(), salt(), left)

    def _size(self) -> int:
        return max(os.fstat(self._descriptor).st_size - self._start, 0)

    def _reading(self, size: int, salt: str, left: int) -> Reading:
        digest, ended = self._hash(size, salt), size == self._size()
        return {"size": size, "salt": salt, "hash": digest, "ended": ended, "left": left}

    def _hash(self, size: int, salt: str) -> str:
        version = (size, os.fstat(self._descriptor).st_mtime_ns)
        if version not in self._digests:
            self._digests[version] = _digest_of(self._pieces(size))
        return _salted(self._digests[version], salt)

    def _watch(self) -> int | None:
        if not listing.HAS_PROC:
            return None
        try:
            from agentmem.process.linux import watch_for_reading

            return watch_for_reading(self._descriptor)
        except (ImportError, OSError):
            return None

    def _stop_watching(self) -> bool:
        """Whether a file at its start may have been read, as `sort /dev/stdin` does unseen."""
        if (watcher := self._watcher) is None:
            return not self._start
        self._watcher = None
        try:
            return wait_for(watcher, 0, read=True, write=False)
        finally:
            os.close(watcher)

    def _pieces(self, most: int) -> Iterator[bytes]:
        offset, end = self._start, self._start + most
        while piece := os.pread(self._descriptor, min(_PIECE, end - offset), offset):
            offset += len(piece)
            yield piece


class _Spooled(_File):
    def __init__(self, folder: str, taken: Iterable[bytes] = ()) -> None:
        self._spool = Spool(folder)
        for piece in chain(taken, iter(lambda: _read(_PIECE), b"")):
            self._spool.add(piece)
            if not self._spool.is_whole:
                raise OSError(0, "there is no room to keep it", "stdin")
        os.lseek(self._spool.descriptor(), 0, os.SEEK_SET)
        super().__init__(self._spool.descriptor(), is_for_command=True)


class _Pipe(Stdin):
    def __init__(self, folder: str) -> None:
        self._taken = Spool(folder, MOST_KEPT)  # out of the pipe, and owed to the next attempt
        self._folder = folder
        self._whole: _Spooled | None = None
        self._verdicts: dict[str, bool] = {}
        self._feed: Feed | None = None
        self._digest: blake2b | None = None
        self._size = 0  # of what the attempt has read
        self._keeps = False
        self._unread: int | None = None

    def differs(self, recorded: Reading) -> bool:
        if recorded["hash"] not in self._verdicts:
            self._verdicts[recorded["hash"]] = self._compare(recorded)
            self.can_be_given = self.can_be_given and self._taken.is_whole
        return self._verdicts[recorded["hash"]]

    def skip(self, recorded: Reading) -> None:
        if self.differs(recorded) and recorded["ended"] and recorded["size"]:
            while _read(_PIECE):  # it was settled that other content is of no matter
                pass

    def begin(self, *, may_retry: bool) -> int | Feed | None:
        from agentmem.process import feed

        self._keeps, self._digest, self._size, self._feed = may_retry, None, 0, None
        if (self._taken.size or not feed.has_ended(0)) and feed.is_possible():
            self._feed = feed.Feed(0, self._taken, self._note)
            return self._feed
        if self._taken.size:  # it was compared with what another system recorded
            self._whole = self._whole or _Spooled(self._folder, self._taken)
            return self._whole.begin(may_retry=may_retry)
        self._unread = feed.unread_in(0) if feed.is_closed(0) else None
        return None

    def end(self, salt: Callable[[], str]) -> Reading | None:
        from agentmem.process import feed

        if self._whole:
            return self._whole.end(salt)
        if self._feed:
            ended = self._feed.finish()
            self.can_be_given = self._taken.is_whole
        else:
            self.can_be_given = self._unread == feed.unread_in(0)
            ended = self._unread == 0
        if not self._size and not (ended and _is_redirected()):
            return None
        digest, size = _salted(self._digest or _digest_of(), salt()), self._size
        return {"size": size, "salt": salt(), "hash": digest, "ended": ended, "left": size}

    def _note(self, chunk: bytes, is_new: bool) -> None:
        if chunk:
            self._digest = self._digest or _digest_of()
            self._digest.update(chunk)
            self._size += len(chunk)
        if is_new and self._keeps:
            self._taken.add(chunk)

    def _compare(self, recorded: Reading) -> bool:
        if not recorded["size"] and not self._taken.size:
            # Nothing shows that the command wanted this pipe, so its writer may never close it.
            is_ready = _is_redirected() and wait_for(0, _PATIENCE, read=True, write=False)
            if not is_ready:
                return False
        pieces = self._pieces(recorded["size"] + 1 if recorded["ended"] else recorded["size"])
        if not self._taken.is_whole:
            return True
        return _salted(_digest_of(pieces), recorded["salt"]) != recorded["hash"]

    def _pieces(self, most: int) -> Iterator[bytes]:
        offset = 0
        while offset < most:
            count = min(_PIECE, most - offset)
            if offset < self._taken.size:
                piece = self._taken.read(offset, count)
            elif piece := _read(count):
                self._taken.add(piece)
            else:
                return
            offset += len(piece)
            yield piece


def _read(most: int) -> bytes:
    while True:
        try:
            return os.read(0, most)
        except BlockingIOError:  # another program made the shared descriptor non-blocking
            wait_for(0, None, read=True, write=False)


def _is_redirected() -> bool:
    """Whether our stdin was meant for this very command, and is not a list that is used up.

    Such a list is also the stdin of the shell that started us, or belongs to the Python program
    that calls us.
    """
    if os.path.basename(sys.argv[0]) != "agentmem":
        return False
    try:
        return not os.path.samestat(os.fstat(0), os.stat(f"/proc/{os.getppid()}/fd/0"))
    except OSError:
        return False


def _open_again(descriptor: int) -> int | None:
    import fcntl

    try:
        path = b"/proc/self/fd/%d" % descriptor
        if hasattr(fcntl, "F_GETPATH"):
            path = fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0")
        if os.path.samestat(os.stat(path), os.fstat(descriptor)):
            return os.open(path, fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE)
    except OSError:
        pass
    return None


def _digest_of(pieces: Iterable[bytes] = ()) -> blake2b:
    from _blake2 import blake2b  # `hashlib` would spend milliseconds on loading OpenSSL

    digest = blake2b(digest_size=16)
    for piece in pieces:
        digest.update(piece)
    return digest


def _salted(digest: blake2b, salt: str) -> str:
    salted = digest.copy()
    salted.update(salt.encode())
    return salted.hexdigest()
