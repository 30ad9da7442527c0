"""The commands that make and take back steps."""

from __future__ import annotations

import sys

from agentmem.cli import output
from agentmem.cli.reading import arriving_lines, json_option
from agentmem.project import to_stderr
from agentmem.values.text import counted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Annotated, Unpack

    from agentmem.cli.call import Call
    from agentmem.results import Forecast
    from agentmem.steps.options import RunOptions

_NAMED = 20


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
    """Record a step without running anything.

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
    dry_run: Annotated[bool, "Say what would happen and why, and change nothing."] = False,
    **options: Unpack[RunOptions],
) -> int:
    """Run a command once; if it is done, replay its output.

    A step that was interrupted is never repeated blindly: run exits 75 and names the ways on.

    Examples:
      url=$(agentmem run upload -- ./upload.sh)
      agentmem run announce --check ./was-sent.sh -- ./mail.sh "$url"
    """
    if dry_run:
        write_forecast(call.memory.run(name, command, dry_run=True, **options))
        return 0
    return call.memory.run(name, command, **options)["exit_code"] or 0


def settle(
    call: Call,
    names: Annotated[Sequence[str], "The steps' names or numbers.", "STEP..."] = (),
    *,
    prefix: Annotated[str | None, "Or those under it that need a decision.", "TEXT"] = None,
    done: Annotated[bool, "It happened, and what it did still holds."] = False,
    failed: Annotated[bool, "It did not happen, or it is to run again."] = False,
    stdout: Annotated[str | None, "The output for run to replay.", "TEXT"] = None,
    data: Annotated[str | None, "Its result: JSON, @file or - for stdin.", "JSON"] = None,
) -> None:
    """Decide on steps that are unknown, changed, stale or waiting.

    Examples:
      agentmem settle announce --done
      agentmem settle upload --done --stdout https://example.com/1.4.tgz
      agentmem settle --prefix mail/ --failed
    """
    given = json_option(data, "--data")
    steps = call.memory.settle(
        names, prefix=prefix, done=done, failed=failed, stdout=stdout, data=given
    )
    if not steps:
        to_stderr(f"no step under {prefix!r} needs a decision")
    call.confirm(steps, "\n".join(f"step {s['number']} {s['name']}: {s['status']}" for s in steps))


def wait(
    call: Call,
    name: Annotated[str, "The step's name."],
    *,
    why: Annotated[str | None, "The question. Another one is asked anew.", "TEXT"] = None,
    timeout: Annotated[str | None, "Wait this long for the answer: 90, 15m, 2h.", "TIME"] = None,
    input: Annotated[str | None, "What it is about; another value asks anew.", "JSON"] = None,
    after: Annotated[Sequence[str], "It follows only this step, as for run.", "STEP"] = (),
    again: Annotated[bool, "Ask even if it has been answered."] = False,
) -> None:
    """Wait for a person's answer, and print its data.

    Exits 75 until the step is settled, and 1 if it is declined.

    Examples:
      agentmem wait approve --why "Ship 1.4?"
      agentmem settle approve --done --data '{"by": "release team"}'   # the answer
    """
    given = json_option(input, "--input")
    answer = call.memory.wait(name, why=why, timeout=timeout, input=given, after=after, again=again)
    call.answer(answer, lambda: None if answer is None else call.print_value(answer))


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
      agentmem pending --prefix mirror/ < hosts.txt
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
    dry_run: Annotated[bool, "Name the steps that would repeat, and change nothing."] = False,
) -> None:
    """Abandon the steps after a step, so that they run again.

    Example:
      agentmem rewind build
    """
    result = call.memory.rewind(name, force=force, dry_run=dry_run)
    abandoned, repeats = counted(result["abandoned"], "step"), result["repeats"]
    would = "would be " if dry_run else ""
    lines = [f"{would}back at step {result['step']}; {abandoned} {would}abandoned"]
    if repeats:
        lines += [f"these {'would' if dry_run else 'will'} run again:", *repeats[:_NAMED]]
    if repeats[_NAMED:]:
        lines.append(f"and {len(repeats) - _NAMED:,} more: see --json")
    call.answer(result, lambda: "\n".join([*lines[:2], *(f"  {line}" for line in lines[2:])]))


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


def write_forecast(forecast: Forecast) -> None:
    lines = [f"would {forecast['action']} {forecast['name']}", *forecast["reasons"]]
    output.write_text("\n  ".join(lines))
