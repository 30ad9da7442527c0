"""The commands that make steps of a bash script's functions."""

from __future__ import annotations

import os
import sys

from agentmem.cli import output
from agentmem.exceptions import BadInput
from agentmem.steps.command.shell_state import ShellState, definitions
from agentmem.values import ABSENT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Annotated, Unpack

    from agentmem.cli.call import Call
    from agentmem.steps.options import RunOptions


def shell(
    call: Call,
    *,
    words: Annotated[str | None, "For step's own use: its arguments.", "FILE"] = None,
    state: Annotated[str | None, "For step's own use: the script's state.", "FILE"] = None,
) -> int:
    """Print the bash function `step`, which runs a script's own functions once.

    Example:
      eval "$(agentmem shell)"
      step build --sets VERSION -- build_image
    """
    if words is None or state is None:
        is_installed = os.path.basename(sys.argv[0]) == "agentmem"
        program = (
            [os.path.abspath(sys.argv[0])] if is_installed else [sys.executable, "-Pm", "agentmem"]
        )
        output.write(definitions(program))
        return 0
    from agentmem.cli import exit_status

    return exit_status(["step", "--state", state, *os.fsdecode(_read(words)).split("\0")[1:-1]])


def step(
    call: Call,
    name: Annotated[str, "The step's name."],
    command: Annotated[Sequence[str], "The function and its arguments.", "-- FUNCTION..."] = (),
    *,
    sets: Annotated[Sequence[str], "A variable to hand back, on a skip too.", "VAR"] = (),
    dry_run: Annotated[bool, "Say what would happen and why, and change nothing."] = False,
    state: Annotated[str | None, "For step's own use: the script's state.", "FILE"] = None,
    **options: Unpack[RunOptions],
) -> int:
    """Run a bash function once. Call it as plain `step`, after eval "$(agentmem shell)".

    Example:
      step upload --retries 2 --sets URL -- upload_build "$VERSION"
    """
    from agentmem.layers.observer import StepObserver
    from agentmem.steps.claim import Claim
    from agentmem.steps.command.shell_function import ShellFunction

    if state is None:
        raise BadInput(
            "step is a bash function, since it needs the script's variables and functions",
            f'define it with eval "$(agentmem shell)", then call: step {name} -- FUNCTION',
        )
    project = call.project
    work = ShellFunction(
        project.ledger, command, options, project.notify, ShellState(_read(state)), sets
    )
    claim = Claim(project.ledger, name, work, options, options.get("data", ABSENT))
    if dry_run:
        from agentmem.cli.steps import write_forecast
        from agentmem.steps.forecast import forecast

        write_forecast(forecast(claim))
        return 0
    observer = StepObserver(project.files, project.session, project.notify)
    return work.run(claim, observer)["exit_code"] or 0


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()
