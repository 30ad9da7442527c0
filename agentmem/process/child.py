"""Runs a command as it would run alone, and knows whether it left processes behind.

The command stays in our process group. So it keeps the terminal, and whatever is sent to the
group, such as Ctrl-C or a CI runner's kill, reaches it as it would without us. The calling thread
serves all of its streams.
"""

from __future__ import annotations

import errno
import os
import time

from agentmem.process import family as families
from agentmem.process import listing, signals
from agentmem.process.spawning import spawn
from agentmem.process.system import wait_for
from agentmem.process.waiting import Waiting

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import Protocol

    from agentmem.process.feed import Feed
    from agentmem.process.streams import Stream

    class Lease(Protocol):
        """What tells others that the command's processes live."""

        family: families.Family
        lingers: bool

        def for_command(self) -> list[int]: ...
        def note_processes(self) -> None: ...


TIMED_OUT, NOT_RUNNABLE, NOT_FOUND = 124, 126, 127
_GRACE = 1  # for a filter such as `tee` that writes the last lines just after the command ends
_STRAGGLERS = 0.1  # for such a filter to end
_OFTEN = 0.03  # how often to look at what cannot be waited for
_LULL = 0.002
_FIRST_BEAT, _LONGEST_BEAT = 0.25, 2
_running: set[int] = set()  # the commands of this process, none of which is another's leftover


