"""The command for CI jobs."""

from __future__ import annotations

from agentmem.cli import exit_status, output
from agentmem.exceptions import BadInput
from agentmem.integrations.ci.marker import check_marker
from agentmem.integrations.ci.restoring import restore
from agentmem.integrations.ci.variables import job_variables
from agentmem.redaction import redact_command

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated

    from agentmem.cli.call import Call


def ci(
    call: Call,
    what: Annotated[str, "summary, restore, save, env or claim.", "WHAT"],
    *,
    diagram: Annotated[bool, "summary: add the tree as a Mermaid diagram."] = False,
    attempt: Annotated[int | None, "restore: this attempt's number, from 1.", "N"] = None,
    previous: Annotated[int | None, "restore: the last attempt that started, or 0.", "N"] = None,
    matrix: Annotated[str, "env: the job's matrix leg.", "JSON"] = "",
    label: Annotated[str, "env: tells apart jobs with one id and leg.", "TEXT"] = "",
    cache: Annotated[bool, "env: add the cache's key and folder."] = False,
) -> int:
    """Print a CI job's summary, or carry its steps from one attempt to the next.

    restore begins an attempt and save ends it. env and claim serve the GitHub action: they give a
    matrix leg its session, and check that the cache holds this job's marker.

    Examples:
      agentmem ci summary >> "$GITHUB_STEP_SUMMARY"
      agentmem ci restore --attempt 2
      agentmem ci save
    """
    # The tree and the scrubbing are slow to load, and a job calls this five times.
    if what == "summary":
        from agentmem.integrations.ci.summary import summary

        text = summary(call.project, diagram=diagram)
        call.answer({"text": text}, lambda: text)
    elif what == "env":
        variables = job_variables(call.project, matrix, label, cache=cache)
        lines = "".join(f"{name}={value}\n" for name, value in variables.items())
        call.answer(variables, lambda: output.write(lines))
    elif what == "restore":
        return _restore(call, attempt, previous)
    elif what == "claim":
        check_marker()
    elif what == "save":
        from agentmem.integrations.ci.saving import save

        save(call.project)
    else:
        raise BadInput(f"ci takes summary, restore, save, env or claim, not {what!r}")
    return 0


def _restore(call: Call, attempt: int | None, previous: int | None) -> int:
    if (attempt is not None and attempt < 1) or (previous or 0) < 0:
        raise BadInput("attempts are counted from 1")
    project = call.project
    for command, *words in restore(project, attempt, previous):
        place = ["--dir", project.dir]
        if command == "settle":
            place += ["--session", project.session]
        if status := exit_status([command, *place, *words]):
            return status
        project.notify(f"decided for this attempt: {command} {redact_command(words)}")
    return 0
