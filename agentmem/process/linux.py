"""Two calls of Linux's that Python lacks. They tell what a command did with its stdin."""

from __future__ import annotations

import ctypes
import os

_C = ctypes.CDLL(None, use_errno=True)
_IN_ACCESS, _IN_OPEN, _IN_ONESHOT = 0x1, 0x20, 0x80000000


def tee(source: int, sink: int, most: int) -> int:
    """Copy the start of one pipe to another without taking it out. 0 means that it has ended."""
    return _checked(_C.tee(source, sink, ctypes.c_size_t(most), os.SPLICE_F_NONBLOCK))


def watch_for_reading(descriptor: int) -> int:
    """A descriptor that becomes readable once any process opens or reads the file."""
    watcher = _checked(_C.inotify_init1(os.O_CLOEXEC))
    events = ctypes.c_uint32(_IN_ACCESS | _IN_OPEN | _IN_ONESHOT)
    try:
        _checked(_C.inotify_add_watch(watcher, b"/proc/self/fd/%d" % descriptor, events))
    except OSError:
        os.close(watcher)
        raise
    return watcher


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
