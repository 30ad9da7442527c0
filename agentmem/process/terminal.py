"""Lets a command write to a terminal while we keep a copy.

The command writes to a pseudo-terminal, but that is not its controlling one. Its stdin, /dev/tty,
Ctrl-C and Ctrl-Z remain those of the real terminal, so they need no help from us. What is left to
do is to pass on the window's size one way, and the modes that a program sets the other way.
"""

from __future__ import annotations

import errno
import fcntl
import os
import select
import termios

from agentmem.process import signals
from agentmem.process.streams import Stream, write_all

TerminalTrouble = termios.error
_OUTPUT_MODES, _LOCAL_MODES = 1, 3  # places in the list that `tcgetattr` gives


class TerminalStream(Stream):
    is_terminal = True
    sink: int

    @property
    def takes_keys(self) -> bool:
        """Pagers read the keyboard through stderr, and first switch off its line editing."""
        return self.sink == 2 and self._modes_were_set and not self._edits_lines

    def attend(self) -> None:
        try:
            self._pass_modes()
            self._pass_size()
            if self.takes_keys and signals.in_foreground():
                self._pass_keys()
        except (OSError, termios.error):  # the terminal has hung up
            pass

    @property
    def _edits_lines(self) -> bool:
        return bool(self._modes[_LOCAL_MODES] & termios.ICANON)

    def _open(self) -> tuple[int, int]:
        modes, self._size = termios.tcgetattr(self.sink), _size_of(self.sink)
        self._processes_output = modes[_OUTPUT_MODES] & termios.OPOST
        # The real terminal turns \n into \r\n. If this one did too, so would a replay into a file.
        modes[_OUTPUT_MODES] &= ~termios.OPOST
        source, inlet = os.openpty()
        termios.tcsetattr(inlet, termios.TCSANOW, modes)
        fcntl.ioctl(inlet, termios.TIOCSWINSZ, self._size)
        self._modes, self._modes_were_set = termios.tcgetattr(inlet), False
        return source, inlet

    def _read(self, most: int) -> bytes:
        try:
            chunk = os.read(self.source, most)
        except OSError as error:
            if error.errno != errno.EIO:  # which is how Linux says that the other end is closed
                raise
            chunk = b""
        self.attend()  # a program sets its modes before it writes what depends on them
        return chunk

    def _pass_modes(self) -> None:
        modes = termios.tcgetattr(self.source)
        if modes != self._modes and signals.in_foreground():
            self._modes, self._modes_were_set = list(modes), True
            modes[_OUTPUT_MODES] |= self._processes_output
            termios.tcsetattr(self.sink, termios.TCSANOW, modes)

    def _pass_size(self) -> None:
        if (size := _size_of(self.sink)) != self._size:
            self._size = size
            fcntl.ioctl(self.source, termios.TIOCSWINSZ, size)
            # The terminal's own signal came too early, when the old size was still to be read.
            os.killpg(os.getpgrp(), signals.WINDOW_CHANGED)

    def _pass_keys(self) -> None:
        if select.select([self.sink], [], [], 0)[0]:
            write_all(self.source, os.read(self.sink, 1024))


def _size_of(descriptor: int) -> bytes:
    return fcntl.ioctl(descriptor, termios.TIOCGWINSZ, bytes(8))
