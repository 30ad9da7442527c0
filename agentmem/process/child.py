"""Runs a command as it would run alone, and ends its whole family when that is called for.

The command stays in our process group. So it keeps the terminal, and whatever is sent to the
group, such as Ctrl-C or a CI runner's kill, reaches it as it would without us.
"""

from __future__ import annotations

import errno
import fcntl
import os
import signal
import threading

from agentmem.process.streams import Pump

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from psutil import Process

    from agentmem.process.streams import Recording

_FAMILY = "AGENTMEM_FAMILY"  # marks a command's processes, even those that detach themselves
_PASSED_ON = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_KILL_AFTER = 5  # seconds between asking a process to end and making it


class Child:
    def __init__(
        self,
        argv: Sequence[str],
        environment: dict[str, str],
        recording: Recording,
        *,
        timeout: float | None,
        inherit: Sequence[int] = (),
        is_check: bool = False,
    ) -> None:
        self.stdout = Pump(None if is_check else 1, recording)
        self.stderr = Pump(2)
        self.received: int | None = None  # the signal that we passed on
        self.from_keyboard = False
        self.timed_out = False
        self._argv, self._timeout, self._inherit, self._is_check = argv, timeout, inherit, is_check
        self._mark = os.urandom(8).hex()
        self._environment = environment | {
            _FAMILY: f"{environment.get(_FAMILY, '')} {self._mark}".lstrip()
        }
        self._pid: int | None = None

    def run(self) -> int:
        """The exit status, as a shell would report it."""
        earlier = {
            number: signal.signal(number, self._pass_on)
            for number in _PASSED_ON
            if threading.current_thread() is threading.main_thread()
            and signal.getsignal(number) is not signal.SIG_IGN  # as under nohup
        }
        pumps = (self.stdout, self.stderr)
        try:
            for pump in pumps:
                pump.start()
            return self._wait()
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)
            Pump.finish(*pumps)

    def _wait(self) -> int:
        try:
            self._pid = pid = self._spawn()
        except OSError as error:
            missing = error.errno == errno.ENOENT
            reason = "command not found" if missing else error.strerror
            os.write(self.stderr.inlet, os.fsencode(f"{self._argv[0][:1000]}: {reason}\n"))
            return 127 if missing else 126
        finally:
            os.close(self.stdout.inlet)
            os.close(self.stderr.inlet)
        if self.received:  # it came while there was nobody to pass it to
            os.kill(pid, self.received)
        timer = threading.Timer(self._timeout or 0, self._time_out)
        if self._timeout:
            timer.start()
        try:
            status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        finally:
            self._pid = None
            timer.cancel()
        if self._timeout:
            timer.join()
        if self.timed_out:
            return 124
        if self.received:
            self._end_family()  # the command had its say; what it left would hold the step
        return 128 - status if status < 0 else status

    def _spawn(self) -> int:
        # High numbers keep the inherited descriptors clear of a script's own `exec 3>…`.
        places = [fcntl.fcntl(each, fcntl.F_DUPFD_CLOEXEC, 100) for each in self._inherit]
        moves = [(self.stdout.inlet, 1), (self.stderr.inlet, 2)]
        moves += zip(self._inherit, places, strict=True)
        actions: list[tuple[object, ...]] = [(os.POSIX_SPAWN_DUP2, *move) for move in moves]
        if self._is_check:  # the command's input is not the check's to use up
            actions.append((os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0))

        def spawn(argv: Sequence[str]) -> int:
            return os.posix_spawnp(
                argv[0],
                list(argv),
                self._environment,
                file_actions=actions,
                setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # which Python ignores
            )

        try:
            return spawn(self._argv)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
            return spawn(["/bin/sh", "-c", '"$@"', "sh", *self._argv])  # a script without `#!`
        finally:
            for place in places:
                os.close(place)

    def _pass_on(self, number: int, _frame: object) -> None:
        self.received = number
        self.from_keyboard = number in (signal.SIGINT, signal.SIGQUIT) and _has_keyboard()
        if self._pid and not self.from_keyboard:  # the terminal signals the whole group itself
            try:
                os.kill(self._pid, number)
            except OSError:  # it has just ended, or runs as another user
                pass

    def _time_out(self) -> None:
        self.timed_out = True
        self._end_family()

    def _end_family(self) -> None:
        import time

        import psutil

        family = self._family()
        for number in (signal.SIGTERM, signal.SIGKILL):
            for process in family:
                try:
                    process.send_signal(number)
                except psutil.Error:
                    pass
            deadline = time.monotonic() + _KILL_AFTER
            while any(map(_is_alive, family)) and time.monotonic() < deadline:
                time.sleep(0.02)
            family = {*filter(_is_alive, family), *self._family()}

    def _family(self) -> set[Process]:
        import psutil

        family = set()
        for process in psutil.process_iter():
            try:
                if process.pid == self._pid or self._mark in process.environ().get(_FAMILY, ""):
                    family |= {process, *process.children(recursive=True)}
            except psutil.Error:  # gone already, or not ours to look at
                pass
        return family


def _is_alive(process: Process) -> bool:
    import psutil

    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _has_keyboard() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
