"""The commands that make and take back steps."""

from __future__ import annotations

import sys

from agentmem.cli import output
from agentmem.cli.reading import arriving_lines, json_option
from agentmem.values.text import counted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Annotated

    from agentmem.cli.call import Call


def init(call: Call) -> None:
    """Create .agentmem/ and its files. The first write does that too.

    Example:
      agentmem init
    """
    result = call.memory.init()
    call.answer(result, lambda: str(result["dir"]))


def checkpoint(
    call: Call,
    name: Annotated[str, "The step's name."],
    *,
    status: Annotated[str, "done, started or failed.", "STATUS"] = "done",
    data: Annotated[str | None, "Its result: JSON, @file or - for stdin.", "JSON"] = None,
    input: Annotated[str | None, "What it was given, in the same forms.", "JSON"] = None,
    why: Annotated[str | None, "The reason for it.", "TEXT"] = None,
    parent: Annotated[str | None, "Its parent's name or number.", "STEP"] = None,
    stdout: Annotated[str | None, "The output for run to replay.", "TEXT"] = None,
    input_file: Annotated[Sequence[str], "A file that it was made from.", "PATH"] = (),
) -> None:
    """Record a step, or settle one whose outcome is unknown.

    Examples:
      agentmem checkpoint fetch --data '{"pages": 12}' --why "need the listings"
      agentmem checkpoint crawl --status started --data '{"page": 3}'
    """
    step = call.memory.checkpoint(
        name,
        status=status,
        data=json_option(data, "--data"),
        input=json_option(input, "--input"),
        why=why,
        parent=parent,
        stdout=stdout,
        input_file=input_file,
    )
    call.confirm(step, f"step {step['number']} {step['name']}: {step['status']}")


def run(
    call: Call,
    name: Annotated[str, "The step's name."],
    command: Annotated[Sequence[str], "The command and its arguments.", "-- COMMAND..."] = (),
    *,
    check: Annotated[str | None, "Ask first: exit 0 if it happened, 1 if not.", "COMMAND"] = None,
    idempotent: Annotated[bool, "Repeating is safe: run it if unknown or changed."] = False,
    again: Annotated[bool, "Run it even if it is done or unknown."] = False,
    wait: Annotated[bool, "If it is running elsewhere, wait and decide again."] = False,
    retries: Annotated[int, "Further attempts after a failure.", "N"] = 0,
    timeout: Annotated[str | None, "End it and its children after 90, 15m, 2h.", "TIME"] = None,
    no_replay: Annotated[bool, "Skip a done step without printing its output."] = False,
    input_file: Annotated[Sequence[str], "Other content makes the step changed.", "PATH"] = (),
    output_file: Annotated[Sequence[str], "If missing, the step is changed.", "PATH"] = (),
    input: Annotated[str | None, "Another value makes the step changed.", "JSON"] = None,
    data: Annotated[str | None, "Data to keep with the step.", "JSON"] = None,
    why: Annotated[str | None, "The reason for it.", "TEXT"] = None,
    parent: Annotated[str | None, "Its parent's name or number.", "STEP"] = None,
) -> int:
    """Run a command once; if it is done, replay its output.

    A step that was interrupted is never repeated blindly: run exits 75 and names the ways on.

    Examples:
      url=$(agentmem run upload -- ./upload.sh)
      agentmem run announce --check ./was-sent.sh -- ./mail.sh "$url"
    """
    step = call.memory.run(
        name,
        command,
        check=check,
        idempotent=idempotent,
        again=again,
        wait=wait,
        retries=retries,
        timeout=timeout,
        no_replay=no_replay,
        input_file=input_file,
        output_file=output_file,
        input=json_option(input, "--input"),
        data=json_option(data, "--data"),
        why=why,
        parent=parent,
    )
    return int(step["exit_code"])


def done(
    call: Call,
    name: Annotated[str, "The step's name."],
    *,
    input_file: Annotated[Sequence[str], "It must be made from this content.", "PATH"] = (),
) -> int:
    """Exit 0 if a step is done, and 1 if it is not.

    Example:
      agentmem done fetch || ./fetch.sh
    """
    is_done = call.memory.done(name, input_file=input_file)
    call.confirm(is_done, f"{name} is {'done' if is_done else 'not done'}")
    return 0 if is_done else 1


def pending(
    call: Call,
    *,
    prefix: Annotated[str, "What comes before a line in its step's name.", "TEXT"] = "",
    input_file: Annotated[Sequence[str], "As for done; {} stands for the line.", "PATH"] = (),
) -> None:
    """Copy the lines of stdin whose steps are not done.

    Example:
      agentmem pending --prefix mirror/ < hosts.txt |
        xargs -P8 -I{} agentmem run mirror/{} -- ./sync.sh {}
    """
    with output.ProgressBar("pending") as progress:
        groups = (
            call.memory.pending(lines, prefix=prefix, input_file=input_file)
            for lines in arriving_lines(None if sys.stdout.isatty() else progress)
        )
        if call.json:
            output.write_json_list(line for lines in groups for line in lines)
            return
        for lines in filter(None, groups):
            output.write("\n".join(lines) + "\n")
            sys.stdout.flush()


def rewind(
    call: Call,
    name: Annotated[str, "The step to go back to, or 0 for the start.", "STEP"],
    *,
    force: Annotated[bool, "Abandon unknown steps too."] = False,
) -> None:
    """Abandon the steps after a step, so that they run again.

    Example:
      agentmem rewind build
    """
    result = call.memory.rewind(name, force=force)
    abandoned = counted(result["abandoned"], "step")
    call.answer(result, lambda: f"back at step {result['step']}; {abandoned} abandoned")


def finish(
    call: Call,
    *,
    summary: Annotated[str | None, "What came of it; recall finds this.", "TEXT"] = None,
    force: Annotated[bool, "Even with running or unknown steps."] = False,
) -> None:
    """Mark the session complete. The unnamed one starts afresh.

    Example:
      agentmem finish --summary "1.4 is out; the mirrors need ten minutes"
    """
    session = call.memory.finish(summary=summary, force=force)
    call.confirm(session, f"finished {session['name']}: {counted(session['done'], 'step')} done")
