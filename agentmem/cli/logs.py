"""The command that shows what commands wrote."""

from __future__ import annotations

import sys
from codecs import getincrementaldecoder

from agentmem.exceptions import BadInput
from agentmem.process.streams import write_all
from agentmem.project import to_stderr
from agentmem.steps.logs import reading
from agentmem.values.text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Annotated

    from agentmem.cli.call import Call


def logs(
    call: Call,
    name: Annotated[str, "The step's name, or one attempt's number.", "STEP"],
    *,
    follow: Annotated[bool, "Keep printing until it has ended."] = False,
    stdout: Annotated[bool, "Only what it wrote to stdout."] = False,
    stderr: Annotated[bool, "Only what it wrote to stderr."] = False,
    last: Annotated[bool, "Only the newest attempt."] = False,
) -> None:
    """Show what each attempt at a step wrote, also while it runs or after a kill.

    Examples:
      agentmem logs deploy --last | tail
      agentmem logs build --follow
    """
    if call.json:
        if follow:
            raise BadInput("--follow prints text as it comes, so it does not go with --json")
        call.answer(call.memory.logs(name, stdout=stdout, stderr=stderr, last=last), lambda: None)
        return
    ledger, wanted = call.project.ledger, reading.streams(stdout=stdout, stderr=stderr)
    steps = reading.attempts(ledger, name, last=last)
    has_several = len(steps) > 1
    while steps:
        step = steps.pop(0)
        if has_several:
            to_stderr(f"step {step.number} {step.name}: {step.status}")
        cursor = reading.Cursor(step, wanted)
        _write(reading.follow(ledger, cursor) if follow else [cursor.advance(ledger.store)])
        if follow and not steps:
            steps, has_several = reading.later_attempts(ledger, step), True


def _write(parts: Iterable[bytes]) -> None:
    """Byte for byte, unless a terminal would obey it."""
    decoder = getincrementaldecoder("utf-8")("replace")
    for part in parts:
        if sys.stdout.isatty():
            lines = reading.without_codes(decoder.decode(part)).split("\r")
            part = "\r".join(map(printable, lines)).encode()  # a progress bar may redraw its line
        write_all(1, part)
