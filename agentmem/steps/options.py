"""The options of a step, declared once for the command line, `Memory` and the rules.

To add one, annotate it here and read it where it applies. Its help and metavar follow its type.
An option that is not given is missing from the dictionary.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Annotated, TypedDict

    from agentmem.steps.inputs import Names, Paths
    from agentmem.values import Json
else:

    class TypedDict:
        """Stands in for the real one, since importing `typing` would slow every `run`."""

        def __init_subclass__(cls, total):
            pass


class StepOptions(TypedDict, total=False):
    """What commands and functions share."""

    idempotent: Annotated[bool, "Repeating is safe: run it if unknown, changed or stale."]
    again: Annotated[bool, "Run it even if it is done or unknown."]
    wait: Annotated[bool, "If it is running elsewhere, wait and decide again."]
    retries: Annotated[int, "Further attempts after a failure.", "N"]
    retry_delay: Annotated[str | float | None, "The first pause, which doubles; 0.5 s.", "TIME"]
    input_file: Annotated[Paths, "Other content makes the step changed.", "PATH"]
    output_file: Annotated[Paths, "What it makes; if missing, the step is changed.", "PATH"]
    keep_outputs: Annotated[bool, "Store the output files, and put back any that is missing."]
    input: Annotated[Json, "Another value makes the step changed.", "JSON"]
    env: Annotated[Names, "Another value of this variable makes it changed.", "NAME"]
    ignore_env: Annotated[Names, "Never compare this variable.", "NAME"]
    after: Annotated[Names, "It follows only this step or prefix/; 0 for none.", "STEP"]
    why: Annotated[str | None, "The reason for it.", "TEXT"]
    parent: Annotated[str | int | None, "Its parent's name or number.", "STEP"]


class RunOptions(StepOptions, total=False):
    """What a command takes besides."""

    check: Annotated[str | None, "Ask first: exit 0 if it happened, 1 if not.", "COMMAND"]
    timeout: Annotated[str | float | None, "End it and its children after 90, 15m, 2h.", "TIME"]
    unknown_on: Annotated[str | None, "These statuses, or any, leave it unknown.", "CODES"]
    stdin: Annotated[bool, "Read all of stdin first, to compare it and to retry with it."]
    no_replay: Annotated[bool, "Skip a done step without printing its output."]
    data: Annotated[Json, "Data to keep with the step.", "JSON"]


STEP_OPTIONS: dict[str, str] = StepOptions.__annotations__
RUN_OPTIONS: dict[str, str] = STEP_OPTIONS | RunOptions.__annotations__


def refuse_unknown(given: Mapping[str, object], known: Mapping[str, str]) -> None:
    """As Python would for a function that spelt its keywords out."""
    if unknown := given.keys() - known.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
