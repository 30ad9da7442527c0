"""Where one run of a command writes, and what is kept of that."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import partial

from agentmem.process.streams import Spool, stream_to, write_all
from agentmem.redaction import whole_lines
from agentmem.steps.job_files import JobFiles
from agentmem.values.checks import MAX_BYTES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from agentmem.process.streams import Stream
    from agentmem.steps.ledger import Ledger
    from agentmem.steps.logs.writing import LogWriter
    from agentmem.steps.model import Step

_ADD_MASK = b"::add-mask::"
_TAIL = 2**18
_LONGEST_LINE = 2**16


class Output:
    """`step` is the one to log for. With `on_stderr`, stderr goes there in whole lines.

    stdout is passed on at once if it is `shown`. If it is `held`, that is left to `release`.
    """

    def __init__(
        self,
        ledger: Ledger,
        step: Step | None,
        on_stderr: Callable[[bytes], None] | None,
        *,
        shown: bool = False,
        held: bool = False,
    ) -> None:
        self.job_files = JobFiles()
        self.log: LogWriter | None = None
        self.last_stream = 2
        self.is_logged = step is not None  # as an attempt is, and a check is not
        self._ledger, self._step, self._on_stderr, self._held = ledger, step, on_stderr, held
        self._spool = Spool(ledger.store.folder / "local", float("inf") if held else MAX_BYTES)
        self._tails = {1: bytearray(), 2: bytearray()}
        self._unfinished = b""
        self.stdout = self._stream(1, 1 if shown else None)
        self.stderr = self._stream(2, None if on_stderr else 2)

    @property
    def trouble(self) -> OSError | None:
        return self.stdout.trouble or self.stderr.trouble

    def kept(self) -> bytes | Spool | None:
        """stdout, if it can be replayed whole."""
        is_whole = self._spool.is_whole and self._spool.size <= MAX_BYTES
        return self._spool.content() if is_whole and not self.stdout.was_cut else None

    def tail(self, stream: int) -> bytes:
        tail = bytes(self._tails[stream])
        return os.fsencode(whole_lines(os.fsdecode(tail))) if len(tail) == _TAIL else tail

    def save_log(self) -> None:
        if self.log:
            self.log.save()

    def share_log(self) -> None:
        if self.log:
            self.log.share()

    def close(self) -> None:
        if self._unfinished and self._on_stderr:
            self._on_stderr(self._unfinished + b"\n")
        if self.log:
            self.log.close()

    def release(self, descriptor: int) -> None:
        """Write out the stdout that was held back."""
        if self._held:
            self._held = False
            for piece in self._spool:
                write_all(descriptor, piece)
            if not self._spool.is_whole:
                raise OSError(0, "there was no room to hold it until the last attempt", "stdout")

    def _stream(self, number: int, sink: int | None) -> Stream:
        listener = partial(self._keep, number)
        watcher = self.job_files.watcher()  # it learns of masks, so it comes first
        return stream_to(sink, [watcher, listener] if watcher else [listener])

    def _keep(self, stream: int, chunk: bytes) -> None:
        if self._step:
            if not self.log:
                from agentmem.steps.logs.writing import LogWriter

                self.log = LogWriter(self._ledger, self._step)
            self.log.add(stream, chunk, may_wait=stream == 1 and self._on_stderr is not None)
        self.last_stream = stream
        self._tails[stream] += chunk
        del self._tails[stream][:-_TAIL]
        if stream == 1:
            self._spool.add(chunk)
            if self._held and _ADD_MASK in chunk and "GITHUB_ACTIONS" in os.environ:
                _set_masks_now(chunk)
        elif self._on_stderr:
            text = self._unfinished + chunk
            end = (
                len(text)
                if len(text) > _LONGEST_LINE and b"\n" not in text
                else text.rfind(b"\n") + 1
            )
            self._unfinished = text[end:]
            if end:
                self._on_stderr(text[:end])


def _set_masks_now(chunk: bytes) -> None:
    """stderr is not held back, and may show a value as soon as the command has masked it."""
    with suppress(OSError):
        for line in chunk.splitlines():
            if line.lstrip().startswith(_ADD_MASK):
                write_all(2, b"\n" + line + b"\n")


def is_captured() -> bool:
    """Whether our stdout is a result for someone, and no terminal or log shared with stderr."""
    try:
        return not os.isatty(1) and not os.path.samestat(os.fstat(1), os.fstat(2))
    except OSError:
        return False
