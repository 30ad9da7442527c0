"""Decisions for one re-run, which has no shell to paste `settle` into.

They come in a variable that outlives the run, so each line names the attempt that it answers. A
line that is left behind then does nothing in a later attempt, another job or another run.
"""

from __future__ import annotations

import os
import shlex
from typing import TYPE_CHECKING

from agentmem.exceptions import BadInput
from agentmem.integrations.ci.attempt import current_attempt

if TYPE_CHECKING:
    from agentmem.integrations.ci.attempt import Attempt
    from agentmem.values import Notify

VARIABLE = "AGENTMEM_SETTLE"


def decisions(attempt: Attempt, previous: int, notify: Notify) -> list[list[str]]:
    """The arguments of each command that answers the attempt before this one."""
    commands = []
    for line in filter(str.strip, os.environ.get(VARIABLE, "").splitlines()):
        ticket, *command = line.split(maxsplit=1)
        job, _, number = ticket.partition("-")
        if ticket == f"{attempt.job}-{previous}":
            commands.append(_arguments("".join(command)))
        elif job == attempt.job:
            notify(f"{VARIABLE} answers attempt {number}, not attempt {previous}, and is ignored")
        elif len(job) != len(attempt.job) or not number.isdecimal():
            notify(f"a line of {VARIABLE} is ignored: it does not start with a summary's ticket")
    return commands


def how_to_decide() -> str | None:
    if not (attempt := current_attempt()):
        return None
    return (
        f"Set the CI variable {VARIABLE} to this attempt's ticket and the command that\n"
        "the refusal printed, a line for each, and run the job again. For example:\n\n"
        f"{attempt.job}-{attempt.number} agentmem settle STEP --done"
    )


def _arguments(command: str) -> list[str]:
    try:
        words = shlex.split(command.removeprefix("agentmem "))
    except ValueError as error:
        raise BadInput(f"a line of {VARIABLE} cannot be read: {error}") from None
    if words[:1] != ["settle"] and words[:2] != ["doctor", "--accept-loss"]:
        raise BadInput(f"{VARIABLE} takes `agentmem settle …` or `agentmem doctor --accept-loss`")
    return words
