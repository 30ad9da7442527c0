"""The commands that say where work stands."""

from __future__ import annotations

from agentmem.cli import output
from agentmem.values.text import counted, one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated

    from agentmem.cli.call import Call
    from agentmem.values import Record

_LISTED = 20


def resume(call: Call) -> None:
    """Say where to go on. On a new project, nothing is done yet.

    Examples:
      agentmem resume
      page=$(agentmem resume --field last.data.page --default 0)
    """
    exact = call.json or call.field is not None
    where = call.memory.resume(masked=not exact)
    call.answer(where, lambda: "\n".join(_resume_lines(where)))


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
    if prefix is None:
        call.answer(found, lambda: _step_text(found))
        return
    call.json = True
    for step in found:
        call.answer(step, lambda: None)


def sessions(call: Call, *, limit: Annotated[int | None, "At most this many.", "N"] = None) -> None:
    """List the sessions, the most recently used first.

    Example:
      agentmem sessions --limit 5
    """
    found = call.listed(lambda limit: call.memory.sessions(limit=limit), limit, "sessions")
    columns = ("name", "status", "done", "updated", "summary")
    call.answer(found, lambda: output.table(columns, ([s[c] for c in columns] for s in found)))


def _resume_lines(where: Record) -> list[str]:
    progress = f"{counted(where['done'], 'step')} done" if where["done"] else "nothing done yet"
    lines = [f"Session {where['session']}{' (finished)' * where['finished']}: {progress}"]
    if where["lost"]:
        lines.append("A repair may have lost some of its steps: see agentmem doctor")
    if last := where["last"]:
        lines += ["", "Last done:", *_step_lines(last)]
    for title, steps in (
        ("Running:", where["running"]),
        ("Needs a decision (agentmem checkpoint NAME settles it):", where["unknown"]),
        ("Failed:", where["failed"]),
    ):
        lines += ["", title] * bool(steps)
        lines += [line for step in steps[:_LISTED] for line in _step_lines(step)]
        lines += [f"  and {len(steps) - _LISTED:,} more: see --json"] * bool(steps[_LISTED:])
    if state := list(where["state"].items()):
        lines += ["", "State:"]
        lines += [f"  {key}: {one_line(output.as_json(value))}" for key, value in state[-50:]]
        if more := where["more_keys"] + len(state[:-50]):
            lines.append(f"  and {counted(more, 'older key')}: see agentmem get")
    return lines + ["", where["text"]] * bool(where["text"])


def _step_lines(step: Record) -> list[str]:
    where = f" on {step['host']}" if step["status"] == "running" and step["host"] else ""
    details: Record = step | {
        "data": None if step["data"] is None else output.as_json(step["data"])
    }
    return [f"  {step['number']} {step['name']}: {step['status']}{where}"] + [
        f"      {label}: {one_line(details[label], 500)}"
        for label in ("why", "data", "error", "fix")
        if details.get(label)
    ]


def _step_text(step: Record) -> str:
    lines = []
    for label, value in step.items():
        if value is not None and (
            (value is not False and value != []) or label in ("data", "input")
        ):
            is_text = isinstance(value, str) and label not in ("data", "input")
            text = value.rstrip("\n") if is_text else output.as_json(value)
            lines.append(f"{label + ':':13}" + text.replace("\n", "\n" + " " * 13))
    return "\n".join(lines)
