"""Starts programs without a fork, which is slow in a large process and unsafe among threads."""

from __future__ import annotations

import errno
import fcntl
import os
import time
from functools import lru_cache

from agentmem.process import signals

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import Any

NOWHERE = -1  # in place of a descriptor: /dev/null
_CLEAR_OF_SCRIPTS = 100  # a script's own `exec 3>…` would close a descriptor with a low number
_STAND_BY = """trap '' HUP INT QUIT TERM; read _; exec "$@" """
_taken_places: list[int] = []


def spawn(
    argv: Sequence[str],
    environment: Mapping[str, str],
    streams: Mapping[int, int],
    inherit: Sequence[int] = (),
    *,
    own_group: bool = False,
    is_one_of_many: bool = False,
) -> int:
    """Start a program and return its process id. `streams` says what is to be its 0, 1 or 2."""
    # The streams come last, since our own stdin may be among what is inherited.
    moves = {**dict(zip(_places(len(inherit)), inherit, strict=True)), **streams}
    actions = [
        (os.POSIX_SPAWN_OPEN, place, os.devnull, os.O_RDWR, 0)
        if descriptor == NOWHERE
        else (os.POSIX_SPAWN_DUP2, descriptor, place)
        for place, descriptor in moves.items()
    ]
    options: dict[str, Any] = {"file_actions": actions, "setsigdef": signals.IGNORED_BY_PYTHON}
    if own_group:
        options["setpgroup"] = 0
    try:
        program = _found(argv[0], int(time.monotonic())) if is_one_of_many else argv[0]
        return os.posix_spawnp(program, list(argv), environment, **options)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    # A script without `#!`.
    return os.posix_spawn("/bin/sh", ["sh", "-c", '"$@"', "sh", *argv], environment, **options)


def for_every_child(descriptor: int) -> int:
    """A copy of the descriptor that all programs started from now on inherit."""
    return fcntl.fcntl(descriptor, fcntl.F_DUPFD, _CLEAR_OF_SCRIPTS)


class Standby:
    """A shell that costs next to nothing, and starts a program only if this process dies.

    `argv` gets the numbers under which the program will find the descriptors `inherit`.
    """

    def __init__(
        self,
        argv: Callable[[list[int]], list[str]],
        environment: Mapping[str, str],
        inherit: Sequence[int] = (),
    ) -> None:
        words = ["/bin/sh", "-c", _STAND_BY, "agentmem-standby", *argv(_places(len(inherit)))]
        waits, self._lifeline = os.pipe()
        try:
            self._pid = spawn(words, environment, {0: waits, 1: NOWHERE, 2: NOWHERE}, inherit)
        except OSError:
            os.close(self._lifeline)
            raise
        finally:
            os.close(waits)

    def dismiss(self) -> None:
        signals.send(self._pid, signals.KILL)
        os.close(self._lifeline)
        try:
            os.waitpid(self._pid, 0)
        except ChildProcessError:  # the program that we are part of reaps all of its children
            pass

    def let_go(self) -> None:
        """Have it start the program now."""
        os.write(self._lifeline, b"\n")  # a forked copy of the pipe would hide its closing
        os.close(self._lifeline)


@lru_cache(16)
def _found(program: str, _second: int) -> str:
    """Its path, looked up once a second. No thread of ours runs while a child searches for it."""
    from shutil import which

    return which(program) or program


def _places(count: int) -> list[int]:
    """Numbers that a child inherits nothing else under. We keep them taken, to use them again."""
    while len(_taken_places) < count:
        with open(os.devnull) as nothing:
            place = fcntl.fcntl(nothing, fcntl.F_DUPFD_CLOEXEC, _CLEAR_OF_SCRIPTS)
        _taken_places.append(place)
    return _taken_places[:count]
