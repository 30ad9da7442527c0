"""The commands that say where work stands."""

from __future__ import annotations

import sys

from agentmem.cli import output
from agentmem.values.checks import MAX_NAME
from agentmem.values.text import counted, inert, one_line
from agentmem.ways import Way

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Annotated, TypeVar

    from agentmem.cli.call import Call
    from agentmem.results import ResumeResult, SessionHealth, ShownStep, StoppedStep, WholeStep

    Listed = TypeVar("Listed", WholeStep, StoppedStep)

_LISTED = 20
_KEYS = 50


def resume(call: Call) -> None:
    """Say where to go on. On a new project, nothing is done yet.

    Examples:
      agentmem resume
      page=$(agentmem resume --field last.data.page --default 0)
    """
    exact = call.json or call.field is not None
    where = call.memory.resume(masked=not exact)
    call.answer(where, lambda: "\n".join(_resume_lines(call, where)))


def show(
    call: Call,
    name: Annotated[str | None, "A step's name or number.", "STEP"] = None,
    *,
    prefix: Annotated[str | None, "Stream the done steps under it as JSON Lines.", "TEXT"] = None,
) -> None:
    """Show a step with its data and output.

    Examples:
      agentmem show fetch --field data.pages
      agentmem show --prefix score/ > scores.jsonl
    """
    found = call.memory.show(name, prefix=prefix)
    if isinstance(found, dict):
        call.answer(found, lambda: _write_step(found))
        return
    call.json = True
    for step in found:
        call.answer(step, lambda: None)


def sessions(
    call: Call,
    *,
    problems: Annotated[bool, "Only those in trouble; exit 1 if there are any."] = False,
    limit: Annotated[int | None, "At most this many.", "N"] = None,
) -> int:
    """List the sessions with their health, the most recently used first.

    Examples:
      agentmem sessions --limit 5
      agentmem sessions --problems || echo "something needs a look"
    """
    found: list[SessionHealth] = call.listed(
        lambda limit: call.memory.sessions(limit=limit, problems=problems), limit, "sessions"
    )
    call.answer(found, lambda: _sessions_table(call, found, problems))
    return 1 if problems and found else 0


def _sessions_table(call: Call, found: list[SessionHealth], problems: bool) -> str | None:
    from agentmem.tree.health import described
    from agentmem.tree.wording import duration

    if not sys.stdout.isatty():
        rows = (
            (s["name"], s["status"], s["done"], s["updated"], s["summary"], s["health"],
             s["duration"], s["failed"], s["unknown"], s["running"], s["waiting"])
            for s in found
        )  # fmt: skip
        output.table((), rows)
        return None
    if not found:
        return "No session is in trouble." if problems else "There are no sessions yet."
    from rich.table import Table

    # A name stays whole, so that it can be copied.
    grid = Table(box=None, header_style="bold", pad_edge=False)
    for title in ("name", "health", "steps", "took", "last (UTC)"):
        grid.add_column(title, no_wrap=title != "steps", overflow="fold")
    for each in found:
        is_over = each["status"] != "open" and each["health"] == "ok"
        steps = ", ".join(filter(None, [f"{each['done']:,} done", described(each)]))
        grid.add_row(
            one_line(each["name"], MAX_NAME),
            each["status"] if is_over else each["health"],
            f"{steps}\n{one_line(each['summary'])}" if each["summary"] else steps,
            duration(each["duration"]),
            (each["updated"] or "")[5:16].replace("T", " "),
            style="red" if each["problem"] else None,
        )
    output.console().print(grid)
    worst = next((each["name"] for each in found if each["problem"]), None)
    return worst and "\nTo see why: " + call.as_command(Way("", "tree", session=worst))


def _resume_lines(call: Call, where: ResumeResult) -> list[str]:
    from agentmem.errors.advice import advice_lines
    from agentmem.tree.health import described
    from agentmem.tree.resuming import ANSWER_A_THREAD

    progress = f"{counted(where['done'], 'step')} done" if where["done"] else "nothing done yet"
    lines = [f"Session {where['session']}{' (finished)' if where['finished'] else ''}: {progress}"]
    if where["lost"]:
        lines.append("Some of its steps may be missing from the record: see agentmem doctor")
    session = where["session"] if call.project.ledger.named else None
    settle = call.as_command(Way("", "settle", "NAME", session=session)) + " --done, or --failed"
    if where["waiting"] and call.project.ledger.session().managed:
        settle = ANSWER_A_THREAD
    lines += _steps("Last done:", [where["last"]] if where["last"] else [])
    lines += _steps("Running:", where["running"])
    lines += _steps(f"Waiting for an answer ({settle}):", where["waiting"])
    lines += _steps(f"Needs a decision ({settle}):", where["unknown"], advice_lines)
    lines += _steps("Failed:", where["failed"], advice_lines)
    if where["other_sessions"]:
        lines += ["", "Other sessions that need a look:"]
    for other in where["other_sessions"]:
        command = call.as_command(Way("", "tree", session=other["name"]))
        lines.append(f"  {described(other)}: {command}")
    if state := list(where["state"].items()):
        lines += ["", "State:"]
        lines += [f"  {key}: {one_line(output.as_json(value))}" for key, value in state[-_KEYS:]]
        if more := where["more_keys"] + len(state[:-_KEYS]):
            lines.append(f"  and {counted(more, 'older key')}: see agentmem get")
    return [*lines, "", where["text"]] if where["text"] else lines


def _steps(
    title: str, steps: Sequence[Listed], advice: Callable[[Listed], list[str]] | None = None
) -> list[str]:
    lines = ["", title] if steps else []
    for step in steps[:_LISTED]:
        where = f" on {step['host']}" if step["status"] == "running" and step["host"] else ""
        lines.append(f"  {step['number']} {step['name']}: {step['status']}{where}")
        data = None if step["data"] is None else output.as_json(step["data"])
        facts = {"why": step["why"], "data": data, "error": step["error"]}
        details = [f"{label}: {text}" for label, text in facts.items() if text]
        details += advice(step) if advice else []
        lines += [f"      {one_line(detail, 500)}" for detail in details]
    if steps[_LISTED:]:
        lines.append(f"  and {len(steps) - _LISTED:,} more: agentmem tree groups them")
    return lines


def _write_step(step: ShownStep) -> None:
    """A field at a time, since one of them may take 128 MiB."""
    for label, value in step.items():
        is_json = label in ("data", "input")
        if value is None or (not is_json and (value is False or value == [])):
            continue
        is_text = isinstance(value, str) and not is_json
        text = str(value).rstrip("\n") if is_text else output.as_json(value)
        output.write(f"{label + ':':13}")
        output.write(inert(text).replace("\n", "\n" + " " * 13))
        output.write("\n")
