"""The command that serves other programs over stdin and stdout."""

from __future__ import annotations

import sys

from agentmem.batch import refusal
from agentmem.cli import output
from agentmem.cli.reading import arriving_lines
from agentmem.exceptions import AgentmemError, BadInput
from agentmem.values.json import parse_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.cli.call import Call
    from agentmem.results import Answer
    from agentmem.values import Json


def batch(call: Call) -> int:
    """Answer JSON Lines requests from stdin, in order.

    Lines that arrive together share a commit, and an answer means that its write is durable.
    Exits 1 if any answer was not ok.

    Example:
      echo '{"command": "checkpoint", "name": "fetch", "data": {"page": 3}}' | agentmem batch
    """
    all_ok = True
    for lines in arriving_lines():
        requests = [_request(line) for line in lines if line.strip()]
        try:
            answers = call.memory.batch(requests)
        except AgentmemError as error:
            _send([refusal(error)] * len(requests))
            raise
        _send(answers)
        all_ok &= all(answer["ok"] for answer in answers)
    return 0 if all_ok else 1


def _request(line: str) -> Json:
    try:
        return parse_json(line.encode(errors="surrogateescape").decode("utf-8-sig"), "the line")
    except UnicodeError:
        return BadInput("the line is not UTF-8")
    except BadInput as error:
        return error


def _send(answers: list[Answer]) -> None:
    output.write("".join([output.as_json(answer) + "\n" for answer in answers]))
    sys.stdout.flush()
