"""The commands that log errors and their fixes."""

from __future__ import annotations

from agentmem.cli import output
from agentmem.cli.reading import text_or_bytes, text_or_stdin
from agentmem.errors.advice import advice_lines
from agentmem.exceptions import BadInput
from agentmem.values.text import counted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated

    from agentmem.cli.call import Call
    from agentmem.results import ErrorResult


def log_error(
    call: Call,
    message: Annotated[str | None, "The error's text; without it, stdin."] = None,
    *,
    step: Annotated[str | None, "The step in which it came up.", "NAME"] = None,
    fix: Annotated[str | None, "What fixed it, if that is known.", "TEXT"] = None,
) -> None:
    """Log an error. A repeat is counted, and prints its known fix, or that of a similar error.

    Example:
      make 2> build.log || agentmem log-error --step build < build.log
    """
    error = call.memory.log_error(text_or_bytes(message, "the message"), step=step, fix=fix)
    call.answer(error, lambda: _error_text(error))


def errors(
    call: Call,
    query: Annotated[str | None, "Words that the error or its fix must hold."] = None,
    *,
    step: Annotated[str | None, "Only those of this step.", "NAME"] = None,
    fixed: Annotated[bool, "Only those with a known fix."] = False,
    unfixed: Annotated[bool, "Only those without one."] = False,
    match: Annotated[str | None, "Look a message (- for stdin) up, unlogged.", "TEXT"] = None,
    limit: Annotated[int | None, "At most this many.", "N"] = None,
) -> int:
    """List and search logged errors, the most recent first.

    They are the whole project's, unless --session is given. --match exits 1 for a new error.

    Examples:
      agentmem errors timeout --unfixed
      ./deploy.sh 2>&1 | agentmem errors --match -
    """
    if fixed and unfixed:
        raise BadInput("--fixed and --unfixed exclude each other")
    message = None if match is None else text_or_bytes(match, "the message")

    def search(limit: int) -> list[ErrorResult]:
        has_fix = fixed if fixed or unfixed else None
        return call.memory.errors(
            query, step=step, session=call.session, fixed=has_fix, match=message, limit=limit
        )

    found = call.listed(search, limit, "errors")
    if match is not None:
        call.answer(found, lambda: "\n".join(map(_error_text, found)))
        return 0 if any(each["count"] or each["fix"] for each in found) else 1
    columns = ("fingerprint", "count", "title", "fix")
    rows = ([each["fingerprint"], each["count"], each["title"], each["fix"]] for each in found)
    call.answer(found, lambda: output.table(columns, rows))
    return 0


def fix(
    call: Call,
    name: Annotated[str, "The error's fingerprint, the start of it, or last.", "ERROR"],
    text: Annotated[str, "What worked, or - for stdin."],
) -> None:
    """Record what fixed an error. Its next repeat prints this.

    An error that run captured enters ERROR_LOG.md now, and the lines that it adds are printed.

    Example:
      agentmem fix last "Start the database first: make db"
    """
    error = call.memory.fix(name, text_or_stdin(text, "the fix"))
    call.confirm(error, _error_text(error))


def _error_text(error: ErrorResult) -> str:
    seen = f"seen {counted(error['count'], 'time')}" if error["count"] else "not logged"
    return "\n".join([f"{error['fingerprint']} {seen}: {error['title']}", *advice_lines(error)])