class Child:
    """Streams that are not given are inherited.

    `on_lull` is called when its output pauses, and `on_beat` every two seconds or so.
    """

    def __init__(
        self,
        argv: Sequence[str],
        environment: Mapping[str, str],
        *,
        stdin: int | Feed | None = None,
        stdout: Stream | None = None,
        stderr: Stream | None = None,
        timeout: float | None = None,
        lease: Lease | None = None,
        on_lull: Callable[[], object] = lambda: None,
        on_beat: Callable[[], object] = lambda: None,
    ) -> None:
        self.family = lease.family if lease else families.Family()
        self.received: int | None = None  # the signal that we passed on
        self.from_keyboard = False
        self.timed_out = False
        self.started = False
        marks = f"{environment.get(families.VARIABLE, '')} {self.family.mark}".lstrip()
        self._argv, self._environment = argv, {**environment, families.VARIABLE: marks}
        self._timeout, self._lease = timeout, lease
        self._on_lull, self._on_beat = on_lull, on_beat
        self._inherit = lease.for_command() if lease else []
        self._stdin = stdin
        self._feed = None if stdin is None or isinstance(stdin, int) else stdin
        self._outputs = {place: each for place, each in ((1, stdout), (2, stderr)) if each}
        self._open = {stream.source: stream for stream in self._outputs.values()}
        self._terminals = [stream for stream in self._open.values() if stream.is_terminal]
        self._pid: int | None = None
        self._is_to_suspend = False

    def run(self) -> int:
        """Its exit status as a shell would report it. Signals that we get are passed on."""
        job_control = (signals.SUSPEND, signals.CONTINUE) if self._terminals else ()
        with signals.Handling(self.pass_on), signals.Handling(self._control_job, job_control):
            return self._run(is_one_of_many=False)

    def run_in_worker(self) -> int:
        """As `run`, for one of many commands in threads. The main thread calls `pass_on`."""
        return self._run(is_one_of_many=True)

    def pass_on(self, number: int) -> None:
        """Hand the command a signal that we have got, from any thread."""
        self.received, self.from_keyboard = number, signals.is_from_keyboard(number)
        if (pid := self._pid) and not self.from_keyboard:  # the terminal signals the whole group
            signals.send(pid, number)

    def _run(self, *, is_one_of_many: bool) -> int:
        # Whoever inherits the lease inherits this pipe too, and it closes when the last one ends.
        witness, witness_inlet = os.pipe()
        self._waiting = Waiting([*self._open])
        try:
            try:
                pid = self._start(witness_inlet, is_one_of_many)
            except OSError as error:
                return self._report(error)
            finally:
                for inlet in (witness_inlet, *(each.inlet for each in self._outputs.values())):
                    os.close(inlet)
            status = self._serve_within_time(pid)
            if self.received:
                self.family.end()  # the command had its say; what it left would hold the step
            self._drain()
            if self._lease and self._has_left_processes(pid, witness, status):
                self._lease.lingers = True
                self._note_family()
            return status
        finally:
            self._waiting.close()
            for descriptor in (witness, *self._open):
                os.close(descriptor)

    def _start(self, witness_inlet: int, is_one_of_many: bool) -> int:
        streams = {place: stream.inlet for place, stream in self._outputs.items()}
        if self._feed:
            streams[0] = self._feed.start(self.family)
        elif isinstance(self._stdin, int):
            streams[0] = self._stdin
        self._pid = pid = spawn(
            self._argv,
            self._environment,
            streams,
            [*self._inherit, witness_inlet],
            is_one_of_many=is_one_of_many,
        )
        _running.add(pid)
        self.started, self._began = True, time.monotonic()
        self._next_beat = self._began + _FIRST_BEAT
        self.family.seen[pid] = listing.now()
        if self.received:  # it came while there was nobody to pass it to
            signals.send(pid, self.received)
        return pid

    def _report(self, error: OSError) -> int:
        """Say on the command's stderr, as a shell would, why it could not be started."""
        is_missing = error.errno == errno.ENOENT
        reason = "command not found" if is_missing else error.strerror
        message = os.fsencode(f"{self._argv[0][:1000]}: {reason}\n")
        if stderr := self._outputs.get(2):
            os.write(stderr.inlet, message)
            stderr.copy()
        else:
            os.write(2, message)
        return NOT_FOUND if is_missing else NOT_RUNNABLE

    def _serve_within_time(self, pid: int) -> int:
        if not self._timeout:
            return self._serve(pid)
        from threading import Timer

        # A thread keeps the time, since we may be blocked by whoever reads our output.
        timer = Timer(self._timeout, self._time_out)
        timer.start()
        try:
            status = self._serve(pid)
        finally:
            timer.cancel()
        while self.timed_out and timer.is_alive():  # what is being ended may have more to say
            self._copy(_OFTEN)
        return TIMED_OUT if self.timed_out else status

    def _time_out(self) -> None:
        self.timed_out = True
        self.family.end()

    def _serve(self, pid: int) -> int:
        """Carry the streams until the command ends."""
        exit_sign = _exit_sign(pid)
        was_busy = False
        try:
            if exit_sign is not None:
                self._waiting.add(exit_sign)
            while True:
                patience = self._beat()
                if self._terminals or exit_sign is None:
                    # Once its streams are closed, a command is mostly about to end.
                    age = time.monotonic() - self._began
                    patience = _OFTEN if self._open else min(_OFTEN, age / 8)
                ready = self._copy(min(patience, _LULL) if was_busy else patience)
                if was_busy and not ready:
                    self._on_lull()
                may_suspend = self._is_to_suspend and not (was_busy or ready)
                was_busy = bool(ready)
                may_have_ended = exit_sign is None or exit_sign in ready or may_suspend
                if may_have_ended and (status := self._status(pid, may_suspend)) is not None:
                    return status
        finally:
            self._pid = None
            _running.discard(pid)
            if exit_sign is not None:
                self._waiting.remove(exit_sign)
                os.close(exit_sign)

    def _status(self, pid: int, may_suspend: bool) -> int | None:
        """None while the command lives. If it has stopped, we do too."""
        has_news, state = os.waitpid(pid, os.WNOHANG | (os.WUNTRACED if may_suspend else 0))
        if not has_news:
            return None
        if os.WIFSTOPPED(state):
            self._is_to_suspend = False
            signals.suspend()
            return None
        status = os.waitstatus_to_exitcode(state)
        return 128 - status if status < 0 else status

    def _beat(self) -> float:
        """Do what is done now and then, if it is due. Returns the seconds until it next is."""
        now = time.monotonic()
        if now >= self._next_beat:
            self._note_family()
            self._on_beat()
            self._next_beat = now + min(now - self._began, _LONGEST_BEAT)
        return self._next_beat - now

    def _note_family(self) -> None:
        if self.family.look() and self._lease:
            self._lease.note_processes()

    def _control_job(self, number: int) -> None:
        """At Ctrl-Z we stop only after the command, which may first have a screen to put away."""
        self._is_to_suspend = number == signals.SUSPEND
        if (pid := self._pid) and not signals.is_from_keyboard(number):
            signals.send(pid, number)

    def _copy(self, patience: float, most: int = 2**16) -> list[int]:
        """Wait for any stream, and serve it. Returns the descriptors that were ready."""
        if self._feed:
            delay = self._feed.advance()
            self._waiting.keep(self._feed.source, wanted=delay is None)
            patience = patience if delay is None else min(patience, delay)
        ready = self._waiting.wait(patience)
        for descriptor in ready:
            if (stream := self._open.get(descriptor)) and not stream.copy(most):
                self._waiting.remove(descriptor)
                os.close(self._open.pop(descriptor).source)
        for terminal in self._terminals:
            if terminal.source in self._open:
                terminal.attend()
        return ready

    def _drain(self) -> None:
        """The command has ended: deliver what it wrote, but wait for no background process."""
        deadline = time.monotonic() + _GRACE
        while self._open and (left := deadline - time.monotonic()) > 0:
            self._copy(left, 2**20)  # at once all that the largest pipe holds
        # A slow reader may have used up the grace, with a stream's end still unseen.
        for _ in range(64 if self._terminals else 2):
            if not self._open or not self._copy(0, 2**20):
                break
        for stream in self._open.values():
            stream.hand_over(self._inherit)

    def _has_left_processes(self, pid: int, witness: int, status: int) -> bool:
        if self._open:
            return True
        deadline = time.monotonic() + _STRAGGLERS
        while not wait_for(witness, 0, read=True, write=False) or self._finds_members(pid, status):
            if time.monotonic() > deadline:
                return True
            time.sleep(0.005)
        return False

    def _finds_members(self, pid: int, status: int) -> bool:
        if not status and not listing.HAS_PROC:  # too slow for every command that succeeds
            return False
        is_recent = time.monotonic() - self._began < 1  # so ids cannot have gone full circle
        pids = listing.pids_after(pid) if is_recent else listing.all_pids()
        others = [each for each in pids if each not in _running]
        return bool(others and self.family.members(others))


def _exit_sign(pid: int) -> int | None:
    """A descriptor that becomes readable when the process ends, where the system has such."""
    try:
        return os.pidfd_open(pid)
    except (AttributeError, OSError):
        return None
