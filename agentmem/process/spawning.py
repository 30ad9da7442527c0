"""Starts programs without a fork, which is slow in a large process and unsafe among threads."""

from __future__ import annotations

import errno
import fcntl
import os

from agentmem.process import signals

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

NOWHERE = -1  # in place of a descriptor: /dev/null
_CLEAR_OF_SCRIPTS = 100  # a script's own `exec 3>…` would close a descriptor with a low number
_STAND_BY = """trap '' HUP INT QUIT TERM; read _; exec "$@" """


def spawn(
    argv: Sequence[str],
    environment: Mapping[str, str],
    streams: Mapping[int, int],
    inherit: Sequence[int] = (),
    *,
    own_group: bool = False,
) -> int:
    """Start a program and return its process id. `streams` says what is to be its 0, 1 or 2."""
    places = [_free_place(descriptor) for descriptor in inherit]
    try:
        moves = dict(streams)
        moves.update(zip(places, inherit, strict=True))
        return _spawn(argv, environment, moves, own_group)
    finally:
        for place in places:
            os.close(place)


def for_every_child(descriptor: int) -> int:
    """A copy of the descriptor that all programs started from now on inherit."""
    os.set_inheritable(place := _free_place(descriptor), True)
    return place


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
        places = [_free_place(descriptor) for descriptor in inherit]
        waits, self._lifeline = os.pipe()
        moves = {0: waits, 1: NOWHERE, 2: NOWHERE, **dict(zip(places, inherit, strict=True))}
        try:
            words = ["/bin/sh", "-c", _STAND_BY, "agentmem-standby", *argv(places)]
            self._pid = _spawn(words, environment, moves, own_group=False)
        except OSError:
            os.close(self._lifeline)
            raise
        finally:
            for descriptor in (waits, *places):
                os.close(descriptor)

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


def _free_place(descriptor: int) -> int:
    return fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, _CLEAR_OF_SCRIPTS)


def _spawn(
    argv: Sequence[str], environment: Mapping[str, str], moves: Mapping[int, int], own_group: bool
) -> int:
    actions = [
        (os.POSIX_SPAWN_OPEN, place, os.devnull, os.O_RDWR, 0)
        if descriptor == NOWHERE
        else (os.POSIX_SPAWN_DUP2, descriptor, place)
        for place, descriptor in moves.items()
    ]
    options = {"setpgroup": 0} if own_group else {}

    def start(words: list[str]) -> int:
        return os.posix_spawnp(
            words[0],
            words,
            environment,
            file_actions=actions,
            setsigdef=signals.IGNORED_BY_PYTHON,
            **options,  # type: ignore[arg-type]
        )

    try:
        return start(list(argv))
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
        return start(["/bin/sh", "-c", '"$@"', "sh", *argv])  # a script without `#!`
