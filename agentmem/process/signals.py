"""Taking and sending signals."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable
else:
    import _signal as signal  # `signal` itself spends a millisecond on building enumerations

INTERRUPT = signal.SIGINT
TERMINATE = signal.SIGTERM
KILL = signal.SIGKILL
SUSPEND = signal.SIGTSTP
CONTINUE = signal.SIGCONT
WINDOW_CHANGED = signal.SIGWINCH
IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


class Handling:
    """Inside its `with`, `handler` gets these signals. Only the main thread can take any.

    A signal that is being ignored, as under `nohup`, stays so.
    """

    def __init__(self, handler: Callable[[int], object], numbers: tuple[int, ...] = STOPPING):
        self._handler, self._numbers = handler, numbers
        self._undo: list[Callable[[], object]] = []

    def __enter__(self) -> None:
        try:
            for number in self._numbers:
                self._take(number)
        except ValueError:  # this is not the main thread
            pass

    def __exit__(self, *_: object) -> None:
        while self._undo:
            self._undo.pop()()

    def _take(self, number: int) -> None:
        if (earlier := signal.getsignal(number)) not in (signal.SIG_IGN, None):
            signal.signal(number, lambda number, _frame: self._handler(number))
            self._undo.append(lambda: signal.signal(number, earlier))


def send(pid: int, number: int) -> None:
    try:
        os.kill(pid, number)
    except OSError:  # it has just ended, or runs as another user
        pass


def name_of(number: int) -> str:
    from signal import Signals

    return Signals(number).name if number in set(Signals) else f"signal {number}"


def is_from_keyboard(number: int) -> bool:
    """Whether a terminal may have sent it, in which case our whole group has got it too."""
    return number in (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP) and in_foreground()


def in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def set_alarm(seconds: int, action: Callable[[], object]) -> None:
    """Call `action` in the main thread after that long, whatever the thread is waiting for."""
    signal.signal(signal.SIGALRM, lambda *_: action())
    signal.alarm(seconds)


def cancel_alarm() -> None:
    signal.alarm(0)


def end_at_once_on_interrupt() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def die_of_interrupt() -> None:
    """A shell stops its script at Ctrl-C only if the command that it waits for dies of it."""
    end_at_once_on_interrupt()
    signal.raise_signal(signal.SIGINT)


def suspend() -> None:
    """Stop as Ctrl-Z does, and return once continued."""
    handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
    signal.raise_signal(signal.SIGTSTP)
    signal.signal(signal.SIGTSTP, handler)
