"""The command for CI jobs."""

from __future__ import annotations

from agentmem.cli import output
from agentmem.exceptions import BadInput
from agentmem.integrations.ci.job import job_variables, summary

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated

    from agentmem.cli.call import Call


def ci(
    call: Call,
    what: Annotated[str, "summary or env.", "WHAT"],
    *,
    diagram: Annotated[bool, "summary: add the tree as a Mermaid diagram."] = False,
    matrix: Annotated[str, "env: the job's matrix leg.", "JSON"] = "",
    label: Annotated[str, "env: tells apart jobs with one id and leg.", "TEXT"] = "",
    cache: Annotated[bool, "env: add the cache's key and folder."] = False,
) -> None:
    """Print a CI job's summary as Markdown, or the variables that give a matrix leg its session.

    Examples:
      agentmem ci summary >> "$GITHUB_STEP_SUMMARY"
      agentmem ci env --matrix '{"os": "linux"}' >> "$GITHUB_ENV"
    """
    if what == "summary":
        text = summary(call.project, diagram=diagram)
        call.answer({"text": text}, lambda: text)
    elif what == "env":
        variables = job_variables(call.memory, matrix, label, cache=cache)
        lines = "".join(f"{name}={value}\n" for name, value in variables.items())
        call.answer(variables, lambda: output.write(lines))
    else:
        raise BadInput(f"ci takes summary or env, not {what!r}")
