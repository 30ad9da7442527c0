"""The commands that run a whole script, or a command for each item of a list."""

from __future__ import annotations

import sys

from agentmem.cli import output
from agentmem.exceptions import BadInput
from agentmem.project import to_stderr
from agentmem.values.text import counted, one_line
from agentmem.ways import Way

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import Annotated, Unpack

    from agentmem.cli.call import Call
    from agentmem.results import EachResult
    from agentmem.steps.lists.each import Each
    from agentmem.steps.options import RunOptions

_GROUPS = 10


def job(
    call: Call,
    name: Annotated[str, "The job's name."],
    command: Annotated[Sequence[str], "The script and its arguments.", "-- COMMAND..."] = (),
    *,
    resume: Annotated[bool, "Go on with the unfinished run, whatever its age."] = False,
    fresh: Annotated[bool, "Give the unfinished run up, and start a new one."] = False,
    fresh_after: Annotated[str | None, "Give it up once it is this old: 90m, 12h.", "TIME"] = None,
) -> int:
    """Run a script so that a second start goes on where the first stopped.

    Each run has a session of its own, which is finished when the script exits 0.

    Examples:
      agentmem job release -- ./release.sh 1.4
      agentmem job backup --fresh-after 1h -- ./backup.sh
    """
    run = call.memory.job(name, command, resume=resume, fresh=fresh, fresh_after=fresh_after)
    return run["exit_code"]


def each(
    call: Call,
    prefix: Annotated[str, "An item's step is called PREFIX/ITEM."],
    command: Annotated[Sequence[str], "The command; {} is the item.", "-- COMMAND..."] = (),
    *,
    jobs: Annotated[int, "How many items run at once.", "N"] = 1,
    null: Annotated[bool, "Items end with a NUL, as from find -print0."] = False,
    rate: Annotated[str | None, "At most this many starts: 5 a second, or 100/m.", "RATE"] = None,
    max_failures: Annotated[int, "Start no more items after this many have failed.", "N"] = 0,
    dry_run: Annotated[bool, "Say what would happen to each item, and change nothing."] = False,
    **options: Unpack[RunOptions],
) -> int:
    """Run a command once for every line of stdin, several at a time.

    Output comes in the list's order. Exits 0 only if every item is done.

    Example:
      agentmem each mirror --jobs 8 --retries 2 -- ./sync.sh {} < hosts.txt
    """
    from agentmem.cli.fan_out import display_for, items_of_stdin
    from agentmem.layers.observer import QuietObserver
    from agentmem.steps.lists.each import Each
    from agentmem.steps.lists.items import Template

    template, project = Template(command, options), call.project
    if sys.stdin.isatty():
        raise BadInput("each reads its list from stdin, as in: agentmem each … < list.txt")
    groups = items_of_stdin(null=null)
    with display_for(prefix, null=null) as display:
        observer = QuietObserver(project.files, project.session, display.say)
        fan_out = Each(
            project.ledger,
            prefix,
            template,
            observer,
            display,
            jobs=jobs,
            rate=rate,
            max_failures=max_failures,
        )
        if dry_run:
            for forecast in fan_out.forecasts(groups):
                reasons = "; ".join(forecast["reasons"])
                output.write_text(f"would {forecast['action']} {forecast['name']}: {reasons}")
            return 0
        result = fan_out.run(groups)
    if result["exit_code"] or result["skipped"] or sys.stderr.isatty():
        to_stderr("\n  ".join(_report(call, fan_out, result)))
    if refusal := fan_out.tally.first_refusal:
        call.refuse(refusal)
    return result["exit_code"]


def _report(call: Call, fan_out: Each, result: EachResult) -> Iterator[str]:
    counts = {
        "done": result["ran"],
        "skipped": result["skipped"],
        "failed": result["failed"],
        "in need of a decision": result["undecided"],
    }
    summary = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)
    stopped = "; the rest were not tried" if result["stopped"] else ""
    yield f"{fan_out.prefix} {summary or 'has no items'}{stopped}"
    project = call.project
    session = project.session if project.ledger.named else None
    for group in result["failures"][:_GROUPS]:
        yield f"{counted(group['count'], 'item')} {group['status']}: {one_line(group['error'])}"
        more = ", …" if group["count"] > len(group["names"]) else ""
        yield f"  {one_line(', '.join(group['names']))}{more}"
        if group["fingerprint"]:
            from agentmem.errors.advice import advice_lines
            from agentmem.layers.failures import Failures

            advice = Failures(project.files).advice(
                group["fingerprint"], project.session, group["names"][0]
            )
            yield from (f"  {line}" for line in advice_lines(advice))
        if group["status"] != "refused":
            yield f"  {call.as_command(Way('', 'logs', group['names'][0], session=session))}"
    if more_groups := result["failures"][_GROUPS:]:
        yield f"and {counted(len(more_groups), 'other error')}: see agentmem errors"
    if result["undecided"] > fan_out.tally.done_elsewhere:
        for purpose, word in (
            ("count those as done:", "done"),
            ("run those again:", "failed"),
        ):
            way = Way(purpose, "settle", prefix=fan_out.prefix, **{word: True}, session=session)
            yield f"{purpose:24}{call.as_command(way)}"
