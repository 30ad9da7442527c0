"""The command line. Plain arguments go straight to their command; all else goes to Typer."""

from __future__ import annotations

import gc
import os
import sys

# Loading modules makes many objects and no garbage, so looking for any would only take time.
gc.set_threshold(50_000)

from agentmem.cli.binder import bind, command_first
from agentmem.cli.commands import COMMANDS, invoke
from agentmem.exceptions import AgentmemError
from agentmem.project import to_stderr
from agentmem.ways import Way


def main() -> None:
    # A closed standard stream's number would go to the first file that we open.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
        name = ("stdin", "stdout", "stderr")[spare]
        setattr(sys, name, open(spare, "w" if spare else "r"))  # noqa: SIM115
    os.close(spare)
    words = command_first(sys.argv[1:])
    status = exit_status(words)
    # All is committed, closed and flushed by now; tearing Python down would only take time.
    os._exit(0 if words[:1] == ["hook"] else status)  # to an agent's host, 2 means "block"


def exit_status(words: list[str]) -> int:
    try:
        status = _dispatch(words)
        sys.stdout.flush()
        return status
    except AgentmemError as error:
        to_stderr(error.worded(Way.as_command))
        return error.exit_code
    except BrokenPipeError:
        if not sys.stderr.isatty():  # at a terminal, this is just `| head`
            to_stderr("the reader closed the pipe before the output ended")
        return 141
    except OSError as error:
        to_stderr(f"{error.filename or 'input or output failed'}: {error.strerror or error}")
        return 74
    except KeyboardInterrupt:
        from agentmem.process.signals import die_of_interrupt

        die_of_interrupt()
        return 130
    except Exception as error:
        if os.environ.get("AGENTMEM_DEBUG"):
            raise
        to_stderr(f"internal error: {error!r}; AGENTMEM_DEBUG=1 shows where")
        return 70


def _dispatch(words: list[str]) -> int:
    if words and words[0] in COMMANDS:
        words, arguments = bind(words)
        if arguments is not None:
            return invoke(words[0], arguments)
    from agentmem.cli.app import run

    return run(words)
